package report

import "strings"

// Diff prints a unified diff for reading, each line after an indent.
func (w *Writer) Diff(indent, diff string) {
	number := 0
	for line := range strings.Lines(diff) {
		line = Clean(strings.TrimRight(line, "\r\n"))
		switch number++; {
		case number <= 2:
			line = w.Paint(Bold, line)
		case strings.HasPrefix(line, "@"):
			line = w.Paint(Cyan, line)
		case strings.HasPrefix(line, "+"):
			line = w.Paint(Green, line)
		case strings.HasPrefix(line, "-"):
			line = w.Paint(Red, line)
		}
		w.Printf("%s%s\n", indent, line)
	}
}

// IsTerminal reports whether a person is reading as it is written.
func (w *Writer) IsTerminal() bool { return w.width > 0 }
