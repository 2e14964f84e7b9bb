package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// A command begins a line of a code block, or a span of code in the text. A pipe or a comment ends it.
var documentedCommand = regexp.MustCompile("(?m)(?:^(?:\\w*# )?|`)kubestep ([a-z][^`\n|#>]*)")

func TestTheManualNamesOnlyRealCommandsAndFlags(t *testing.T) {
	t.Chdir(filepath.Join("..", "..", ".."))
	pages, _ := filepath.Glob("docs/*.md")
	isProse := regexp.MustCompile("(?s)(^|\n```\n).*?(\n```\\w*\n|$)")
	root := new(app).rootCommand()
	root.InitDefaultCompletionCmd()
	checked := 0
	for _, page := range append(pages, "README.md", "CHANGELOG.md") {
		data, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		// Indented, a sentence that begins with the program's name is not taken for a command.
		text := isProse.ReplaceAllStringFunc(string(data), func(prose string) string {
			return " " + strings.ReplaceAll(prose, "\nkubestep", "\n kubestep")
		})
		for _, match := range documentedCommand.FindAllStringSubmatch(text, -1) {
			checked++
			command, args, err := root.Find(strings.Fields(match[1]))
			if err != nil || !command.HasParent() {
				t.Errorf("%s: there is no command kubestep %s", page, match[1])
				continue
			}
			for _, arg := range args {
				name, _, _ := strings.Cut(arg, "=")
				if name, isFlag := strings.CutPrefix(name, "--"); isFlag && name != "help" && command.Flag(name) == nil {
					t.Errorf("%s: kubestep %s has no flag --%s", page, command.Name(), name)
				}
			}
		}
	}
	if checked < 100 {
		t.Errorf("only %d commands were found", checked)
	}
}
