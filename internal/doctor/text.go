package doctor

import (
	"kubestep/internal/report"
	"kubestep/manifest/lint"
)

// Print shows a diagnosis to a person.
func Print(w *report.Writer, pods []Pod, findings []Finding) {
	table := [][]string{{"Static pod", "State", "Cause"}}
	for _, pod := range pods {
		state := string(pod.State)
		if pod.State == Running {
			state = "as on disk"
		} else if pod.State == Different {
			state = "not as on disk"
		}
		table = append(table, []string{pod.Name, state, string(pod.Cause)})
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
