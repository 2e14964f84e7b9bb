package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"kubestep/cmd/kubestep/report"
	"kubestep/internal/rulebook"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

type lintRequest struct {
	options      lint.Options
	offline, fix bool
	root         string
}

// lintOutput is the result of lint.
type lintOutput struct {
	envelope
	// Files lists what was examined.
	Files []string `json:"files,omitempty"`
	// Unread lists the files that those name, and that were not read.
	Unread []string `json:"unread,omitempty"`
	// Rules holds the answer to --explain or --list-rules.
	Rules []rulebook.Entry `json:"rules,omitempty"`
}

func (a *app) lintCommand() *cobra.Command {
	var request lintRequest
	var explain string
	var list bool
	cmd := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Find what would stop a static pod",
		Long: `Lint checks manifests, or directories of them, at their own version or at the
one given. With no PATH it checks the manifests directory. On a node it also
checks the files that flags name, and rehearses the control plane. It exits 3
if it finds an error. -o sarif and -o github annotate a pull request.`,
		Example: `  kubestep lint --to 1.34.3
  kubestep lint --offline --fix --to 1.34.3 --etcd 3.6.5 ./manifests
  kubestep lint --offline --root ./node ./node/etc/kubernetes/manifests
  kubestep lint --explain flag-removed`,
		RunE: a.run(func(cmd *cobra.Command, paths []string) (output, error) {
			switch explains := cmd.Flags().Changed("explain"); {
			case (list || explains) && (a.format == formatSARIF || a.format == formatGitHub):
				return nil, usageErrorf("-o %s is for findings, so it cannot go with --explain or --list-rules", a.format)
			case list:
				return &lintOutput{Rules: rulebook.All()}, nil
			case explains:
				entry, err := rulebook.Lookup(lint.Rule(explain))
				if err != nil {
					return nil, usageErrorf("%w", err)
				}
				return &lintOutput{Rules: []rulebook.Entry{entry}}, nil
			}
			return a.lint(cmd.Context(), paths, request)
		}, formatSARIF, formatGitHub),
	}
	flags := cmd.Flags()
	flags.Var(versionFlag{&request.options.Kubernetes}, "to", "check the Kubernetes components at this `version`")
	flags.Var(versionFlag{&request.options.Etcd}, "etcd", "check etcd at this `version`")
	flags.BoolVar(&request.offline, "offline", false, "read the named files and nothing else")
	flags.StringVar(&request.root, "root", "", "with --offline, read the files that flags name from this `directory`")
	flags.BoolVar(&request.fix, "fix", false, "make the mechanical repairs, in copies of the manifests")
	flags.StringVar(&explain, "explain", "", "describe a `rule`")
	flags.BoolVar(&list, "list-rules", false, "list every rule")
	return cmd
}

// A lintGroup is files that one kubelet would read together: a directory's, or one named by itself.
type lintGroup struct {
	files []manifest.File
	// prefix is the directory that findings show, which is empty for the manifests directory by default.
	prefix string
}

func (a *app) lint(ctx context.Context, paths []string, request lintRequest) (output, error) {
	if request.root != "" {
		if !request.offline {
			return nil, usageErrorf("--root stands for the node's files, so it needs --offline")
		}
		root, err := os.OpenRoot(request.root)
		if err != nil {
			return nil, usageErrorf("--root: %w", err)
		}
		defer func() { _ = root.Close() }()
		request.options.Host, request.options.HostIsCopy = root.FS(), true
		if len(paths) == 0 {
			paths = []string{filepath.Join(request.root, a.manifestsDir)}
		}
	}
	groups, err := a.lintGroups(paths)
	if err != nil {
		return nil, err
	}
	if request.fix {
		if err := a.refuseLiveFiles(groups); err != nil {
			return nil, err
		}
	}
	if !request.offline {
		request.options.Host = os.DirFS("/")
	}
	out := &lintOutput{}
	for _, group := range groups {
		var fixes []lint.Finding
		if request.fix {
			fixes, err = fixFiles(group.files, request.options)
			out.Changed = out.Changed || len(fixes) > 0
		}
		findings := lint.Check(group.files, request.options)
		if !request.offline {
			findings = a.rehearseFiles(ctx, group.files, request.options, rulebook.Skip(findings, a.skip))
		}
		for _, f := range rulebook.Skip(slices.Concat(fixes, findings), a.skip) {
			if f.File != "" && !filepath.IsAbs(f.File) {
				f.File = filepath.Join(group.prefix, f.File)
			}
			out.Findings = append(out.Findings, f)
		}
		for _, file := range group.files {
			out.Files = append(out.Files, filepath.Join(group.prefix, file.Name()))
			out.Unread = append(out.Unread, lint.Unread(file, request.options.Host)...)
		}
		out.Unread = slices.Compact(slices.Sorted(slices.Values(out.Unread)))
		if err != nil {
			return out, err
		}
	}
	return out, verdict(out.Findings)
}

func (a *app) lintGroups(paths []string) ([]lintGroup, error) {
	if len(paths) == 0 {
		group, err := readLintGroup(a.manifestsDir)
		if err != nil {
			return nil, &exitError{code: exitUsage, err: err,
				hint: "run it as root on a node, or name the files to check and pass --offline"}
		}
		return []lintGroup{{files: group.files}}, nil
	}
	var groups []lintGroup
	for _, path := range paths {
		group, err := readLintGroup(path)
		if err != nil {
			return nil, usageErrorf("%w", err)
		}
		groups = append(groups, group)
	}
	return groups, nil
}

func readLintGroup(path string) (lintGroup, error) {
	info, err := os.Stat(path)
	if err != nil {
		return lintGroup{}, err
	}
	if !info.IsDir() {
		return lintGroup{[]manifest.File{manifest.Read(path)}, filepath.Dir(path)}, nil
	}
	files, err := manifest.ReadDir(path)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s holds no manifests", path)
	}
	return lintGroup{files, path}, err
}

func (o *lintOutput) print(w *report.Writer, f format) {
	switch {
	case f == formatSARIF:
		w.SARIF(o.Findings, describeBinary().Version)
	case f == formatGitHub:
		w.GitHub(o.Findings)
	case len(o.Rules) == 1:
		w.Printf("%s", o.Rules[0].Explain())
	case len(o.Rules) > 1:
		rows := [][]string{{"RULE", "SEVERITY", "SUMMARY"}}
		for _, rule := range o.Rules {
			rows = append(rows, []string{string(rule.Name), string(rule.Severity), rule.Summary})
		}
		w.Table(rows)
	case lint.HasError(o.Findings):
		w.Findings(o.Findings)
	default:
		w.Findings(o.Findings)
		examined := fmt.Sprintf("%d files", len(o.Files))
		if len(o.Files) == 1 {
			examined = report.Clean(o.Files[0])
		}
		if len(o.Unread) == 0 {
			w.Printf("No errors in %s.\n", examined)
			return
		}
		w.Printf("No errors in %s, but these files that the flags name were not read:\n", examined)
		for _, name := range o.Unread {
			w.Printf("  %s\n", report.Clean(name))
		}
		w.Printf("To check them, lint as root on the node, or pass --offline --root with a copy of its files.\n")
	}
}
