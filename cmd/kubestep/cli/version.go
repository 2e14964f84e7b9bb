package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"kubestep/cmd/kubestep/report"
	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

// versionOutput describes the binary.
type versionOutput struct {
	envelope
	// Version is the Git tag, or Go's pseudo-version between tags.
	Version string `json:"version"`
	// Commit is absent if the binary was not built in a Git clone.
	Commit string `json:"commit,omitempty"`
	// Platform is the operating system and architecture, such as linux/amd64.
	Platform string `json:"platform"`
	// Kubernetes lists the releases whose flags and feature gates the catalog holds.
	Kubernetes []manifest.Version `json:"kubernetes"`
	// Etcd lists the same for etcd.
	Etcd []manifest.Version `json:"etcd"`
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Show kubestep's version and the releases in its catalog",
		Args:  cobra.NoArgs,
		RunE:  a.run(func(*cobra.Command, []string) (output, error) { return describeBinary(), nil }),
	}
}

func describeBinary() *versionOutput {
	out := &versionOutput{
		Platform:   runtime.GOOS + "/" + runtime.GOARCH,
		Kubernetes: catalog.Versions(manifest.APIServer),
		Etcd:       catalog.Versions(manifest.Etcd),
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		out.Version = build.Main.Version
		for _, setting := range build.Settings {
			if setting.Key == "vcs.revision" {
				out.Commit = setting.Value
			}
		}
	}
	return out
}

func (o *versionOutput) print(w *report.Writer, _ format) {
	const indent = "            "
	line := func(name, value string) { w.Paragraph(name+indent[len(name):], indent, value) }
	list := func(versions []manifest.Version) string { return strings.Trim(fmt.Sprint(versions), "[]") }
	line("kubestep", o.Version+" "+o.Platform)
	line("commit", cmp.Or(o.Commit, "unknown"))
	line("Kubernetes", list(o.Kubernetes))
	line("etcd", list(o.Etcd))
}
