package shell

import (
	"os/exec"
	"strings"
	"testing"
)

func TestTheShellReadsBackEveryWord(t *testing.T) {
	words := []string{"plain", "", "two words", "it's", `"$HOME" $(id) ` + "`id`", "a\nb", "*", "~", "#", `\`, "--x=y"}
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+Join(words...)).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(out) != want {
		t.Errorf("got %q, %v; want %q", out, err, want)
	}
}
