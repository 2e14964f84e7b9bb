package rehearsal

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
	"kubestep/node/rehearsal/isolation"
)

// The rules under which a rehearsal reports.
const (
	RuleImageRejects      lint.Rule = "image-rejects"
	ruleImageInconclusive lint.Rule = "image-inconclusive"
	ruleNotRehearsed      lint.Rule = "not-rehearsed"
)

// disprovable are the rules that rest on the catalog. A program that works shows that they do not apply to its image.
var disprovable = []lint.Rule{
	"flag-unknown", "flag-removed", "gate-unknown", "gate-removed", "gate-locked", "gate-requirement",
	"admission-plugin-unknown", "controller-unknown", "api-group-unknown", "api-version-unknown", "config-value",
}

// CanDisprove reports whether a rehearsal may show a finding to be wrong.
func CanDisprove(f lint.Finding) bool { return slices.Contains(disprovable, f.Rule) }

// An Outcome is how a rehearsal ended.
type Outcome string

// The outcomes.
const (
	NotMade      Outcome = ""
	Passed       Outcome = "passed"
	Remembered   Outcome = "remembered"
	Failed       Outcome = "failed"
	Inconclusive Outcome = "inconclusive"
)

// A Verdict is the result of a rehearsal. The zero value stands for none.
type Verdict struct {
	Outcome Outcome
	// StartTimes says how long etcd and the API server took to pass their probes.
	StartTimes map[manifest.Component]time.Duration
	// Listed counts the resources that were read from the cluster's data.
	Listed int

	worked       []Pod
	failure      failure
	notRehearsed []note
}

// A failure is a pod that did not work, with its secrets masked.
type failure struct {
	pod Pod
	// reason is empty if the program exited. messages are its own errors.
	reason   string
	messages []string
	// parsing says that it did not get past its command line.
	parsing bool
}

func secretsOf(pods []Pod) mask.Masker {
	var files []manifest.File
	for _, pod := range pods {
		files = append(files, pod.File)
	}
	secrets := mask.For(files...)
	for _, pod := range pods {
		for _, data := range pod.Files {
			secrets = secrets.With(data)
		}
	}
	return secrets
}

func newFailure(s *setup, from *isolation.Failure) failure {
	secrets := secretsOf(s.pods)
	f := failure{pod: s.pods[slices.IndexFunc(s.pods, func(pod Pod) bool { return pod.Name() == from.Name })]}
	if !from.Exited {
		f.reason = secrets.Text(from.Reason)
		f.messages = []string{secrets.Text(repeatedError(from.Log))}
		return f
	}
	message, parsing := startupError(from.Log)
	if repeated := repeatedError(from.Log); postStartHook.MatchString(message) && repeated != "" {
		message = repeated + "; then " + message
	}
	f.messages, f.parsing = splitErrors(secrets.Text(message)), parsing
	return f
}

// postStartHook matches the exit of an API server that has given up waiting for something else to work.
var postStartHook = regexp.MustCompile(`^PostStartHook `)

var number = regexp.MustCompile(`\d+`)

// isLike allows for the times, ports and line numbers in a message.
func (f failure) isLike(other failure) bool {
	text := func(f failure) string {
		fault, _, _ := strings.Cut(f.reason, ":")
		return number.ReplaceAllString(fmt.Sprint(f.pod.PodID(), fault, f.messages), "")
	}
	return text(f) == text(other)
}

func (v *Verdict) record(s *setup, result isolation.Result) {
	v.Listed, v.StartTimes = result.Listed, map[manifest.Component]time.Duration{}
	if result.Failure != nil {
		v.failure = newFailure(s, result.Failure)
	}
	for _, pod := range s.pods {
		if took, started := result.StartTimes[pod.Name()]; started && pod.Path != v.failure.pod.Path {
			v.worked, v.StartTimes[pod.Component()] = append(v.worked, pod), took
		}
		if pod.Component() == manifest.APIServer && len(result.Unlisted) > 0 {
			v.notRehearsed = append(v.notRehearsed, note{file: pod.File, message: "these were not listed, " +
				"since they need a conversion webhook: " + strings.Join(result.Unlisted, ", ")})
		}
	}
}

// Accepts reports whether the pod of a manifest worked.
func (v Verdict) Accepts(name string) bool {
	return slices.ContainsFunc(v.worked, func(pod Pod) bool { return pod.Name() == name })
}

// Disprove returns the findings, with those that a rehearsal which passed has shown to be wrong lowered to info.
func (v Verdict) Disprove(findings []lint.Finding) []lint.Finding {
	findings = slices.Clone(findings)
	for i, f := range findings {
		at := slices.IndexFunc(v.worked, func(pod Pod) bool {
			return pod.Name() == f.File || path.IsAbs(f.File) && pod.Component() == f.Component
		})
		if at >= 0 && f.Severity != lint.Info && CanDisprove(f) && (v.Outcome == Passed || v.Outcome == Remembered) {
			findings[i].Severity, findings[i].Hint = lint.Info, ""
			findings[i].Message += fmt.Sprintf(", according to the catalog, but %s accepts it", v.worked[at].Image())
		}
	}
	return findings
}

// Report returns the findings with the rehearsal's own added.
func (v Verdict) Report(findings []lint.Finding) []lint.Finding {
	findings = slices.Clone(findings)
	add := func(file manifest.File, argument string, finding lint.Finding) {
		finding, shown := lint.Locate(file, finding, argument)
		if shown && !slices.Contains(findings, finding) && !isExplained(finding, argument, findings) {
			findings = append(findings, finding)
		}
	}
	for _, n := range v.notRehearsed {
		add(n.file, n.argument, lint.Finding{Rule: ruleNotRehearsed, Severity: lint.Info, Message: n.message})
	}
	for _, message := range v.failure.messages {
		var args []string
		for _, word := range argv.Resolve(v.failure.pod.Container()).Args {
			args = append(args, word.Text)
		}
		add(v.failure.pod.File, argumentNamedBy(message, args), v.finding(message))
	}
	return findings
}

// isExplained reports whether lint has already found the error, since it explains one better than the program does.
func isExplained(rejection lint.Finding, argument string, findings []lint.Finding) bool {
	return rejection.Severity != lint.Info && slices.ContainsFunc(findings, func(f lint.Finding) bool {
		if f.Severity != lint.Error || f.Rule == RuleImageRejects {
			return false
		}
		inNamedFile := f.Component == rejection.Component && path.IsAbs(f.File)
		return inNamedFile || f.File == rejection.File && (f.Line == rejection.Line || argument == "")
	})
}

func (v Verdict) finding(message string) lint.Finding {
	f := v.failure
	what := "refuses to start: " + message
	if f.reason != "" {
		what = "starts, but " + f.reason
		if message != "" {
			what += "; it logs: " + message
		}
	}
	finding := lint.Finding{
		Rule: RuleImageRejects, Severity: lint.Error, Message: fmt.Sprintf("in the rehearsal, %s %s", f.pod.Image(), what),
		Hint: "correct or delete what the program's own error names; " +
			"if it only lacks something that a rehearsal cannot reach, pass --skip-check " + string(RuleImageRejects),
	}
	if v.Outcome == Inconclusive {
		finding.Rule, finding.Severity = ruleImageInconclusive, lint.Warning
		finding.Hint = "it fails without the change too; a rehearsal has no network, so ignore an error about a network service, " +
			"and fix any other, or the real pod will fail at its next restart"
	}
	return finding
}
