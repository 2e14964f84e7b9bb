// Package report shows results to people.
package report

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Color is an ANSI text attribute.
type Color string

// The attributes in use.
const (
	Bold   Color = "1"
	Faint  Color = "2"
	Red    Color = "31"
	Green  Color = "32"
	Yellow Color = "33"
	Cyan   Color = "36"
)

// Writer prints to one stream. It ignores write errors, because a closed stream must not stop a run.
type Writer struct {
	out     io.Writer
	colored bool
	width   int // 0 unless the stream is a terminal
}

// NewWriter uses colour only on a terminal, and not when NO_COLOR is set.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		w.colored = os.Getenv("NO_COLOR") == ""
		if w.width, _, _ = term.GetSize(int(file.Fd())); w.width <= 0 {
			w.width = 80
		}
	}
	return w
}

// Printf prints as it is told. Pass text from files, logs and the cluster through Clean.
func (w *Writer) Printf(format string, args ...any) { _, _ = fmt.Fprintf(w.out, format, args...) }

// Paint colours text, if the stream takes colour.
func (w *Writer) Paint(color Color, text string) string {
	if !w.colored || text == "" {
		return text
	}
	return "\x1b[" + string(color) + "m" + text + "\x1b[0m"
}

// Paragraph prints prose after a prefix, which may be painted. On a terminal it
// wraps at spaces, and later lines start with indent.
func (w *Writer) Paragraph(prefix, indent, text string) {
	for line := range strings.SplitSeq(text, "\n") {
		w.Printf("%s", prefix)
		column := visibleWidth(prefix)
		// An indented line is a command to copy, which a line break would spoil.
		wraps := w.width > 0 && !strings.HasPrefix(line, " ")
		for i, word := range strings.Split(Clean(line), " ") {
			width := utf8.RuneCountInString(word)
			switch {
			case i == 0:
			case wraps && column+1+width > w.width:
				w.Printf("\n%s", indent)
				column = len(indent)
			default:
				w.Printf(" ")
				column++
			}
			w.Printf("%s", word)
			column += width
		}
		w.Printf("\n")
		prefix = indent
	}
}

func visibleWidth(painted string) int {
	width, inEscape := 0, false
	for _, r := range painted {
		switch {
		case r == '\x1b':
			inEscape = true
		case inEscape:
			inEscape = r != 'm'
		default:
			width++
		}
	}
	return width
}

// Table prints rows in aligned columns; the first row is the heading.
func (w *Writer) Table(rows [][]string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = strings.ReplaceAll(Clean(cell), "\t", " ")
		}
		_, _ = fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	_ = table.Flush()
	for i, line := range strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n") {
		if line = strings.TrimRight(line, " "); i == 0 {
			line = w.Paint(Bold, line)
		}
		w.Printf("%s\n", line)
	}
}

// Clean makes one line of foreign text safe for a terminal, by spelling out
// control and invisible characters other than the tab.
func Clean(text string) string {
	var out strings.Builder
	for _, r := range strings.ToValidUTF8(text, "\ufffd") {
		if r == '\t' || unicode.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}
