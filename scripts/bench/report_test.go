package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kubestep/e2e/lab"
	"kubestep/e2e/lab/outage"
)

func TestReportFromSavedResults(t *testing.T) {
	start := time.Unix(1000, 0)
	file := filepath.Join(t.TempDir(), "new", "results.jsonl")
	for _, r := range []result{
		{Scenario: "patch", Tool: kubeadm, Wall: 90 * time.Second, Load: outage.Report{Outage: 40 * time.Second}},
		{Scenario: "patch-no-stand-in", Tool: kubestep, Wall: 50 * time.Second, Load: outage.Report{Lost: 2}},
		{Scenario: "patch-no-stand-in", Tool: kubestep, Wall: 10 * time.Second, PeakKiB: 40000, NotReady: []string{"cp1"}},
		{Scenario: "patch-no-stand-in", Tool: kubestep, Wall: 15 * time.Second, PeakKiB: 50000, Start: start,
			Lines: []lab.Line{{At: start.Add(2 * time.Second), Text: "swapping"}},
			Load:  outage.Report{WriteGaps: []outage.Gap{{Start: start.Add(time.Second), Length: 3 * time.Second}}}},
	} {
		if err := appendResult(file, r); err != nil {
			t.Fatal(err)
		}
	}
	all, err := readResults(file)
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	if err := report(&out, settings{scenarios: scenarios[1:2], tools: []tool{kubeadm, kubestep}}, all); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"| patch-no-stand-in | kubeadm | 1 | 90.00 s | 40.00 s |",
		"| patch-no-stand-in | kubestep | 3 | 15.00 s | 0.00 s | 0.00 s | 0.00 s | 0.00 s | 0, 0, 0 | 2 | 1 | 41 MB |",
		"| kubeadm ÷ kubestep | | 6.0 | – |",
		"1.00  * writes stop\n      2.00  swapping\n      4.00  * writes resume after 3.00 s\n     15.00  * kubestep exits\n",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func TestFailedTrialCleansUp(t *testing.T) {
	var order string
	err := try(func(t *trial) {
		t.Cleanup(func() { order += "unlock " })
		t.Cleanup(func() { order += "down "; t.Fatalf("second") })
		t.Fatalf("first")
		order += "unreachable "
	})
	if order != "down unlock " || err == nil || err.Error() != "first\nsecond" {
		t.Errorf("got %q and %v", order, err)
	}
}
