package doctor

import (
	"cmp"
	"fmt"
	"strings"

	"kubestep/cmd/kubestep/report"
	"kubestep/internal/support"
	"kubestep/manifest/lint"
	"kubestep/node"
)

var stateTexts = map[State]string{Running: "as on disk", Different: "not as on disk"}

var evidenceTexts = map[support.Evidence]string{
	support.Run:      "yes, on a node of this kind",
	support.Modelled: "only against a model of this runtime",
	support.Untested: "no, not in this combination; see docs/support.md",
}

// PrintNode writes what has been found out about the node.
func PrintNode(w *report.Writer, d node.Description) {
	runtime := cmp.Or(strings.TrimSpace(d.Runtime+" "+d.RuntimeVersion), "no answer")
	for _, row := range [][2]string{
		{"Node", d.Name},
		{"Container runtime", runtime + " at " + d.RuntimeEndpoint},
		{"cgroups", fmt.Sprintf("v%d, with the %s driver", d.CgroupVersion, d.CgroupDriver)},
		{"Kubelet configuration", cmp.Or(d.KubeletConfig, "no file")},
		{"Security module", string(d.Security)},
		{"Tested", evidenceTexts[d.Tested]},
	} {
		w.Printf("%-23s %s\n", row[0]+":", report.Clean(row[1]))
	}
	w.Printf("\n")
}

// Print writes a diagnosis as text.
func Print(w *report.Writer, pods []Pod, findings []Finding) {
	table := [][]string{{"Static pod", "State", "Cause"}}
	for _, pod := range pods {
		table = append(table, []string{pod.Name, cmp.Or(stateTexts[pod.State], string(pod.State)), string(pod.Cause)})
	}
	if len(pods) > 0 {
		w.Table(table)
	} else if len(findings) == 0 {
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
