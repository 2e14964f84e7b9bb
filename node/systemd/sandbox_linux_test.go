//go:build integration

package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kubestep/internal/labtest"
)

// The tests run against a real systemd, from the lab's root, in namespaces and a cgroup of their own.
// It is a user manager, which changes no kernel setting, listening where the system's would.

const (
	insideVariable = "SYSTEMD_TEST_SANDBOX"
	unitDir        = "/run/units"
)

var labRoot = filepath.Join(labtest.Home(), "root")

func TestMain(m *testing.M) {
	var err error
	_, noRoot := os.Stat(filepath.Join(labRoot, "lib/systemd/systemd"))
	switch {
	case os.Getenv(insideVariable) != "":
		err = enterRoot()
		if err == nil {
			err = startSystemd()
		}
		if err == nil {
			os.Exit(m.Run())
		}
	case os.Geteuid() != 0 || noRoot != nil:
		os.Exit(m.Run())
	default:
		err = runInSandbox()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func needSandbox(t *testing.T) {
	t.Helper()
	if os.Getenv(insideVariable) == "" {
		labtest.Unavailable(t, "a private systemd needs root, and `scripts/lab/lab build`")
	}
}

func runInSandbox() error {
	path, err := os.MkdirTemp(ownCgroup(), "kubestep-test-")
	if err != nil {
		return err
	}
	cgroup, err := os.Open(path)
	if err != nil {
		return errors.Join(err, removeCgroup(path))
	}
	defer cgroup.Close()
	// The files that `go test` names are out of the sandbox's reach.
	tests := exec.Command("/proc/self/exe", slices.Concat(os.Args[1:], []string{"-test.testlogfile=", "-test.gocoverdir=", "-test.coverprofile="})...)
	tests.Env = append(os.Environ(), insideVariable+"=1", "TMPDIR=/run", "PATH=/usr/bin")
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{
		// When the first process of a PID namespace ends, the kernel ends the rest.
		Cloneflags:   unix.CLONE_NEWPID | unix.CLONE_NEWNET,
		Unshareflags: unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP,
		UseCgroupFD:  true,
		CgroupFD:     int(cgroup.Fd()),
	}
	err = tests.Run()
	return errors.Join(err, removeCgroup(path))
}

// ownCgroup is this process's directory in the unified hierarchy.
func ownCgroup() string {
	hierarchy := "/sys/fs/cgroup/unified"
	if _, err := os.Stat(hierarchy); err != nil {
		hierarchy = "/sys/fs/cgroup"
	}
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	_, path, _ := strings.Cut("\n"+string(memberships), "\n0::")
	return filepath.Join(hierarchy, strings.TrimSpace(path))
}

func removeCgroup(path string) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if entry.IsDir() {
			err = errors.Join(err, removeCgroup(filepath.Join(path, entry.Name())))
		}
	}
	return errors.Join(err, os.Remove(path))
}

func enterRoot() error {
	for _, m := range []struct {
		source, target, kind string
		flags                uintptr
	}{
		{labRoot, "", "", unix.MS_BIND},
		{"", "", "", unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY},
		{"/dev", "dev", "", unix.MS_BIND},
		{"proc", "proc", "proc", unix.MS_RDONLY},
		{"tmpfs", "run", "tmpfs", 0},
		{"tmpfs", "sys", "tmpfs", 0},
		{"cgroup2", "sys/fs/cgroup", "cgroup2", 0},
	} {
		target := filepath.Join(labRoot, m.target)
		if err := errors.Join(os.MkdirAll(target, 0o755), unix.Mount(m.source, target, m.kind, m.flags, "")); err != nil {
			return fmt.Errorf("mounting %s: %w", target, err)
		}
	}
	return errors.Join(unix.Chroot(labRoot), os.Chdir("/"))
}

func startSystemd() error {
	err := errors.Join(os.MkdirAll("/run/systemd/system", 0o755), os.Mkdir(unitDir, 0o755))
	for _, target := range []string{"default.target", "basic.target"} {
		err = errors.Join(err, os.WriteFile(filepath.Join(unitDir, target), []byte("[Unit]\n"), 0o644))
	}
	manager := exec.Command("/lib/systemd/systemd", "--user", "--log-target=null")
	manager.Env = []string{"XDG_RUNTIME_DIR=/run", "HOME=/run", "SYSTEMD_UNIT_PATH=" + unitDir}
	err = errors.Join(err, manager.Start())
	if err != nil {
		return err
	}
	return eventually(func() error { return hasState("default.target", "active (active)") })
}

func hasState(unit, want string) error {
	state, err := UnitState(context.Background(), unit)
	if err == nil && (state.String() != want || state.Running() != strings.HasPrefix(want, "active")) {
		return fmt.Errorf("%s is %q, want %q", unit, state, want)
	}
	return err
}

func eventually(try func() error) error {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		if err := try(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
