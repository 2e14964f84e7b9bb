package imagecheck

import (
	"fmt"
	"path"
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
	"kubestep/node/cri"
)

const (
	ruleImageRejects      lint.Rule = "image-rejects"
	ruleImageInconclusive lint.Rule = "image-inconclusive"
)

// A program disproves the findings of these rules by getting past its flag parser, and past its validation.
var (
	disprovedByParsing    = []lint.Rule{"flag-unknown", "flag-removed"}
	disprovedByValidation = []lint.Rule{
		"gate-unknown", "gate-removed", "gate-locked", "admission-plugin-unknown", "controller-unknown",
		"api-group-unknown",
	}
)

// Verdict is the result of checking a manifest against its image. The zero value means that no check was made.
type Verdict struct {
	file manifest.File
	// disproved lists the rules that the run showed not to apply.
	disproved  []lint.Rule
	rejections []rejection
	// inconclusive says why the run showed neither that the flags are accepted nor that they are rejected.
	inconclusive string
}

type rejection struct{ message, argument string }

func newVerdict(file manifest.File, outcome cri.Outcome) Verdict {
	command := argv.Resolve(file.Container())
	var args []string
	for _, word := range command.Args {
		args = append(args, word.Text)
	}
	if reachedNetwork(outcome.Log) {
		return acceptance(file)
	}
	v, partial := Verdict{file: file}, isPartial(file)
	if !outcome.Failed {
		v.inconclusive = "it never tried to serve"
		return v
	}
	message, parsing := startupError(outcome.Log)
	for _, part := range splitErrors(message) {
		argument := argumentNamedBy(part, args)
		if parsing || argument != "" && !partial && !isolationError.MatchString(part) {
			v.rejections = append(v.rejections, rejection{part, argument})
		}
	}
	if len(v.rejections) == 0 {
		v.inconclusive = "it stopped with: " + message
	} else if !parsing {
		v.disproved = disprovedByParsing
	}
	return v
}

// isPartial reports whether arguments known only at run time were left out, which can hide an error or cause one.
func isPartial(file manifest.File) bool {
	return slices.ContainsFunc(argv.Resolve(file.Container()).Args, func(word argv.Word) bool { return word.Opaque })
}

func acceptance(file manifest.File) Verdict {
	if isPartial(file) {
		return Verdict{file: file}
	}
	return Verdict{file: file, disproved: slices.Concat(disprovedByParsing, disprovedByValidation)}
}

// Accepted reports whether the program got as far as the run could take it.
func (v Verdict) Accepted() bool { return v.file.Pod != nil && !v.Rejected() && v.inconclusive == "" }

// Rejected reports whether the program refused to start.
func (v Verdict) Rejected() bool { return len(v.rejections) > 0 }

// Summary names the kind of verdict, and quotes nothing that the program said.
func (v Verdict) Summary() string {
	switch {
	case v.file.Pod == nil:
		return "none"
	case len(v.rejections) > 0:
		return "rejected"
	case v.inconclusive != "":
		return "inconclusive"
	}
	return "accepted"
}

// Reconcile returns the findings with what the image rejected added, and with
// those of the file that the image disproved lowered to info.
func (v Verdict) Reconcile(findings []lint.Finding) []lint.Finding {
	if v.file.Pod == nil {
		return findings
	}
	findings = slices.Clone(findings)
	for i, f := range findings {
		if f.File == v.file.Name() && f.Severity != lint.Info && slices.Contains(v.disproved, f.Rule) {
			findings[i].Severity, findings[i].Hint = lint.Info, ""
			findings[i].Message += fmt.Sprintf(", says the catalog; %s accepts it", v.file.Image())
		}
	}
	// The catalog explains an error better than the program does, so a rejection is added only if it is new.
	known := slices.DeleteFunc(slices.Clone(findings), func(f lint.Finding) bool {
		inConfigFile := f.Component == v.file.Component() && path.IsAbs(f.File)
		return f.Severity != lint.Error || f.File != v.file.Name() && !inConfigFile
	})
	for _, r := range v.rejections {
		finding, shown := lint.Locate(v.file, lint.Finding{
			Rule: ruleImageRejects, Severity: lint.Error,
			Message: fmt.Sprintf("%s refuses to start: %s", v.file.Image(), r.message),
			Hint:    "this is the program's own error message; correct or delete what it names",
		}, r.argument)
		explained := slices.ContainsFunc(known, func(f lint.Finding) bool {
			return f.File == finding.File && f.Line == finding.Line || f.File != finding.File && r.argument == configFlag
		})
		if shown && !explained {
			findings = append(findings, finding)
		}
	}
	if v.inconclusive != "" && len(known) == 0 {
		finding, shown := lint.Locate(v.file, lint.Finding{
			Rule: ruleImageInconclusive, Severity: lint.Warning,
			Message: fmt.Sprintf("a test run of %s did not confirm the flags: %s", v.file.Image(), v.inconclusive),
			Hint:    "the test run has no network and nothing writable; if that is not the cause, the pod will fail too",
		}, "")
		if shown {
			findings = append(findings, finding)
		}
	}
	return findings
}
