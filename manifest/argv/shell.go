package argv

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// variableSetters can change a variable without an assignment that the script shows.
var variableSetters = []string{".", "source", "eval", "read", "unset"}

// resolveShell finds the server that `sh -c SCRIPT` starts; args follow the shell's name.
func resolveShell(args []Word, env environment) Command {
	flag := slices.IndexFunc(args, func(w Word) bool {
		return strings.HasPrefix(w.Text, "-") && !strings.HasPrefix(w.Text, "--") && strings.Contains(w.Text, "c")
	})
	if flag < 0 || flag+1 == len(args) {
		return Command{Opaque: "the shell runs a script that is not in the manifest"}
	}
	s := script{item: args[flag+1], parameters: args[min(flag+3, len(args)):], known: env.known()}
	file, err := syntax.NewParser().Parse(strings.NewReader(s.item.Text), "")
	if err != nil {
		return Command{Opaque: "the shell script does not parse: " + err.Error()}
	}
	var calls []*syntax.CallExpr
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.Assign:
			if n.Name != nil {
				delete(s.known, n.Name.Value)
			}
		case *syntax.WordIter:
			delete(s.known, n.Name.Value)
		case *syntax.CallExpr:
			if len(n.Args) > 0 && slices.Contains(variableSetters, n.Args[0].Lit()) {
				clear(s.known)
			}
			calls = append(calls, n)
		}
		return true
	})

	var found []Command
	for _, call := range calls {
		words := unwrap(s.words(call))
		if len(words) > 0 && (len(calls) == 1 || slices.Contains(servers, path.Base(words[0].Text))) {
			found = append(found, Command{Program: words[0].Text, Args: words[1:]})
		}
	}
	if len(found) != 1 {
		return Command{Opaque: "the shell script does not start exactly one known program"}
	}
	return found[0]
}

type script struct {
	item       Word
	parameters []Word            // "$@"
	known      map[string]string // variables that the script cannot have changed
}

func (s script) words(call *syntax.CallExpr) []Word {
	var pairs []string
	for name, value := range s.known {
		pairs = append(pairs, name+"="+value)
	}
	config := &expand.Config{Env: expand.ListEnviron(pairs...)}

	var words []Word
	for _, arg := range call.Args {
		start, end := int(arg.Pos().Offset()), int(arg.End().Offset())
		word := Word{Field: s.item.Field, Index: s.item.Index, InScript: true, Offset: start, Expanded: s.item.Expanded}
		word.Text = s.item.Text[min(start, len(s.item.Text)):min(max(start, end), len(s.item.Text))]
		if word.Text == `"$@"` || word.Text == "$@" {
			words = append(words, s.parameters...)
			continue
		}
		word.Opaque = !s.isKnown(arg)
		var fields []string
		if !word.Opaque {
			var err error
			fields, err = expand.Fields(config, arg)
			word.Opaque = err != nil
		}
		if word.Opaque {
			word.Text = strings.Trim(word.Text, `"`)
			words = append(words, word)
			continue
		}
		word.Expanded = word.Expanded || strings.Contains(word.Text, "$")
		for _, field := range fields {
			word.Text = field
			words = append(words, word)
		}
	}
	return words
}

// isKnown reports whether a word's value follows from the manifest alone.
func (s script) isKnown(word *syntax.Word) bool {
	known := true
	syntax.Walk(word, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.ParamExp:
			if n.Param == nil {
				known = false
			} else if _, ok := s.known[n.Param.Value]; !ok {
				known = false
			}
		case *syntax.Lit:
			// Only some shells expand braces.
			known = known && !strings.Contains(n.Value, "{")
		case *syntax.CmdSubst, *syntax.ProcSubst, *syntax.ArithmExp:
			known = false
		}
		return known
	})
	return known
}
