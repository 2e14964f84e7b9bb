package rulebook

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/manifest/lint"
)

var update = flag.Bool("update", false, "rewrite docs/rules.md")

const moduleRoot = "../.."

func TestEntriesAreComplete(t *testing.T) {
	wellFormed := regexp.MustCompile(`^[a-z][a-z0-9]*(-[a-z0-9]+)*$`)
	seen := map[lint.Rule]bool{}
	for _, entry := range All() {
		if !wellFormed.MatchString(string(entry.Name)) {
			t.Errorf("%q is not lower-case words joined by dashes", entry.Name)
		}
		if seen[entry.Name] {
			t.Errorf("%s is described twice", entry.Name)
		}
		seen[entry.Name] = true
		if !slices.Contains([]lint.Severity{lint.Error, lint.Warning, lint.Info}, entry.Severity) {
			t.Errorf("%s has the severity %q", entry.Name, entry.Severity)
		}
		if entry.Family == "" || entry.Summary == "" || entry.Explanation == "" {
			t.Errorf("%s lacks a title, a summary or an explanation", entry.Name)
		}
	}
}

func TestRulebookMatchesSource(t *testing.T) {
	declared := declaredRules(t)
	for rule, place := range declared {
		if _, err := Lookup(rule); err != nil {
			t.Errorf("%s declares %q, which no file in internal/rulebook/rules describes", place, rule)
		}
	}
	for _, entry := range All() {
		if _, ok := declared[entry.Name]; !ok {
			t.Errorf("%q is described, but no constant of type lint.Rule declares it", entry.Name)
		}
	}
}

// declaredRules finds the module's constants of type lint.Rule, tests aside.
func declaredRules(t *testing.T) map[lint.Rule]token.Position {
	t.Helper()
	declared := map[lint.Rule]token.Position{}
	positions := token.NewFileSet()
	err := filepath.WalkDir(moduleRoot, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && path != moduleRoot && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")) {
			return fs.SkipDir
		}
		if !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(positions, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || !isRuleType(spec.Type, file.Name.Name) {
				continue
			}
			for _, value := range spec.Values {
				if literal, ok := value.(*ast.BasicLit); ok {
					name, err := strconv.Unquote(literal.Value)
					if err != nil {
						return err
					}
					declared[lint.Rule(name)] = positions.Position(literal.Pos())
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return declared
}

func isRuleType(expr ast.Expr, inPackage string) bool {
	switch name := expr.(type) {
	case *ast.Ident:
		return inPackage == "lint" && name.Name == "Rule"
	case *ast.SelectorExpr:
		qualifier, ok := name.X.(*ast.Ident)
		return ok && qualifier.Name == "lint" && name.Sel.Name == "Rule"
	}
	return false
}

func TestReferenceIsCurrent(t *testing.T) {
	path := filepath.Join(moduleRoot, "docs", "rules.md")
	want := reference(All())
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if string(got) != want {
		t.Error("docs/rules.md is out of date: run go generate ./internal/rulebook")
	}
}

func TestCheckSkippable(t *testing.T) {
	for rule, want := range map[lint.Rule]string{
		"manifest-invalid": "cannot be skipped",
		"pod-duplicat":     `did you mean "pod-duplicate"?`,
		"everything":       "names them all",
	} {
		if err := CheckSkippable(rule); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("CheckSkippable(%q) = %v, want an error with %q", rule, err, want)
		}
	}
}

func TestSkip(t *testing.T) {
	findings := []lint.Finding{
		{Rule: "manifest-invalid", Severity: lint.Error, Message: "cannot be skipped"},
		{Rule: "flag-unknown", Severity: lint.Error, Message: "not asked for"},
		{Rule: "flag-removed", Severity: lint.Error, Message: "gone"},
	}
	want := []lint.Finding{findings[0], findings[1], {Rule: "flag-removed", Severity: lint.Info, Message: "gone (skipped by --skip-check)"}}
	if diff := cmp.Diff(want, Skip(findings, []lint.Rule{"manifest-invalid", "flag-removed"})); diff != "" {
		t.Error(diff)
	}
}
