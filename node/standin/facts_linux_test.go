package standin

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func TestGather(t *testing.T) {
	config := filepath.Join(t.TempDir(), "encryption.yaml")
	edit := func() {
		if err := os.WriteFile(config, []byte("keys"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	// A shell that waits for input carries any command line.
	start := func(flags ...string) int {
		server := exec.Command("sh", append([]string{"-c", "echo; read line", "sh"}, flags...)...)
		server.Args[0] = "kube-apiserver"
		input, _ := server.StdinPipe()
		output, _ := server.StdoutPipe()
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _ = input.Close(), server.Wait() })
		if _, err := bufio.NewReader(output).ReadByte(); err != nil {
			t.Fatal(err)
		}
		return server.Process.Pid
	}
	edit()
	plain := start()
	encrypting := start("--encryption-provider-config", config)
	reloading := start("--encryption-provider-config="+config, "--encryption-provider-config-automatic-reload")

	if facts := Gather(encrypting); facts.APIServerMemory == 0 || facts.AvailableMemory < facts.APIServerMemory || facts.EncryptionEdited {
		t.Errorf("before the edit, got %+v", facts)
	}
	time.Sleep(1100 * time.Millisecond) // a process's start is known only to the second
	edit()
	for pid, want := range map[int]bool{plain: false, encrypting: true, reloading: false} {
		if facts := Gather(pid); facts.EncryptionEdited != want {
			t.Errorf("after the edit, got %+v, want %v", facts, want)
		}
	}
	if facts := Gather(0); facts.APIServerMemory != 0 {
		t.Errorf("with no process, got %+v", facts)
	}
}
