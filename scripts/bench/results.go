package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"kubestep/e2e/lab"
	"kubestep/e2e/lab/outage"
)

// A result is one run, and one line of the results file.
type result struct {
	Scenario string        `json:"scenario"`
	Tool     tool          `json:"tool"`
	Start    time.Time     `json:"start"`
	Wall     time.Duration `json:"wallNs"`
	// Rehearsal was made beforehand, and is no part of Wall.
	Rehearsal time.Duration `json:"rehearsalNs"`
	PeakKiB   int           `json:"peakKiB"`
	Load      outage.Report `json:"load"`
	// NotReady names the nodes that were not Ready at some time during the run.
	NotReady []string   `json:"notReady"`
	Lines    []lab.Line `json:"lines"`
}

type results []result

func (all results) of(s scenario, t tool) results {
	var matching results
	for _, r := range all {
		if r.Scenario == s.name && r.Tool == t {
			matching = append(matching, r)
		}
	}
	return matching
}

func (all results) lost() (count int) {
	for _, r := range all {
		count += r.Load.Lost
	}
	return count
}

func readResults(path string) (results, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var all results
	for line := range bytes.Lines(data) {
		var r result
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("%s:%d: %w; delete that line", path, len(all)+1, err)
		}
		all = append(all, r)
	}
	return all, nil
}

func appendResult(path string, r result) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}
