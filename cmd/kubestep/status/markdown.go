package status

import (
	"fmt"
	"strings"

	"kubestep/cmd/kubestep/report"
	"kubestep/manifest/lint"
)

// Markdown prints the report for a runbook.
func (r Report) Markdown(w *report.Writer, findings []lint.Finding) {
	w.Printf("# Cluster status\n")
	if len(r.Members) > 0 {
		markdownTable(w, r.memberTable())
	}
	if r.Node != nil {
		markdownTable(w, r.Node.table())
	}
	if facts := r.facts(); len(facts) > 0 {
		w.Printf("\n")
		for _, fact := range facts {
			w.Printf("- %s: %s\n", escape(fact[0]), escape(fact[1]))
		}
	}
	if len(findings) > 0 {
		w.Printf("\n## Findings\n\n")
	}
	for _, f := range findings {
		w.Printf("- **%s** `%s`, %s: %s\n", f.Severity, f.Rule, escape(location(f)), escape(f.Message))
		for line := range strings.SplitSeq(f.Hint, "\n") {
			if strings.HasPrefix(line, " ") { // a command
				codeBlock(w, "    ", strings.TrimSpace(line))
			} else if line != "" {
				w.Printf("  - %s\n", escape(line))
			}
		}
	}
	if len(r.FollowUps) > 0 {
		w.Printf("\n## Still to do\n\n")
	}
	for _, task := range r.FollowUps {
		w.Printf("- [ ] On %s: %s\n", escape(oneAtATime(task.Nodes)), task.What)
		codeBlock(w, "  ", task.Commands...)
	}
}

func location(f lint.Finding) string {
	switch {
	case f.Line > 0:
		return fmt.Sprintf("%s:%d", f.File, f.Line)
	case f.File != "":
		return f.File
	}
	return string(f.Component)
}

func markdownTable(w *report.Writer, table [][]string) {
	w.Printf("\n")
	for i, row := range table {
		for _, cell := range row {
			w.Printf("| %s ", escape(cell))
		}
		w.Printf("|\n")
		if i == 0 {
			w.Printf("%s|\n", strings.Repeat("|---", len(row)))
		}
	}
}

func codeBlock(w *report.Writer, indent string, lines ...string) {
	fence := "```"
	for strings.Contains(strings.Join(lines, "\n"), fence) {
		fence += "`"
	}
	w.Printf("%s%ssh\n", indent, fence)
	for _, line := range lines {
		w.Printf("%s%s\n", indent, report.Clean(line))
	}
	w.Printf("%s%s\n", indent, fence)
}

// escape keeps text from the cluster from being read as Markdown or HTML within a line.
func escape(text string) string {
	var out strings.Builder
	for _, r := range report.Clean(text) {
		if strings.ContainsRune("\\`*_[]<>|&~#$", r) {
			out.WriteByte('\\')
		}
		out.WriteRune(r)
	}
	return out.String()
}
