package steps

import (
	"bytes"
	"cmp"
	"log/slog"
	"path/filepath"
	"slices"

	"kubestep/internal/disk"
	"kubestep/upgrade/model"
	"kubestep/upgrade/staticpod"
	"kubestep/upgrade/store"
)

// forward returns the replacement that carries the step out, its other files included.
func (s *podStep) forward() staticpod.Replacement {
	r := staticpod.Forward(s.state)
	r.BeforeStart = s.writeFiles
	return r
}

// backward returns the replacement that undoes the step, its other files included.
func (s *podStep) backward() staticpod.Replacement {
	r := staticpod.Backward(s.state)
	r.BeforeStart = s.putFilesBack
	// A pod that has started meanwhile has read files that are about to be replaced.
	r.KeepsPod = r.KeepsPod && !slices.ContainsFunc(s.state.Files, func(c model.FileChange) bool { return c.InPlace })
	return r
}

// writtenFiles returns the paths of the files that the step itself changes.
func (s *podStep) writtenFiles() (paths []string) {
	for _, change := range s.state.Files {
		if !change.InPlace {
			paths = append(paths, change.Path)
		}
	}
	return paths
}

// checkFiles fails if someone else has changed a file that the step is to write.
func (s *podStep) checkFiles() error {
	for _, change := range s.state.Files {
		if !change.InPlace && !change.Expects(s.Outside.ReadFile(change.Path).Data) {
			return &model.EditedError{File: change.Path}
		}
	}
	return nil
}

func (s *podStep) writeFiles() error {
	if err := s.checkFiles(); err != nil {
		return err
	}
	for i, change := range s.state.Files {
		if !change.InPlace {
			if err := s.replaceFile(&s.state.Files[i], change.After); err != nil {
				return err
			}
		}
	}
	return nil
}

// putFilesBack leaves a file that the step has added, since it harms nothing and may hold a key. It also leaves one
// that the step was to write, if someone else has changed it meanwhile.
func (s *podStep) putFilesBack() error {
	for i, change := range s.state.Files {
		written := s.state.Wrote && change.Expects(s.Outside.ReadFile(change.Path).Data)
		if change.Before != nil && (change.InPlace || written) {
			if err := s.replaceFile(&s.state.Files[i], change.Before); err != nil {
				return err
			}
		}
	}
	return nil
}

// afterUndo gives the operator's files their place again if the pod fails without them too. They were not the cause.
func (s *podStep) afterUndo(err error) error {
	if !model.Is[*model.Failure](err) {
		return err
	}
	for i, change := range s.state.Files {
		if change.InPlace && change.KeptAs != "" && s.replaceFile(&s.state.Files[i], change.After) == nil {
			s.Progress.Noticef("the pod fails with its last known good files too, so your %s is in place again",
				change.Path)
			s.state.Files[i].KeptAs = ""
		}
	}
	return err
}

// replaceFile gives a file a content. What it replaces is first kept beside it if that is the operator's own work,
// and for good if it may hold a key.
func (s *podStep) replaceFile(change *model.FileChange, data []byte) error {
	fs, old := s.Pods.Dir.FS, s.Outside.ReadFile(change.Path).Data
	if old != nil && bytes.Equal(old, data) {
		// whoever renamed it may have died before syncing
		return writeError(change.Path, fs.Sync(filepath.Dir(change.Path)))
	}
	ownWork := old != nil && !bytes.Equal(old, change.Before) && (change.InPlace || !bytes.Equal(old, change.After))
	if ownWork {
		if err := s.keepBeside(change, old); err != nil {
			return writeError(change.KeptAs, err)
		}
	}
	if err := s.Pods.Recorder.Store.KeepIfKey(change.Path, old); err != nil && !ownWork {
		return writeError("a copy of "+change.Path, err)
	}
	slog.Debug("writing a file", "path", change.Path)
	if err := disk.MakeDir(fs, filepath.Dir(change.Path)); err != nil {
		return writeError(change.Path, err)
	}
	var edited error
	err := disk.Replace(fs, change.Path, data, func() error {
		if !bytes.Equal(s.Outside.ReadFile(change.Path).Data, old) {
			edited = &model.EditedError{File: change.Path}
		}
		return edited
	})
	return cmp.Or(edited, writeError(change.Path, err))
}

func (s *podStep) keepBeside(change *model.FileChange, data []byte) error {
	path := store.BesidePath(s.Record, change.Path)
	if disk.Exists(path) && !bytes.Equal(s.Outside.ReadFile(path).Data, data) {
		path += "-" + model.Checksum(data)[:8]
	}
	change.KeptAs = path
	if err := disk.Replace(s.Pods.Dir.FS, path, data, nil); err != nil {
		return err
	}
	_ = s.Pods.Recorder.Save() // the next phase saves it too
	s.Progress.Noticef("your version of %s is kept as %s", change.Path, path)
	return nil
}

func writeError(path string, err error) error {
	if err == nil {
		return nil
	}
	return &model.WriteError{File: path, Err: err}
}
