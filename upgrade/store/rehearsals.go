package store

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"kubestep/internal/disk"
)

// Rehearsals remembers the checksums of the latest rehearsals that passed. Losing them costs only time.
type Rehearsals struct{ Store }

type rehearsalsFile struct {
	Format int      `json:"format"`
	Passed []string `json:"passed"`
}

// rehearsalsFormat must also change when a rehearsal becomes stricter, so that older passes no longer count.
const rehearsalsFormat = 1

func (r Rehearsals) path() string { return filepath.Join(r.StateDir, "rehearsals.json") }

func (r Rehearsals) read() []string {
	var file rehearsalsFile
	data, err := os.ReadFile(r.path())
	if err != nil || json.Unmarshal(data, &file) != nil || file.Format != rehearsalsFormat {
		return nil
	}
	return file.Passed
}

// Has reports whether a rehearsal has passed.
func (r Rehearsals) Has(checksum string) bool { return slices.Contains(r.read(), checksum) }

// Add remembers a pass.
func (r Rehearsals) Add(checksum string) {
	const kept = 50
	passed := append(r.read(), checksum)
	data, err := json.Marshal(rehearsalsFile{rehearsalsFormat, passed[max(0, len(passed)-kept):]})
	if err == nil {
		err = disk.MakeDir(r.FS, r.StateDir)
	}
	if err == nil {
		err = disk.Replace(r.FS, r.path(), data, nil)
	}
	if err != nil {
		slog.Debug("the rehearsal's pass cannot be remembered", "error", err)
	}
}
