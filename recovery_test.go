package kubestep_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Operators search the page for the exact text of a message.
func TestRecoveryQuotesRealMessages(t *testing.T) {
	var source strings.Builder
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		data, err := os.ReadFile(path)
		source.Write(data)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("docs/recovery.md")
	if err != nil {
		t.Fatal(err)
	}
	messages := regexp.MustCompile(`" ?\+\s*"|(?m)^\s*//.*`).ReplaceAllString(source.String(), "")
	rows := regexp.MustCompile("(?m)^\\| `[^|]*").FindAllString(string(page), -1)
	if len(rows) < 30 {
		t.Fatalf("only %d rows quote a message", len(rows))
	}
	for _, row := range rows {
		for _, quote := range regexp.MustCompile("`([^`]+)`").FindAllStringSubmatch(row, -1) {
			if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(quote[1]), `\.\.\.`, `%\S+`)).MatchString(messages) {
				t.Errorf("no message has %q", quote[1])
			}
		}
	}
}
