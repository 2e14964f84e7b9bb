package cli

import (
	"encoding/json"
	"errors"
	"io"
	"strings"

	"kubestep/internal/report"
	"kubestep/manifest/lint"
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
	answer := moduleAnswer{Changed: result.Changed, Failed: result.ExitCode != exitOK}
	var lines []string
	if answer.Failed {
		lines = append(lines, result.Error)
	}
	for _, finding := range result.Findings {
		switch {
		case finding.Severity == lint.Info:
		case finding.Severity == lint.Error && answer.Failed:
			lines = append(lines, findingLine(finding))
		default:
			answer.Warnings = append(answer.Warnings, findingLine(finding))
		}
	}
	answer.Message = strings.TrimSpace(strings.Join(append(lines, result.Hint), "\n"))
	return answer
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
