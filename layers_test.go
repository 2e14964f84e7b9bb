// Package kubestep_test checks what holds for the module as a whole.
package kubestep_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers are the directories of the program, lowest first. A package belongs to the first that contains it, and
// imports only from that one and those before it. Tests may import anything.
var layers = []string{
	"manifest", "watch", "internal", "cluster", "node",
	"upgrade/model", "upgrade/editcheck", "upgrade/store", "upgrade/staticpod", "upgrade/engine", "upgrade/steps",
	"upgrade/planner", "upgrade",
	"cmd",
}

// tools are the directories that are not part of the program.
var tools = []string{"e2e", "scripts"}

func within(name, dir string) bool { return name == dir || strings.HasPrefix(name, dir+"/") }

// layerOf returns a package's index in layers, or -1.
func layerOf(dir string) int {
	return slices.IndexFunc(layers, func(layer string) bool { return within(dir, layer) })
}

// sourceFiles returns the Go files below a directory, for every platform, without the tests and the tools.
func sourceFiles(t *testing.T, dir string) (files []string) {
	t.Helper()
	err := fs.WalkDir(os.DirFS("."), dir, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || name == dir:
			return err
		case entry.IsDir() && (slices.Contains(tools, name) || entry.Name() == "testdata" || entry.Name()[0] == '.'):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go"):
			files = append(files, name)
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files in %s: %v", len(files), dir, err)
	}
	return files
}

func TestImportsRunOneWay(t *testing.T) {
	for _, name := range sourceFiles(t, ".") {
		from := layerOf(path.Dir(name))
		if from < 0 {
			t.Errorf("%s is in no layer; add its directory to the list", name)
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			t.Fatal(err)
		}
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), "kubestep/")
			switch to := layerOf(imported); {
			case !ours || to == from:
			case to < 0 || to > from:
				t.Errorf("%s imports %s, which is not in a lower layer", name, imported)
			case layers[from] == "upgrade/planner" && to >= slices.Index(layers, "upgrade/store"):
				t.Errorf("%s imports %s, but the planner has no effects, and may use no package of upgrade that has", name, imported)
			}
		}
	}
}

// What is special about a component belongs in upgrade/steps.
func TestTheEngineNamesNoComponent(t *testing.T) {
	component := regexp.MustCompile(`(?i)etcd|api[ -]?server|controller[ -]?manager|scheduler`)
	for _, name := range sourceFiles(t, "upgrade/engine") {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for i, line := range strings.Split(string(text), "\n") {
			if found := component.FindString(line); found != "" {
				t.Errorf("%s:%d names %s", name, i+1, found)
			}
		}
	}
}
