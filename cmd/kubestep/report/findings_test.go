package report

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/manifest/lint"
)

func TestFindings(t *testing.T) {
	var out strings.Builder
	NewWriter(&out).Findings([]lint.Finding{
		{Rule: "a", Severity: lint.Error, File: "f", Line: 3, Column: 5, Message: "wrong", Hint: "fix it", Source: "\t- \u200bx"},
		{Rule: "b", Severity: lint.Warning, Component: "etcd", Message: "odd \x1b[2J"},
		{Rule: "c", Severity: lint.Info, File: "f", Line: 1, Column: 101, Message: "far", Source: strings.Repeat("a", 100) + "b"},
	})
	want := `f:3:5: error: wrong [a]
    3 | \t- \u200bx
      |           ^
    hint: fix it
etcd: warning: odd \x1b[2J [b]
f:1:101: info: far [c]
    1 | ...aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaab
      |                                            ^
`
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
}
