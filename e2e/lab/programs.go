package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
)

var (
	kubestep    = newProgram("kubestep", kubestepUnderTest)
	loadProgram = newProgram("load", func() ([]byte, error) { return compileFromTree("./e2e/cmd/load") })
	oldKubestep = newProgram(OldKubestep, func() ([]byte, error) { return compileFromCommit("68b4500") })
)

// OldKubestep is the name under which InstallOldKubestep puts the program on the nodes' PATH.
const OldKubestep = "kubestep-68b4500"

// InstallOldKubestep builds kubestep as it was at commit 68b4500, which the clone must hold, for every node.
func (c *Cluster) InstallOldKubestep() {
	c.t.Helper()
	oldKubestep.install(c.t)
}

// kubestepUnderTest returns the binary that LAB_KUBESTEP names, or else one built from the working tree.
func kubestepUnderTest() ([]byte, error) {
	if path := os.Getenv("LAB_KUBESTEP"); path != "" {
		return os.ReadFile(path)
	}
	return compileFromTree("./cmd/kubestep")
}

// WriteKubestep saves the kubestep under test as a file of the host.
func WriteKubestep(t T, path string) {
	t.Helper()
	kubestep.write(t, path)
}

var repository = sync.OnceValues(func() (string, error) {
	gomod, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(gomod))), err
})

// Repository is the root of the source tree.
func Repository(t T) string {
	t.Helper()
	dir, err := repository()
	if err != nil {
		t.Fatalf("finding go.mod: %v", err)
	}
	return dir
}

// A program is compiled once and kept in memory, because between two tests the share may be someone else's.
type program struct {
	name    string
	compile func() ([]byte, error)
}

func newProgram(name string, compile func() ([]byte, error)) program {
	return program{name: name, compile: sync.OnceValues(compile)}
}

func compileFromTree(pkg string) ([]byte, error) {
	source, err := repository()
	if err != nil {
		return nil, err
	}
	return compile(source, pkg)
}

func compileFromCommit(commit string) ([]byte, error) {
	root, err := repository()
	if err != nil {
		return nil, err
	}
	source, err := os.MkdirTemp("", "lab")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(source)
	cmd := exec.Command("bash", "-o", "pipefail", "-c", `git archive "$0" | tar -x -C "$1"`, commit, source)
	cmd.Dir = root
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("reading commit %s, which a shallow clone lacks: %w\n%s", commit, err, output)
	}
	return compile(source, "./cmd/kubestep")
}

func compile(source, pkg string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "binary")
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, pkg)
	cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, output)
	}
	return os.ReadFile(binary)
}

func (p program) build(t T) []byte {
	t.Helper()
	binary, err := p.compile()
	if err != nil {
		t.Fatalf("building %s: %v", p.name, err)
	}
	return binary
}

func (p program) install(t T) {
	t.Helper()
	target := filepath.Join(Share(), p.name)
	if _, err := os.Stat(target); err != nil {
		p.write(t, target)
	}
}

func (p program) write(t T, target string) {
	t.Helper()
	if err := os.WriteFile(target, p.build(t), 0o755); err != nil {
		t.Fatalf("installing %s: %v", p.name, err)
	}
}
