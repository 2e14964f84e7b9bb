package watch

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata")

// TestRecordings replays what scripts/record saw on a real node, and compares each change of verdict with a transcript.
func TestRecordings(t *testing.T) {
	for name, final := range map[string]State{"back": Proved, "crash": Failed, "never-serves": Waiting, "pull": Failed, "mount": Failed, "unparsable": Failed} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join("testdata", name)
			got, last := replay(t, path+".jsonl")
			if *update {
				if err := os.WriteFile(path+".txt", []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			if want, _ := os.ReadFile(path + ".txt"); got != string(want) || last != final {
				t.Errorf("got\n%swant, ending as %s,\n%s", got, final, want)
			}
		})
	}
}

func replay(t *testing.T, path string) (transcript string, last State) {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var first *Observation
	var previous string
	judge := NewTermination("kube-system/kube-scheduler", "").Observe
	for text := range strings.Lines(string(data)) {
		var line struct {
			Goal *Goal
			Seen *Observation
		}
		if err := json.Unmarshal([]byte(text), &line); err != nil {
			t.Fatal(err)
		}
		if line.Goal != nil {
			judge, transcript = NewProof(*line.Goal).Observe, transcript+"the manifest is written\n"
			continue
		}
		if first == nil {
			first = line.Seen
		}
		verdict := judge(*line.Seen)
		if now := strings.TrimSpace(fmt.Sprintf("%-8s%s", verdict.State, verdict.Reason)); now != previous {
			transcript += fmt.Sprintf("%4.1fs %s\n", line.Seen.At.Sub(first.At).Seconds(), now)
			previous, last = now, verdict.State
		}
	}
	return transcript, last
}
