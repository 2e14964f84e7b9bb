package doctor

import (
	"cmp"

	"kubestep/cmd/kubestep/report"
	"kubestep/manifest/lint"
)

var stateTexts = map[State]string{Running: "as on disk", Different: "not as on disk"}

// Print writes a diagnosis as text.
func Print(w *report.Writer, pods []Pod, findings []Finding) {
	table := [][]string{{"Static pod", "State", "Cause"}}
	for _, pod := range pods {
		table = append(table, []string{pod.Name, cmp.Or(stateTexts[pod.State], string(pod.State)), string(pod.Cause)})
	}
	if len(pods) > 0 {
		w.Table(table)
	} else {
		w.Printf("There are no static pods.\n")
	}

	for _, f := range findings {
		heading := f.Finding
		heading.Hint = ""
		w.Printf("\n")
		w.Findings([]lint.Finding{heading})
		detail := func(label, text string) {
			if text != "" {
				w.Paragraph("    "+w.Paint(report.Faint, label+":")+" ", "          ", text)
			}
		}
		for _, line := range f.Evidence {
			detail("seen", report.Clean(line))
		}
		detail("hint", f.Hint)
		if f.Next != "" { // never wrapped, so that it can be copied
			w.Printf("    %s %s\n", w.Paint(report.Faint, "next:"), report.Clean(f.Next))
		}
	}
}
