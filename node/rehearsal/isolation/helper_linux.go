package isolation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"

	"kubestep/node/systemd"
)

const (
	// scratchDir is where the helper mounts its tmpfs. Every node has this directory, and no pod's files are in it.
	scratchDir   = "/dev/shm"
	snapshotPath = scratchDir + "/snapshot.db"
)

// A Helper is the helper process, as the kubestep that started it sees it.
type Helper struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *json.Decoder
	errors tail
	// largeFiles stay readable after their container has gone.
	largeFiles []*os.File
}

// Start starts a helper that may use that many bytes of memory.
func Start(ctx context.Context, memory uint64) (*Helper, error) {
	h := &Helper{cmd: exec.CommandContext(ctx, "/proc/self/exe", strconv.FormatUint(memory, 10))}
	h.cmd.Args[0], h.cmd.Env, h.cmd.Dir, h.cmd.Stderr = HelperName, []string{}, "/", &h.errors
	h.cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC,
		Setsid:     true,
	}
	input, inputErr := h.cmd.StdinPipe()
	output, outputErr := h.cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return nil, err
	}
	if err := h.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting a process in new namespaces: %w", err)
	}
	h.input, h.output = input, json.NewDecoder(output)
	// The programs also lower their own priority, but that counts only within one cgroup.
	if err := systemd.Confine(ctx, HelperName, h.cmd.Process.Pid, memory); err != nil {
		slog.DebugContext(ctx, "the rehearsal has no cgroup of its own", "error", err)
	}
	if _, err := h.read(); err != nil { // its first message says that the tmpfs is there
		return nil, err
	}
	return h, nil
}

func (h *Helper) read() (result Result, err error) {
	if h.output.Decode(&result) != nil {
		h.Close()
		lastWords := h.errors.lines()
		return Result{}, fmt.Errorf("its helper process ended (%s) %s",
			h.cmd.ProcessState, strings.Join(lastWords[max(0, len(lastWords)-1):], ""))
	}
	return result, nil
}

// inside returns the path under which this process sees one of the helper's.
func (h *Helper) inside(path string) string {
	return fmt.Sprintf("/proc/%d/root%s", h.cmd.Process.Pid, path)
}

// SnapshotPath returns where the snapshot for Spec.WithData must be saved.
func (h *Helper) SnapshotPath() string { return h.inside(snapshotPath) }

// unusedInImages are directories with many files, none of which a control plane reads.
var unusedInImages = []string{"usr/share/doc", "usr/share/locale", "usr/share/man", "usr/share/zoneinfo"}

// CopyImage copies the image that a process runs in. The process may end as soon as the copy has begun.
func (h *Helper) CopyImage(pid int) (Image, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return Image{}, err
	}
	source, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root", pid))
	if err != nil {
		return Image{}, err
	}
	defer func() { _ = source.Close() }()
	mounts, mountsErr := process.MountInfo()
	env, envErr := process.Environ()
	workingDir, dirErr := process.Cwd()
	if err := errors.Join(mountsErr, envErr, dirErr); err != nil {
		return Image{}, err
	} else if len(mounts) == 0 || workingDir == "" {
		return Image{}, errors.New("the container has ended")
	}
	target, err := os.MkdirTemp(h.inside(scratchDir), "root-")
	if err != nil {
		return Image{}, err
	}

	image := Image{Root: filepath.Join(scratchDir, filepath.Base(target)), Env: env, WorkingDir: workingDir}
	err = copyTree(source.FS(), false, target, func(name string, info fs.FileInfo) (bool, error) {
		mounted := slices.ContainsFunc(mounts, func(m *procfs.MountInfo) bool { return m.MountPoint == "/"+name })
		if mounted || slices.Contains(unusedInImages, name) {
			return false, nil
		}
		if !info.Mode().IsRegular() || info.Size() <= largestCopy {
			return true, nil
		}
		// The programs take some 300 MB. They are passed as open files, and so share the page cache with the real pods.
		file, err := source.Open(name)
		if err != nil {
			return false, err
		}
		link := fmt.Sprint("/proc/self/fd/", firstExtraFile+len(image.LargeFiles))
		h.largeFiles = append(h.largeFiles, file)
		image.LargeFiles = append(image.LargeFiles, fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.Fd()))
		return false, os.Symlink(link, filepath.Join(target, name))
	})
	return image, err
}

// firstExtraFile is the descriptor of the first of exec.Cmd's ExtraFiles.
const firstExtraFile = 3

// Run has the helper run the programs, and waits for the result. It can be called once.
func (h *Helper) Run(spec Spec) (Result, error) {
	_ = json.NewEncoder(h.input).Encode(spec) // if the helper has ended, read says how
	return h.read()
}

// Close ends the helper, and returns once every program has gone.
func (h *Helper) Close() {
	_ = h.cmd.Process.Kill()
	_ = h.cmd.Wait()
	for _, file := range h.largeFiles {
		_ = file.Close()
	}
}
