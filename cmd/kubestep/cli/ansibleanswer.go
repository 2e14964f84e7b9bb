package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"kubestep/cmd/kubestep/report"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
	"kubestep/upgrade/model"
)

// moduleAnswer holds the keys that Ansible itself reads.
type moduleAnswer struct {
	Changed  bool         `json:"changed"`
	Failed   bool         `json:"failed"`
	Message  string       `json:"msg"`
	Warnings []string     `json:"warnings,omitempty"`
	Diffs    []moduleDiff `json:"diff,omitempty"`
	Stderr   string       `json:"stderr,omitempty"`
}

type moduleDiff struct {
	BeforeHeader string `json:"before_header"`
	AfterHeader  string `json:"after_header"`
	Before       string `json:"before"`
	After        string `json:"after"`
}

func newModuleAnswer(result *envelope, withDiffs bool) moduleAnswer {
	answer := moduleAnswer{Changed: result.Changed, Failed: result.ExitCode != exitOK, Message: moduleMessage(result)}
	for _, finding := range result.Findings {
		if finding.Severity == lint.Warning {
			answer.Warnings = append(answer.Warnings, findingLine(finding))
		}
	}
	for _, step := range result.Steps {
		// After a refusal or a failure, what is still planned is not going to happen.
		wouldChange := step.Result == model.Planned && !answer.Failed && !result.ran
		answer.Changed = answer.Changed || wouldChange
		if !withDiffs || !wouldChange && step.Result != model.Done {
			continue
		}
		if step.Diff != "" {
			answer.addDiff(step.File, step.Before.Data, step.After.Data)
		}
		for _, file := range step.Step.Files {
			if file.Shown() {
				answer.addDiff(file.Path, file.Before, file.After)
			}
		}
	}
	return answer
}

func (answer *moduleAnswer) addDiff(name string, before, after []byte) {
	diff := moduleDiff{BeforeHeader: name, AfterHeader: name}
	diff.Before, diff.After = mask.Texts(before, after)
	answer.Diffs = append(answer.Diffs, diff)
}

// moduleMessage says why the command failed, or else what became of each step.
func moduleMessage(result *envelope) string {
	var steps []model.Step
	var summary []string
	for _, step := range result.Steps {
		steps = append(steps, step.Step)
		summary = append(summary, fmt.Sprint(step.Component, " ", step.Result))
	}
	if result.ExitCode == exitOK {
		return strings.Join(summary, ", ")
	}
	var text strings.Builder
	fmt.Fprintln(&text, result.Error)
	for _, finding := range result.Findings {
		if finding.Severity == lint.Error {
			fmt.Fprintln(&text, findingLine(finding))
		}
	}
	const logLines = 5 // the steps have more
	report.NewWriter(&text).Evidence(steps, logLines)
	return strings.TrimSpace(text.String() + result.Hint)
}

func findingLine(finding lint.Finding) string {
	var text strings.Builder
	finding.Source = ""
	report.NewWriter(&text).Findings([]lint.Finding{finding})
	return strings.Join(strings.Fields(text.String()), " ")
}

// write prints one object: the command's own JSON result, with the answer's keys laid over it.
func (answer moduleAnswer) write(w io.Writer, result []byte) error {
	var object map[string]json.RawMessage
	own, err := json.Marshal(answer)
	if err := errors.Join(err, json.Unmarshal(result, &object), json.Unmarshal(own, &object)); err != nil {
		return err
	}
	return json.NewEncoder(w).Encode(object)
}
