package cli

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

// jsonPage describes the output structs. It reads their source, since reflection knows neither comments nor constants.
type jsonPage struct {
	strings.Builder
	t        *testing.T
	files    *token.FileSet
	envelope types.Type
	// objects are the structs that have a section, written or still to come.
	objects []*types.Named
}

func jsonReference(t *testing.T) string {
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedSyntax}, ".")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("loading this package: %v", err)
	}
	scope := loaded[0].Types.Scope()
	page := &jsonPage{t: t, files: loaded[0].Fset, envelope: scope.Lookup("envelope").Type()}
	page.WriteString("\n## Every command\n")
	page.table(page.envelope)

	output := scope.Lookup("output").Type().Underlying().(*types.Interface)
	for _, name := range scope.Names() {
		object, isType := scope.Lookup(name).(*types.TypeName)
		if !isType || object.Type() == page.envelope || !types.Implements(types.NewPointer(object.Type()), output) {
			continue
		}
		if rows := page.rows(object.Type()); rows != "" {
			fmt.Fprintf(page, "\n## Output of %s\n%s%s", strings.TrimSuffix(name, "Output"), jsonTableHead, rows)
		}
	}
	page.WriteString("\n## Objects\n")
	for i := 0; i < len(page.objects); i++ { // a table may add to the list
		fmt.Fprintf(page, "\n### %s\n", objectTitle(page.objects[i]))
		page.table(page.objects[i])
	}
	return page.String()
}

const jsonTableHead = "\n| Field | Type | Meaning |\n|---|---|---|\n"

func (p *jsonPage) table(object types.Type) { p.WriteString(jsonTableHead + p.rows(object)) }

func (p *jsonPage) rows(object types.Type) (rows string) {
	if pointer, ok := object.(*types.Pointer); ok {
		object = pointer.Elem()
	}
	fields := object.Underlying().(*types.Struct)
	for i := range fields.NumFields() {
		field := fields.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
		switch {
		case name == "-" || field.Type() == p.envelope:
		case field.Embedded() && name == "":
			rows += p.rows(field.Type())
		case field.Exported():
			kind := p.describe(field.Type())
			if strings.Contains(options, "omit") {
				kind += ", optional"
			}
			rows += tableRow("`"+cmp.Or(name, field.Name())+"`", kind, inJSONTerms(p.comment(field), fields))
		}
	}
	return rows
}

func (p *jsonPage) describe(t types.Type) string {
	named, _ := types.Unalias(t).(*types.Named)
	switch {
	case t.String() == "time.Time":
		return "time"
	case t.String() == "time.Duration":
		return "nanoseconds"
	case hasMethod(t, "MarshalJSON"):
		p.t.Fatalf("the reference cannot tell what %s looks like in JSON", t)
	case hasMethod(t, "MarshalText"):
		return "string"
	}
	switch shape := t.Underlying().(type) {
	case *types.Pointer:
		return p.describe(shape.Elem())
	case *types.Slice:
		return "list of " + p.describe(shape.Elem())
	case *types.Map:
		return "map to " + p.describe(shape.Elem())
	case *types.Basic:
		return describeBasic(shape, named)
	case *types.Struct:
		if named != nil {
			if !slices.Contains(p.objects, named) {
				p.objects = append(p.objects, named)
			}
			return fmt.Sprintf("[%s](#%s)", objectTitle(named), strings.ReplaceAll(objectTitle(named), " ", "-"))
		}
	}
	p.t.Fatalf("the reference cannot describe %s", t)
	return ""
}

func hasMethod(t types.Type, name string) bool {
	return types.NewMethodSet(types.NewPointer(t)).Lookup(nil, name) != nil
}

func describeBasic(basic *types.Basic, named *types.Named) string {
	switch {
	case basic.Info()&types.IsBoolean != 0:
		return "boolean"
	case basic.Info()&types.IsNumeric != 0:
		return "number"
	case named == nil || named.Obj().Name() == "Rule" || named.Obj().Name() == "Component": // these two are open sets
		return "string"
	}
	var values []string
	scope := named.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && c.Type() == named && constant.StringVal(c.Val()) != "" {
			values = append(values, "`"+constant.StringVal(c.Val())+"`")
		}
	}
	slices.Sort(values)
	return cmp.Or(strings.Join(values, " or "), "string")
}

func objectTitle(object *types.Named) string {
	name := strings.ToLower(strings.TrimSuffix(object.Obj().Name(), "Output"))
	if owner := object.Obj().Pkg().Name(); owner != "cli" {
		return owner + " " + name
	}
	return name
}

func (p *jsonPage) comment(field *types.Var) (text string) {
	position := p.files.Position(field.Pos())
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, position.Filename, nil, parser.ParseComments)
	if err != nil {
		p.t.Fatal(err)
	}
	for node := range ast.Preorder(file) {
		if f, ok := node.(*ast.Field); ok && files.Position(f.Pos()).Line == position.Line {
			text += f.Doc.Text() + f.Comment.Text()
		}
	}
	return strings.Join(strings.Fields(text), " ")
}

// inJSONTerms spells a struct's fields as JSON does, and drops the sentences about those that JSON lacks.
func inJSONTerms(comment string, fields *types.Struct) string {
	sentences := strings.SplitAfter(strings.ReplaceAll(comment, " nil ", " absent "), ". ")
	for i := range fields.NumFields() {
		if !fields.Field(i).Exported() {
			continue
		}
		goName := regexp.MustCompile(`\b` + fields.Field(i).Name() + `\b`)
		jsonName, _, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
		if jsonName == "-" {
			sentences = slices.DeleteFunc(sentences, goName.MatchString)
		} else if jsonName != "" {
			for s, sentence := range sentences {
				sentences[s] = goName.ReplaceAllString(sentence, "`"+jsonName+"`")
			}
		}
	}
	return strings.Join(sentences, "")
}
