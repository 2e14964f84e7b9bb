package watch

import (
	"testing"
	"time"
)

var kubeletLines = []struct {
	text string
	want Event
}{
	{
		`E1225 08:00:00.1 1 pod_workers.go:1324] "Error syncing pod, skipping" err="failed to \"StartContainer\" for \"c\" with CrashLoopBackOff: \"back-off 10s pod=p-cp1_ns(ab12)\"" pod="ns/p-cp1" podUID="ab12"`,
		Event{Cause: CrashLoop, Pod: "ns/p", UID: "ab12"},
	},
	{
		`{"ts":1,"msg":"Error syncing pod, skipping","err":"ErrImagePull: not found","pod":{"name":"p-cp1","namespace":"ns"},"podUID":"ab12"}`,
		Event{Cause: PullFailed, Pod: "ns/p", UID: "ab12"},
	},
	{`"Could not process manifest file" err="couldn't parse" path="/m/p.yaml"`, Event{Cause: Unparsable, File: "/m/p.yaml"}},
	{`"Waiting for node sync before watching apiserver pods"`, Event{Cause: AwaitingSync}},
	{`"Watching apiserver"`, Event{Cause: Synced}},
	{`"Error syncing pod, skipping" err="CreatePodSandboxError: code = Unavailable" pod="ns/p-cp1"`, Event{}},
	{`"Failed to get status for pod" err="connection refused" pod="ns/p-cp1"`, Event{}},
}

func TestParseEvent(t *testing.T) {
	for _, line := range kubeletLines {
		got, ok := ParseEvent(time.Time{}, line.text, "cp1")
		got.Text = ""
		if got != line.want || ok != (line.want != Event{}) {
			t.Errorf("%s\ngot %+v, want %+v", line.text, got, line.want)
		}
	}
}

func FuzzParseEvent(f *testing.F) {
	for _, line := range kubeletLines {
		f.Add(line.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if event, ok := ParseEvent(time.Time{}, text, "cp1"); ok != (event.Cause != "" && event.Text != "") {
			t.Errorf("got %+v, %v", event, ok)
		}
	})
}
