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

// The rules whose findings a run disproves by getting past its flag parser, and past its validation.
var (
	settledByParsing    = []lint.Rule{"flag-unknown", "flag-removed"}
	settledByValidation = []lint.Rule{"gate-unknown", "gate-removed", "gate-locked", "admission-plugin-unknown", "controller-unknown", "api-group-unknown"}
)

// Verdict is what an image made of a manifest. The zero value says nothing.
type Verdict struct {
	file manifest.File
	// disproved lists the rules that the run showed not to apply.
	disproved  []lint.Rule
	rejections []rejection
	// doubt is why the run proved nothing, if that is worth telling.
	doubt string
}

type rejection struct{ complaint, culprit string }

func judge(file manifest.File, outcome cri.Outcome) Verdict {
	command := argv.Resolve(file.Container())
	var args []string
	for _, word := range command.Args {
		args = append(args, word.Text)
	}
	// Arguments known only at run time were left out, which can hide a fault or cause one.
	partial := slices.ContainsFunc(command.Args, func(word argv.Word) bool { return word.Opaque })

	v := Verdict{file: file}
	if reachedNetwork(outcome.Log) {
		if !partial {
			v.disproved = slices.Concat(settledByParsing, settledByValidation)
		}
		return v
	}
	if !outcome.Failed {
		v.doubt = "it never tried to serve"
		return v
	}
	complaint, parsing := complaintIn(outcome.Log)
	for _, fault := range faultsOf(complaint) {
		culprit := culpritOf(fault, args)
		if parsing || culprit != "" && !partial && !isolationFault.MatchString(fault) {
			v.rejections = append(v.rejections, rejection{fault, culprit})
		}
	}
	if len(v.rejections) == 0 {
		v.doubt = "it stopped with: " + complaint
	} else if !parsing {
		v.disproved = settledByParsing
	}
	return v
}

// Summary names the kind of verdict, and quotes nothing that the program said.
func (v Verdict) Summary() string {
	switch {
	case v.file.Pod == nil:
		return "none"
	case len(v.rejections) > 0:
		return "rejected"
	case v.doubt != "":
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
	// The catalog's account of a fault is the more helpful, so the binary's is added only where there is none.
	known := slices.DeleteFunc(slices.Clone(findings), func(f lint.Finding) bool {
		return f.Severity != lint.Error || f.File != v.file.Name() && (f.Component != v.file.Component() || !path.IsAbs(f.File))
	})
	var added []lint.Finding
	for _, r := range v.rejections {
		finding, shown := lint.Locate(v.file, lint.Finding{
			Rule: ruleImageRejects, Severity: lint.Error, Message: fmt.Sprintf("%s refuses to start: %s", v.file.Image(), r.complaint),
			Hint: "these are the program's own words; correct or delete what they name",
		}, r.culprit)
		explained := slices.ContainsFunc(known, func(f lint.Finding) bool {
			return f.File == finding.File && f.Line == finding.Line || f.File != finding.File && r.culprit == configFlag
		})
		if shown && !explained {
			added = append(added, finding)
		}
	}
	if v.doubt != "" && len(known) == 0 {
		finding, shown := lint.Locate(v.file, lint.Finding{
			Rule: ruleImageInconclusive, Severity: lint.Warning, Message: fmt.Sprintf("a trial of %s did not confirm the flags: %s", v.file.Image(), v.doubt),
			Hint: "the trial has no network and nothing writable; if that is not the cause, the pod will fail too",
		}, "")
		if shown {
			added = append(added, finding)
		}
	}
	return append(findings, added...)
}
