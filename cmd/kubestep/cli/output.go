package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"kubestep/cmd/kubestep/report"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// format is a value of -o.
type format string

const (
	formatText       format = "text"
	formatJSON       format = "json"
	formatDiff       format = "diff"
	formatMarkdown   format = "markdown"
	formatSARIF      format = "sarif"
	formatGitHub     format = "github"
	formatPrometheus format = "prometheus"
)

func (f *format) Type() string          { return "format" }
func (f *format) String() string        { return string(*f) }
func (f *format) Set(text string) error { *f = format(text); return nil }

func (f *format) check(extra []format) error {
	allowed := append([]format{formatText, formatJSON}, extra...)
	if slices.Contains(allowed, *f) {
		return nil
	}
	return fmt.Errorf("unknown output format %q: this command prints %s", *f, listFlag[format]{values: &allowed})
}

// requestedFormat finds -o json in a command line that did not parse, so that a usage error is JSON too.
func requestedFormat(args []string) format {
	for i, arg := range args {
		if i+1 < len(args) && (arg == "-o" || arg == "--output") {
			arg += "=" + args[i+1]
		}
		if slices.Contains([]string{"-o=json", "-ojson", "--output=json"}, arg) {
			return formatJSON
		}
	}
	return formatText
}

// output is a command's result: a struct that embeds envelope and adds its own JSON fields.
type output interface {
	common() *envelope
	// print shows the result in a format other than JSON.
	print(w *report.Writer, f format)
}

// envelope holds the JSON fields that every command prints.
type envelope struct {
	SchemaVersion int            `json:"schemaVersion"`
	Changed       bool           `json:"changed"`
	Findings      []lint.Finding `json:"findings"`
	Steps         []stepOutput   `json:"steps"`
	ExitCode      exitCode       `json:"exitCode"`
	Error         string         `json:"error,omitempty"`
	Hint          string         `json:"hint,omitempty"`

	// ran says that the steps are those of a run, and not of a plan.
	ran bool
}

type stepOutput struct {
	model.Step
	// Diff is the change to the manifest, as a unified diff.
	Diff string `json:"diff,omitempty"`
	// Files are the changes to other files on the node.
	Files []fileOutput `json:"files,omitempty"`
}

type fileOutput struct {
	Path string `json:"path"`
	// Diff is absent for a file whose content may be secret, such as a key or a kubeconfig.
	Diff string `json:"diff,omitempty"`
	// InPlace says that the operator had already made the change.
	InPlace bool `json:"inPlace,omitempty"`
	// KeptAs is where the operator's version is, if the run has replaced it.
	KeptAs string `json:"keptAs,omitempty"`
}

func stepOutputs(steps []model.Step) []stepOutput {
	outputs := make([]stepOutput, len(steps))
	for i, step := range steps {
		outputs[i] = stepOutput{Step: step, Diff: step.Diff()}
		for _, file := range step.Files {
			outputs[i].Files = append(outputs[i].Files, fileOutput{file.Path, file.Diff(), file.InPlace, file.KeptAs})
		}
	}
	return outputs
}

func (e *envelope) common() *envelope            { return e }
func (e *envelope) print(*report.Writer, format) {}

// print shows the command's output and error, and returns the exit code.
func (a *app) print(err error) exitCode {
	out := a.output
	if out == nil {
		out = &envelope{}
	}
	code, hint := classify(err)
	if a.format != formatJSON {
		out.print(a.stdout, a.format)
		if err != nil {
			a.stderr.Paragraph(a.stderr.Paint(report.Red, "kubestep: "), "  ", strings.TrimSpace(err.Error()))
		}
		if hint != "" {
			a.stderr.Paragraph("  ", "  ", hint)
		}
		return code
	}

	e := out.common()
	e.SchemaVersion, e.ExitCode, e.Hint = 1, code, hint
	e.Findings, e.Steps = append([]lint.Finding{}, e.Findings...), append([]stepOutput{}, e.Steps...) // never null
	if err != nil {
		e.Error = err.Error()
	}
	encoder := json.NewEncoder(a.streams.Out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(out); err != nil {
		a.stderr.Printf("kubestep: writing the result: %s\n", report.Clean(err.Error()))
	}
	return code
}
