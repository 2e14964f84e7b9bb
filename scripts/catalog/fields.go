//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"kubestep/manifest"
)

// sources reads the Go types of one release's configuration files from its modules.
type sources struct {
	version  string
	packages map[string]map[string]structType
}

type structType struct {
	fields  []*ast.Field
	pkg     string
	imports map[string]string // of the file that declares it
}

// Types from other modules, such as Duration and RawExtension, count as values
// whose inside is not checked.
var configModules = []string{"k8s.io/apiserver", "k8s.io/component-base", "k8s.io/kube-scheduler"}

func newSources(release manifest.Version) *sources {
	return &sources{fmt.Sprintf("v0.%d.%d", release.Minor, release.Patch), map[string]map[string]structType{}}
}

// fieldsIn lists a kind's fields as dotted paths, from the first package that has it.
func (s *sources) fieldsIn(packages []string, version, kind string) ([]string, error) {
	for _, pkg := range packages {
		fields, err := s.fields(pkg+"/"+version, kind, "")
		if err != nil || len(fields) > 0 {
			slices.Sort(fields)
			return fields, err
		}
	}
	return nil, nil
}

func (s *sources) fields(pkg, name, prefix string) ([]string, error) {
	types, err := s.load(pkg)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, field := range types[name].fields {
		key := ""
		if field.Tag != nil {
			key, _, _ = strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
		}
		if key == "" && len(field.Names) > 0 {
			key = field.Names[0].Name
		}
		inner := prefix
		if key != "" {
			paths, inner = append(paths, prefix+key), prefix+key+"."
		}
		typePkg, typeName := types[name].resolve(field.Type)
		if typeName == "TypeMeta" {
			paths = append(paths, inner+"apiVersion", inner+"kind")
		}
		nested, err := s.fields(typePkg, typeName, inner)
		if err != nil {
			return nil, err
		}
		paths = append(paths, nested...)
	}
	return paths, nil
}

// resolve names the type of a field, or of its elements.
func (t structType) resolve(expr ast.Expr) (pkg, name string) {
	switch expr := expr.(type) {
	case *ast.StarExpr:
		return t.resolve(expr.X)
	case *ast.ArrayType:
		return t.resolve(expr.Elt)
	case *ast.Ident:
		return t.pkg, expr.Name
	case *ast.SelectorExpr:
		return t.imports[fmt.Sprint(expr.X)], expr.Sel.Name
	}
	return "", ""
}

func (s *sources) load(pkg string) (map[string]structType, error) {
	i := slices.IndexFunc(configModules, func(module string) bool { return strings.HasPrefix(pkg, module+"/") })
	if types, loaded := s.packages[pkg]; loaded || i < 0 {
		return types, nil
	}
	root, err := moduleDir(configModules[i] + "@" + s.version)
	if err != nil {
		return nil, err
	}
	paths, err := filepath.Glob(filepath.Join(root, strings.TrimPrefix(pkg, configModules[i]), "types*.go"))
	if err != nil {
		return nil, err
	}
	types := map[string]structType{}
	for _, filename := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), filename, nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		collectStructs(types, pkg, file)
	}
	s.packages[pkg] = types
	return types, nil
}

func collectStructs(types map[string]structType, pkg string, file *ast.File) {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		name := path.Base(imported)
		if spec.Name != nil {
			name = spec.Name.Name
		}
		imports[name] = imported
	}
	for node := range ast.Preorder(file) {
		if spec, ok := node.(*ast.TypeSpec); ok {
			if declared, ok := spec.Type.(*ast.StructType); ok {
				types[spec.Name.Name] = structType{declared.Fields.List, pkg, imports}
			}
		}
	}
}

func moduleDir(module string) (string, error) {
	cmd := exec.Command("go", "mod", "download", "-json", module)
	cmd.Dir = os.TempDir() // outside this module, whose go.sum must stay as it is
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go mod download %s: %w\n%s", module, err, output)
	}
	var downloaded struct{ Dir string }
	err = json.Unmarshal(output, &downloaded)
	return downloaded.Dir, err
}
