package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

const knownGoodFormat = 1

// knownGoodPaths returns where a pod's last known good manifest is kept, and where its files are.
func (s Store) knownGoodPaths(name string) (manifestPath, filesPath string) {
	dir := filepath.Join(s.StateDir, "known-good")
	return filepath.Join(dir, name), filepath.Join(dir, ".files-"+name+".json")
}

// KnownGood returns the last state in which each pod was seen to work, by the name of its manifest. Where an earlier
// release has kept none, a manifest from the records stands in for it.
func (s Store) KnownGood(records []*model.Record) map[string]model.KnownGood {
	all := map[string]model.KnownGood{}
	for _, r := range records {
		for _, step := range r.Steps {
			switch {
			case step.Result == model.Done && step.StartsPod() && r.Outcome == model.OutcomeDone:
				all[step.File] = model.KnownGood{Manifest: model.Parse(r.AfterPath(step), step.After.Data)}
			case step.WasUp && !step.Repairs && step.Before.Pod != nil && step.Begun():
				all[step.File] = model.KnownGood{Manifest: model.Parse(r.BeforePath(step), step.Before.Data)}
			}
		}
	}
	files, _ := manifest.ReadDir(filepath.Join(s.StateDir, "known-good")) // there may be none yet
	for _, file := range files {
		good, _ := s.readKnownGood(file.Name()) // without its files, the manifest is still of use
		good.Manifest = file
		all[file.Name()] = good
	}
	return all
}

func (s Store) readKnownGood(name string) (good model.KnownGood, err error) {
	_, path := s.knownGoodPaths(name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return good, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &good)
	}
	if err == nil && good.Format > knownGoodFormat {
		err = fmt.Errorf("it has format %d, from a newer kubestep", good.Format)
	}
	if err != nil {
		return model.KnownGood{}, fmt.Errorf("%s: %w", path, err)
	}
	return good, nil
}

// KeepKnownGood replaces a pod's last known good state.
func (s Store) KeepKnownGood(good model.KnownGood) error {
	old, err := s.readKnownGood(good.Manifest.Name())
	if err != nil {
		return err // it may hold the only copy of a key
	}
	for path, data := range old.Files {
		if !bytes.Equal(data, good.Files[path]) {
			if err := s.KeepIfKey(path, data); err != nil {
				return err
			}
		}
	}
	good.Format = knownGoodFormat
	files, err := json.Marshal(good)
	manifestPath, filesPath := s.knownGoodPaths(good.Manifest.Name())
	if err := cmp.Or(err, disk.MakeDir(s.FS, filepath.Dir(filesPath))); err != nil {
		return err
	}
	return errors.Join(s.replaceIfChanged(filesPath, files), s.replaceIfChanged(manifestPath, good.Manifest.Data))
}

func (s Store) replaceIfChanged(path string, data []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		return nil
	}
	return disk.Replace(s.FS, path, data, nil)
}

var holdsKey = regexp.MustCompile(`PRIVATE KEY-----|key-data|EncryptionConfig|\bsecret["']?\s*:`)

// KeepIfKey keeps, for good, a content that is about to be replaced and may hold the only copy of a key.
// Snapshots may need an encryption key long after the cluster has stopped using it.
func (s Store) KeepIfKey(path string, data []byte) error {
	if !holdsKey.Match(bytes.ReplaceAll(data, []byte{0}, nil)) { // which also finds the words in UTF-16
		return nil
	}
	dir := filepath.Join(s.StateDir, "replaced-keys")
	if err := disk.MakeDir(s.FS, dir); err != nil {
		return err
	}
	return disk.Replace(s.FS, filepath.Join(dir, model.Checksum(data)[:12]+"-"+filepath.Base(path)), data, nil)
}
