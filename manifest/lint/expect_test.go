package lint_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const samples = "../../testdata/manifests/"

// edited returns a sample manifest with the first of each old text replaced by the new one after it.
func edited(t testing.TB, name string, oldNew ...string) manifest.File {
	t.Helper()
	data, err := os.ReadFile(samples + name)
	if err != nil {
		t.Fatal(err)
	}
	text := string(data)
	for i := 0; i < len(oldNew); i += 2 {
		if !strings.Contains(text, oldNew[i]) {
			t.Fatalf("%s has no %q", name, oldNew[i])
		}
		text = strings.Replace(text, oldNew[i], oldNew[i+1], 1)
	}
	return manifest.Parse(samples+name, []byte(text))
}

func version(t testing.TB, text string) manifest.Version {
	t.Helper()
	v, err := manifest.ParseVersion(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func check(file manifest.File, opts lint.Options) []lint.Finding {
	return lint.Check([]manifest.File{file}, opts)
}

// expect compares the findings with want, which has one line for each: its
// severity and rule, and after a colon part of its position, message or hint.
func expect(t *testing.T, findings []lint.Finding, want string) {
	t.Helper()
	var got, wanted []string
	for _, f := range findings {
		got = append(got, fmt.Sprintf("%s %s: %s:%d:%d %s; %s", f.Severity, f.Rule, f.File, f.Line, f.Column, f.Message, f.Hint))
		if f.Severity != lint.Info && f.Hint == "" {
			t.Errorf("%s has no hint", f.Rule)
		}
	}
	if want != "" {
		wanted = strings.Split(want, "\n")
	}
	matches := len(got) == len(wanted)
	for i := 0; matches && i < len(got); i++ {
		kind, part, _ := strings.Cut(wanted[i], ": ")
		matches = strings.HasPrefix(got[i], kind+": ") && strings.Contains(got[i], part)
	}
	if !matches {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), want)
	}
}
