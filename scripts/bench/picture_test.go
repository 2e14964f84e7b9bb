package main

import (
	"encoding/xml"
	"slices"
	"testing"
	"time"

	"kubestep/e2e/lab/outage"
)

func TestThePictureHasOneScale(t *testing.T) {
	start := time.Unix(1000, 0)
	gap := outage.Report{WriteGaps: []outage.Gap{{Start: start.Add(60 * time.Second), Length: 60 * time.Second}}}
	svg := picture(settings{scenarios: scenarios[:1], tools: []tool{kubeadm, kubestep}}, results{
		{Scenario: "patch", Tool: kubeadm, Start: start, Wall: 90 * time.Second, Load: gap},
		{Scenario: "patch", Tool: kubestep, Start: start, Wall: 30 * time.Second},
	})
	type box struct {
		X     float64 `xml:"x,attr"`
		Width float64 `xml:"width,attr"`
	}
	var drawn struct {
		Boxes []box `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(svg), &drawn); err != nil {
		t.Fatal(err)
	}
	if got, want := drawn.Boxes[1:4], []box{{220, 360}, {460, 240}, {220, 120}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
