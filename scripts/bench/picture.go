package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kubestep/e2e/lab/outage"
)

// picture draws the typical run of each scenario and tool as a bar, all on one scale of time. It returns SVG.
func picture(s settings, all results) string {
	const labelWidth, barWidth, width, rowHeight = 220, 480, 760, 34
	const running, noControllers, noWrites = "#b8c4d0", "#e69f00", "#c0392b"
	var rows []result
	longest := time.Second
	for _, scenario := range s.scenarios {
		for _, tool := range s.tools {
			if runs := all.of(scenario, tool); len(runs) > 0 {
				rows = append(rows, typical(runs))
				longest = max(longest, end(typical(runs)))
			}
		}
	}
	var svg strings.Builder
	height := (len(rows)+1)*rowHeight + 10
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">`+"\n", width, height)
	box := func(x, y, w, h float64, colour string) {
		fmt.Fprintf(&svg, `<rect x="%.1f" y="%.0f" width="%.1f" height="%.0f" fill="%s"/>`+"\n", x, y, w, h, colour)
	}
	text := func(x, y float64, words string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%.0f">%s</text>`+"\n", x, y, words)
	}
	scale := func(d time.Duration) float64 { return barWidth * d.Seconds() / longest.Seconds() }

	box(0, 0, width, float64(height), "white")
	y := 10.0
	for _, r := range rows {
		gaps := func(gaps []outage.Gap, top float64, colour string) {
			for _, gap := range gaps {
				box(labelWidth+scale(gap.Start.Sub(r.Start)), top, scale(gap.Length), 8, colour)
			}
		}
		text(10, y+16, string(r.Tool)+", "+r.Scenario)
		box(labelWidth, y, scale(r.Wall), 8, running)
		gaps(r.Load.WriteGaps, y+8, noWrites)
		gaps(r.Load.ControllerGaps, y+16, noControllers)
		text(labelWidth+scale(r.Wall)+6, y+8, fmt.Sprintf("%.0f s", r.Wall.Seconds()))
		y += rowHeight
	}
	for i, key := range [][2]string{{running, "The tool runs"}, {noWrites, "No write succeeds"}, {noControllers, "No controller manager"}} {
		x := float64(labelWidth + i*150)
		box(x, y+8, 16, 8, key[0])
		text(x+22, y+16, key[1])
	}
	return svg.String() + "</svg>\n"
}

// end is when the tool has exited and the last gap has closed.
func end(r result) time.Duration {
	last := r.Wall
	for _, gap := range slices.Concat(r.Load.WriteGaps, r.Load.ControllerGaps) {
		last = max(last, gap.Start.Sub(r.Start)+gap.Length)
	}
	return last
}
