package status

import (
	"net/netip"
	"strings"
	"unicode/utf8"

	"kubestep/cmd/kubestep/report"
	"kubestep/manifest/lint"
)

// Text prints the report for a terminal of 80 columns or more.
func (r Report) Text(w *report.Writer, findings []lint.Finding) {
	separator := ""
	section := func() {
		w.Printf("%s", separator)
		separator = "\n"
	}
	if len(r.Members) > 0 {
		section()
		w.Table(fitNodes(r.memberTable()))
	}
	if r.Node != nil {
		section()
		w.Table(r.Node.table())
	}
	if facts := r.facts(); len(facts) > 0 {
		section()
		width := columnWidth(facts, 0) + len(":")
		for _, fact := range facts {
			w.Printf("%-*s %s\n", width, fact[0]+":", report.Clean(fact[1]))
		}
	}
	if len(findings) > 0 {
		section()
		w.Findings(findings)
	}
	if len(r.FollowUps) > 0 {
		section()
		w.Printf("%s\n", w.Paint(report.Bold, "Still to do"))
	}
	for _, task := range r.FollowUps {
		w.Paragraph("- ", "  ", "On "+oneAtATime(task.Nodes)+": "+task.What)
		for _, command := range task.Commands {
			w.Printf("    %s\n", report.Clean(command))
		}
	}
}

// fitNodes shortens node names where the table would be too wide: first by their
// domain and then in the middle, but never so that two nodes read the same.
func fitNodes(table [][]string) [][]string {
	const screen, gap, least = 80, 2, 12
	room := screen
	for column := range table[0] {
		if column != nodeColumn {
			room -= columnWidth(table, column) + gap
		}
	}
	room = max(room, least)
	withoutDomain := func(name string) string {
		if _, err := netip.ParseAddr(name); err == nil {
			return name
		}
		host, _, _ := strings.Cut(name, ".")
		return host
	}
	withoutMiddle := func(name string) string {
		if letters, keep := []rune(name), (room-len(".."))/2; len(letters) > room {
			return string(letters[:keep]) + ".." + string(letters[len(letters)-keep:])
		}
		return name
	}
	for _, shorten := range []func(string) string{withoutDomain, withoutMiddle} {
		if columnWidth(table, nodeColumn) > room && keepsNamesDistinct(table, shorten) {
			for _, row := range table {
				row[nodeColumn] = shorten(row[nodeColumn])
			}
		}
	}
	return table
}

func keepsNamesDistinct(table [][]string, shorten func(string) string) bool {
	long, short := map[string]bool{}, map[string]bool{}
	for _, row := range table {
		long[row[nodeColumn]], short[shorten(row[nodeColumn])] = true, true
	}
	return len(long) == len(short)
}

func columnWidth(table [][]string, column int) int {
	width := 0
	for _, row := range table {
		width = max(width, utf8.RuneCountInString(row[column]))
	}
	return width
}
