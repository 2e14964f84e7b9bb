//go:build e2e

package e2e_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// shownIn returns the commands for a node that a page shows.
func shownIn(t *testing.T, page string) (commands []string) {
	text, err := os.ReadFile(filepath.Join(lab.Repository(t), page))
	if err != nil {
		t.Fatal(err)
	}
	for _, block := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		for line := range strings.Lines(block[1]) {
			if command, _, _ := strings.Cut(line, "#"); strings.HasPrefix(command, "kubestep ") && !strings.Contains(command, "--offline") {
				commands = append(commands, strings.TrimSpace(command))
			}
		}
	}
	return commands
}

// followRunbook types each command at a terminal of 80 columns, and answers yes.
func followRunbook(t *testing.T, node *lab.Node) {
	runbook := shownIn(t, "docs/runbook.md")
	for _, command := range shownIn(t, "README.md") {
		if !slices.Contains(runbook, command) {
			t.Errorf("the README shows %q, which the runbook does not, so nothing runs it", command)
		}
	}
	path := filepath.Dir(lab.KubeProgram(t, "1.34.3", "kubeadm"))
	var screen strings.Builder
	for _, command := range runbook {
		shown := node.MustSh("echo y | PATH=" + path + ":$PATH TERM=xterm script -qec 'stty cols 80 rows 24; " + command + "' /dev/null")
		screen.WriteString("$ " + command + "\n" + shown + "\n")
	}
	t.Log(regexp.MustCompile("\r[^\r\n]*\x1b\\[K|\x1b\\[\\d+m|\r").ReplaceAllString(screen.String(), ""))
	for _, want := range []string{"Go ahead? [y/N]", "\x1b[32m+    image:", "\rkube-apiserver ", "Next steps:", "Nothing to do."} {
		if !strings.Contains(screen.String(), want) {
			t.Errorf("the terminal never showed %q", want)
		}
	}
	node.RequireKubernetes("1.34.3")
}

func TestDemo(t *testing.T) {
	lab.RequireHost(t)
	shown := lab.MustOnHost(t, lab.Repository(t), "make", "demo")
	before, after, _ := strings.Cut(shown, "$ kubestep upgrade")
	if !strings.Contains(before, "Server Version: v1.34.0") || !strings.Contains(after, "Server Version: v1.34.3") {
		t.Errorf("want the server to go from 1.34.0 to 1.34.3:\n%s", shown)
	}
}

// TestTutorial runs each command of the tutorial. It must print the lines that the page shows, apart from their numbers.
func TestTutorial(t *testing.T) {
	node := lab.Start(t, oneNode).Nodes[0]
	page, err := os.ReadFile(filepath.Join(lab.Repository(t), "docs/tutorial.md"))
	if err != nil {
		t.Fatal(err)
	}
	withoutNumbers := func(text string) string { return regexp.MustCompile(`[\d\s]+`).ReplaceAllString(text, " ") }
	for _, section := range strings.Split(string(page), "\ncp1# ")[1:] {
		section, _, _ = strings.Cut(section, "\n```")
		command, shown, _ := strings.Cut(section, "\n")
		printed := node.Sh("cd /root; exec 2>&1; " + command).Stdout
		t.Logf("cp1# %s\n%s", command, printed)
		for line := range strings.SplitSeq(shown, "\n") {
			if line != "..." && !strings.Contains(withoutNumbers(printed), strings.TrimSpace(withoutNumbers(line))) {
				t.Errorf("%s did not print %q", command, line)
			}
		}
	}
	node.RequireKubernetes("1.34.0")
}
