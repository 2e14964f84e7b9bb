package lab

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"sync"
)

var (
	kubestep    = newProgram("./cmd/kubestep")
	loadProgram = newProgram("./e2e/cmd/load")
)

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

func newProgram(pkg string) program {
	return program{name: path.Base(pkg), compile: sync.OnceValues(func() ([]byte, error) { return compile(pkg) })}
}

func compile(pkg string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	binary := filepath.Join(dir, "binary")
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, pkg)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if cmd.Dir, err = repository(); err != nil {
		return nil, err
	}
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
	if _, err := os.Stat(target); err == nil {
		return
	}
	if err := os.WriteFile(target, p.build(t), 0o755); err != nil {
		t.Fatalf("installing %s: %v", p.name, err)
	}
}
