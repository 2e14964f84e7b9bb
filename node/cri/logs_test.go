package cri

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestLogTail(t *testing.T) {
	path := filepath.Join(t.TempDir(), "0.log")
	log := "t stderr F dropped\nt stderr P one \nt stderr F line\nt stderr F \njunk\nt stdout F last\nt stderr F still being writ"
	if err := os.WriteFile(path, []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, want := LogTail(path, 2), []string{"one line", "last"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := LogTail(path+".missing", 2); got != nil {
		t.Errorf("got %q from no file", got)
	}
}

func TestLogTailReadsDockersFormat(t *testing.T) {
	path := filepath.Join(t.TempDir(), "0.log")
	log := `{"log":"Error: unknown flag: ","stream":"stderr","time":"t"}
{"log":"--a \"b\"\n","stream":"stderr","time":"t"}
{"log":"short\n","stream":"stdout","time":"t"}
{"log":"still being wr`
	if err := os.WriteFile(path, []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, want := LogTail(path, 9), []string{`Error: unknown flag: --a "b"`, "short"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
