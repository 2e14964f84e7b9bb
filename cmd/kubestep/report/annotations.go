package report

import (
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"kubestep/internal/rulebook"
	"kubestep/manifest/lint"
)

func messageWithHint(f lint.Finding) string {
	if f.Hint == "" {
		return f.Message
	}
	return f.Message + "\nhint: " + f.Hint
}

var (
	githubLevels = map[lint.Severity]string{lint.Error: "error", lint.Warning: "warning", lint.Info: "notice"}
	githubData   = strings.NewReplacer("%", "%25", "\n", "%0A")
	githubValue  = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// GitHub prints each finding as a workflow command of GitHub Actions, which makes it an annotation.
func (w *Writer) GitHub(findings []lint.Finding) {
	for _, f := range findings {
		properties := "title=" + githubValue.Replace(string(f.Rule))
		if f.File != "" {
			properties += ",file=" + githubValue.Replace(Clean(filepath.ToSlash(f.File)))
		}
		if f.Line > 0 {
			properties += fmt.Sprintf(",line=%d,col=%d", f.Line, max(f.Column, 1))
		}
		lines := strings.Split(messageWithHint(f), "\n")
		for i := range lines {
			lines[i] = Clean(lines[i])
		}
		w.Printf("::%s %s::%s\n", githubLevels[f.Severity], properties, githubData.Replace(strings.Join(lines, "\n")))
	}
}

// These types are the part of SARIF 2.1.0 that kubestep writes.
type (
	sarifText struct {
		Text string `json:"text"`
	}
	sarifRule struct {
		ID               lint.Rule `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
		FullDescription  sarifText `json:"fullDescription"`
		Help             sarifText `json:"help"`
	}
	sarifRegion struct {
		StartLine   int `json:"startLine,omitempty"`
		StartColumn int `json:"startColumn,omitempty"`
	}
	sarifLocation struct {
		PhysicalLocation struct {
			ArtifactLocation struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region sarifRegion `json:"region,omitzero"`
		} `json:"physicalLocation"`
	}
	sarifResult struct {
		RuleID    lint.Rule       `json:"ruleId"`
		Level     string          `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations,omitempty"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name    string      `json:"name"`
				Version string      `json:"version,omitempty"`
				Rules   []sarifRule `json:"rules,omitempty"`
			} `json:"driver"`
		} `json:"tool"`
		ColumnKind string        `json:"columnKind"`
		Results    []sarifResult `json:"results"`
	}
)

var sarifLevels = map[lint.Severity]string{lint.Error: "error", lint.Warning: "warning", lint.Info: "note"}

// SARIF prints the findings as a log of the Static Analysis Results Interchange Format, version 2.1.0.
func (w *Writer) SARIF(findings []lint.Finding, version string) {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name, driver.Version = "kubestep", version
	for _, f := range findings {
		result := sarifResult{RuleID: f.Rule, Level: sarifLevels[f.Severity], Message: sarifText{messageWithHint(f)}}
		if f.File != "" {
			var location sarifLocation
			uri := url.URL{Path: filepath.ToSlash(f.File)}
			if filepath.IsAbs(f.File) {
				uri.Scheme = "file"
			}
			location.PhysicalLocation.ArtifactLocation.URI = uri.String()
			location.PhysicalLocation.Region = sarifRegion{StartLine: max(f.Line, 1), StartColumn: f.Column}
			result.Locations = []sarifLocation{location}
		}
		run.Results = append(run.Results, result)
		entry, err := rulebook.Lookup(f.Rule)
		if err == nil && !slices.ContainsFunc(driver.Rules, func(r sarifRule) bool { return r.ID == f.Rule }) {
			explanation := sarifText{strings.TrimSpace(entry.Explanation)}
			driver.Rules = append(driver.Rules, sarifRule{f.Rule, sarifText{entry.Summary}, explanation, explanation})
		}
	}
	text, _ := json.MarshalIndent(struct { // it holds nothing that can fail
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}{"2.1.0", []sarifRun{run}}, "", "  ")
	w.Printf("%s\n", text)
}
