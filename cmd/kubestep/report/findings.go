package report

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"kubestep/manifest/lint"
)

var severityColors = map[lint.Severity]Color{lint.Error: Red, lint.Warning: Yellow, lint.Info: Cyan}

// Findings prints each finding as a compiler would, so that editors can jump to it.
func (w *Writer) Findings(findings []lint.Finding) {
	for _, f := range findings {
		prefix := w.Paint(severityColors[f.Severity], string(f.Severity)+":") + " "
		if where := location(f); where != "" {
			prefix = w.Paint(Bold, Clean(where)+":") + " " + prefix
		}
		w.Paragraph(prefix, "    ", fmt.Sprintf("%s [%s]", f.Message, f.Rule))
		if f.Source != "" {
			w.excerpt(f)
		}
		if f.Hint != "" {
			w.Paragraph("    "+w.Paint(Faint, "hint:")+" ", "          ", f.Hint)
		}
	}
}

func location(f lint.Finding) string {
	switch {
	case f.File == "":
		return string(f.Component)
	case f.Line == 0:
		return f.File
	case f.Column == 0:
		return fmt.Sprintf("%s:%d", f.File, f.Line)
	}
	return fmt.Sprintf("%s:%d:%d", f.File, f.Line, f.Column)
}

// excerpt prints the source line and a caret. Of a long line, such as a whole
// manifest in JSON, it prints the part around the caret.
func (w *Writer) excerpt(f lint.Finding) {
	const mostBefore, mostAfter = 80, 100
	line := []rune(f.Source)
	caret := min(max(f.Column-1, 0), len(line))
	before, after := string(line[:caret]), string(line[caret:])
	if caret > mostBefore {
		before = "..." + string(line[caret-mostBefore/2:caret])
	}
	if len(line) > caret+mostAfter {
		after = string(line[caret:caret+mostAfter]) + "..."
	}
	before, after = visible(before), visible(after)

	number := fmt.Sprintf("%5d", f.Line)
	w.Printf("%s %s%s\n", w.Paint(Faint, number+" |"), before, after)
	if f.Column > 0 {
		w.Printf("%s %s%s\n", w.Paint(Faint, strings.Repeat(" ", len(number))+" |"),
			strings.Repeat(" ", utf8.RuneCountInString(before)), w.Paint(severityColors[f.Severity], "^"))
	}
}

// visible spells out tabs too, since one may be the very fault.
func visible(text string) string { return strings.ReplaceAll(Clean(text), "\t", `\t`) }
