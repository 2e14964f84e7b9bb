// Package lint finds what would stop a static pod before anything is written.
package lint

import (
	"slices"

	"kubestep/manifest"
)

// Rule is the stable name of a check, such as "flag-removed".
type Rule string

// Severity says how much a finding matters.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // will not start, or loses data
	Warning Severity = "warning" // starts, but probably not as meant
	Info    Severity = "info"
)

// Finding is one result of one check. It names a file and line, a component, or both.
type Finding struct {
	Rule      Rule               `json:"rule"`
	Severity  Severity           `json:"severity"`
	Component manifest.Component `json:"component,omitempty"`
	// File is relative to the manifests directory when the file is in it.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Message string `json:"message"`
	// Hint says what to do next.
	Hint string `json:"hint,omitempty"`
	// Source is the text of Line, for showing with a caret.
	Source string `json:"-"`
}

// HasError reports whether any finding is an error.
func HasError(findings []Finding) bool {
	return slices.ContainsFunc(findings, func(f Finding) bool { return f.Severity == Error })
}
