// Command manpages writes kubestep's man pages and shell completions, for packaging.
// It is a program of its own so that the Markdown renderer stays out of kubestep.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"kubestep/cmd/kubestep/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manpages DIRECTORY")
		os.Exit(2)
	}
	if err := write(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manpages:", err)
		os.Exit(1)
	}
}

func write(dir string) error {
	man, completions := filepath.Join(dir, "man"), filepath.Join(dir, "completions")
	// The page of a command that is gone must not be packed.
	if err := errors.Join(os.RemoveAll(man), os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root := cli.Commands()
	return errors.Join(
		writePages(root, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "kubestep.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_kubestep")),
		root.GenFishCompletionFile(filepath.Join(completions, "kubestep.fish"), true),
	)
}

func writePages(cmd *cobra.Command, dir string) error {
	var page bytes.Buffer
	compressor := gzip.NewWriter(&page)
	header := &doc.GenManHeader{Source: "kubestep", Manual: "kubestep manual"}
	if err := errors.Join(doc.GenMan(cmd, header, compressor), compressor.Close()); err != nil {
		return err
	}
	name := strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".1.gz"
	if err := os.WriteFile(filepath.Join(dir, name), page.Bytes(), 0o644); err != nil {
		return err
	}
	for _, child := range cmd.Commands() {
		if !child.IsAvailableCommand() {
			continue
		}
		if err := writePages(child, dir); err != nil {
			return err
		}
	}
	return nil
}
