package kubelet

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/node/systemd"
)

// A Program is one kubelet binary.
type Program struct {
	Path     string           `json:"path"`
	Version  manifest.Version `json:"version"`
	Checksum string           `json:"checksum"`
	Size     int64            `json:"size"`
}

// Checksum returns the SHA-256 sum and the size of a regular file.
func Checksum(path string) (sum string, size int64, err error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", 0, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	size, err = io.Copy(hash, file)
	return fmt.Sprintf("%x", hash.Sum(nil)), size, err
}

// Identify runs a kubelet to ask for its version.
func Identify(ctx context.Context, path string) (p Program, err error) {
	if p.Path, err = filepath.Abs(path); err != nil {
		return Program{}, err
	}
	if p.Checksum, p.Size, err = Checksum(p.Path); err != nil {
		return Program{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	// Every other program of Kubernetes answers --version in the same words, but has no --root-dir.
	output, err := exec.CommandContext(ctx, p.Path, "--root-dir=/", "--version").CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return Program{}, err
	}
	if p.Version, err = manifest.ParseVersion(strings.TrimPrefix(strings.TrimSpace(string(output)), "Kubernetes ")); err != nil {
		return Program{}, fmt.Errorf("%s is not a kubelet: asked for its version, it printed %.80q", p.Path, output)
	}
	return p, nil
}

// RunningPath returns a path under which a process's binary can be read, even after a package has replaced it.
func RunningPath(pid int) string { return fmt.Sprintf("/proc/%d/exe", pid) }

// NextStart returns the configuration with which systemd would now start the kubelet. It differs from the running kubelet's
// once a file of flags has been edited.
func NextStart(command systemd.Command) (Config, error) {
	l := launch{root: "/", dir: "/", env: command.Environment}
	for _, path := range command.EnvironmentFiles {
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Config{}, fmt.Errorf("reading the kubelet's flags: %w", err)
		}
		l.env = append(l.env, parseEnvironmentFile(string(text))...)
	}
	for _, word := range command.Argv[1:] {
		// systemd splits $NAME into words, and not ${NAME}.
		if expanded := os.Expand(word, l.getenv); strings.HasPrefix(word, "$") && !strings.HasPrefix(word, "${") {
			l.args = append(l.args, strings.Fields(expanded)...)
		} else {
			l.args = append(l.args, expanded)
		}
	}
	return configOf(l, true)
}

// Try has a kubelet read and validate this configuration. It returns the error with which that kubelet would exit, or "".
//
// The kubelet has no dry run. But it refuses --exit-on-lock-contention without a lock file, and does so after it has
// validated everything else and before it touches the node. Should a release not stop there, it finds no container runtime.
func (c Config) Try(ctx context.Context, p Program) (rejection string, err error) {
	const passed = "no lock file specified"
	dir, err := os.MkdirTemp("", "kubestep-kubelet-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, p.Path, c.launch.args...)
	cmd.Args = append(cmd.Args, "--exit-on-lock-contention", "--lock-file=", "--cert-dir="+dir, "--root-dir="+dir,
		"--kubeconfig=", "--bootstrap-kubeconfig=", "--container-runtime-endpoint=unix://"+dir+"/none.sock")
	cmd.Dir, cmd.Env = c.launch.dir, append([]string{"PATH=" + os.Getenv("PATH")}, c.launch.env...)
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited || ctx.Err() != nil {
		return "", fmt.Errorf("%s did not stop after it had read its configuration: %w", p.Path, errors.Join(err, ctx.Err()))
	}
	if strings.Contains(string(output), passed) {
		return "", nil
	}
	return lastError(string(output)), nil
}

// lastError leaves out the copy of the whole configuration with which the kubelet ends some errors.
func lastError(output string) string {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	text := lines[len(lines)-1]
	for _, marker := range []string{`"command failed" err="`, "panic: "} { // an unknown feature gate makes it panic
		if i := strings.LastIndex(output, marker); i >= 0 {
			text, _, _ = strings.Cut(output[i+len(marker):], "\n")
		}
	}
	text, _, _ = strings.Cut(text, ", path: &")
	return strings.ReplaceAll(strings.TrimSuffix(text, `"`), `\"`, `"`)
}
