package cli

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The README's commands for a node are run in the lab.
func TestReadmeOfflineCommands(t *testing.T) {
	t.Chdir("../../..")
	readme, err := os.ReadFile("README.md")
	if err != nil {
		t.Fatal(err)
	}
	shown := regexp.MustCompile(`(?m)^kubestep ([^#\n]*--offline[^#\n]*)`).FindAllStringSubmatch(string(readme), -1)
	if len(shown) == 0 {
		t.Fatal("the README shows no offline command")
	}
	for _, command := range shown {
		var output strings.Builder
		if code := Run(strings.Fields(command[1]), Streams{In: strings.NewReader(""), Out: &output, Err: &output}); code != 0 || output.Len() == 0 {
			t.Errorf("%s exits %d:\n%s", command[0], code, &output)
		}
	}
}
