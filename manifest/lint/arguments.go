package lint

import (
	"encoding/csv"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/catalog"
	"kubestep/manifest/internal/source"
)

const (
	ruleArgumentStray  Rule = "argument-stray"
	ruleArgumentOpaque Rule = "argument-opaque"
	ruleFlagDuplicate  Rule = "flag-duplicate"
)

// arguments are a component's flags, as its own parser would see them.
type arguments struct {
	flags []flag
	// incomplete is set when an argument known only at run time may hold more flags.
	incomplete bool
}

// A flag is one occurrence of a flag on the command line.
type flag struct {
	name, value string
	// word holds the name. valueWord is the same word, or the next one.
	word, valueWord argv.Word
	// bare is set when no value is written, so that the flag reads "true".
	bare bool
	// Flag is the zero value when the target has no such flag.
	catalog.Flag
}

func (f flag) opaque() bool { return f.valueWord.Opaque }

// parseArguments fills in c.arguments, and returns false if the manifest does not show the flags.
func (c *checker) parseArguments() bool {
	command := argv.Resolve(c.file.Container())
	if program := command.Name(); command.Opaque == "" && program != "" && program != string(c.component) {
		command.Opaque = "the container runs " + program + ", not " + string(c.component)
		if c.checkProgramSpelling(command.Program) {
			return false
		}
	}
	if !c.checkArgumentLimits(command.Args) {
		return false
	}
	if command.Opaque != "" {
		c.report(ruleArgumentOpaque, Info, c.container().field("command").at,
			"the flags were not checked: %s", command.Opaque).
			hint("list the program and its flags under command")
		return false
	}
	for words, ended := command.Args, false; len(words) > 0; {
		word := words[0]
		words = words[1:]
		text := c.correctSpelling(word)
		switch {
		case word.Opaque && (!strings.HasPrefix(text, "-") || !strings.Contains(text, "=")):
			c.arguments.incomplete = true
			c.reportOpaque(word)
		case text == "--" && !ended:
			ended = true
		case text == "" && c.component.IsKubernetes(): // these programs ignore empty arguments
		case ended || len(text) < 2 || text[0] != '-':
			c.reportStrayArgument(word)
		default:
			words = c.parseFlag(text, word, words)
		}
	}
	return true
}

// parseFlag records a flag, and returns the remaining words.
func (c *checker) parseFlag(text string, word argv.Word, rest []argv.Word) []argv.Word {
	name, value, hasValue := strings.Cut(strings.TrimLeft(text, "-"), "=")
	if c.component.IsKubernetes() {
		name = strings.ReplaceAll(name, "_", "-")
	}
	f := flag{name: name, value: value, word: word, valueWord: word}
	f.Flag, _ = c.target.Flag(name)
	nextIsValue := len(rest) > 0 && !rest[0].IsFlag()
	switch {
	case hasValue:
	case f.Type == catalog.Bool, f.Type == catalog.Switch, f.Type == "" && !nextIsValue:
		f.value, f.bare = "true", true
	case len(rest) == 0 || strings.HasPrefix(rest[0].Text, "--"):
		// A string flag takes the next flag as its value, and the program starts. Any other type fails to parse.
		isText := f.Type == catalog.String || f.Type == catalog.List || f.Type == catalog.Repeated
		fails := len(rest) == 0 || !isText || c.readsFile(name)
		c.report(ruleFlagValue, errorIf(fails), c.at(f),
			"--%s has no value, and takes whatever follows it for one", name).
			hint("write --%s=VALUE", name)
		return rest
	default:
		f.value, f.valueWord, rest = rest[0].Text, rest[0], rest[1:]
	}
	if f.opaque() {
		c.reportOpaque(f.valueWord)
	}
	c.arguments.flags = append(c.arguments.flags, f)
	return rest
}

func (c *checker) reportOpaque(word argv.Word) {
	c.report(ruleArgumentOpaque, Info, c.within(word, "$"),
		"%s is known only at run time, so it was not checked", word.Text)
}

func (c *checker) reportStrayArgument(word argv.Word) {
	r := c.report(ruleArgumentStray, Error, c.within(word, ""),
		"%s takes only flags, and %+q is not one", c.component, word.Text).
		hint("join it to its flag with \"=\", or delete it")
	name, _, _ := strings.Cut(word.Text, "=")
	flags := c.arguments.flags
	if len(flags) > 0 && flags[len(flags)-1].bare && (word.Text == "true" || word.Text == "false") {
		r.hint("write --%s=%s as one item", flags[len(flags)-1].name, word.Text)
	} else if c.target.Has(catalog.Flags, name) {
		r.hint("did you mean --%s?", word.Text)
	} else if manifest.Component(word.Text) == c.component {
		r.hint("the program is already named; delete this item")
	}
}

func (c *checker) checkDuplicateFlags() {
	last := map[string]flag{}
	for _, f := range c.arguments.flags {
		earlier, seen := last[f.name]
		last[f.name] = f
		switch {
		case !seen || f.Type == "":
		case f.name == "service-account-issuer" && f.value == earlier.value:
			c.report(ruleFlagDuplicate, errorIf(c.target.covered), c.at(f),
				"the issuer %s is already on line %d", f.value, c.at(earlier).Line).
				hint("delete one")
		case f.Type.Repeats():
		case f.value == earlier.value:
			c.report(ruleFlagDuplicate, Info, c.at(f), "--%s repeats line %d", f.name, c.at(earlier).Line).
				hint("delete one")
		default:
			c.report(ruleFlagDuplicate, Warning, c.at(f),
				"--%s overrides the value %q on line %d", f.name, earlier.value, c.at(earlier).Line).
				hint("keep the one you mean: only the last counts")
		}
	}
}

func (c *checker) at(f flag) source.Position { return c.within(f.word, f.word.Text) }

// atFlag returns the position of a flag's last use, or the zero Position.
func (c *checker) atFlag(name string) source.Position {
	if f, given := c.arguments.last(name); given {
		return c.at(f)
	}
	return source.Position{}
}

func (c *checker) atValue(f flag) source.Position { return c.atInValue(f, 0) }

// atInValue returns the position of a byte offset in a flag's value.
func (c *checker) atInValue(f flag, offset int) source.Position {
	word := f.valueWord
	if !word.InScript && !word.Expanded && !f.bare {
		word.Offset = max(0, len(word.Text)-len(f.value)) + offset
		return c.within(word, "")
	}
	return c.within(word, f.value[offset:])
}

// effective returns the uses of a flag that count: all if it repeats, and otherwise the last.
func (a arguments) effective(name string) []flag {
	var uses []flag
	for _, f := range a.flags {
		if f.name != name {
			continue
		}
		if !f.Type.Repeats() {
			uses = nil
		}
		uses = append(uses, f)
	}
	return uses
}

// last returns the last use of a flag, if that has a value.
func (a arguments) last(name string) (flag, bool) {
	for _, f := range slices.Backward(a.flags) {
		if f.name == name {
			return f, f.value != ""
		}
	}
	return flag{}, false
}

func (a arguments) has(name string) bool {
	_, ok := a.last(name)
	return ok
}

// An entry is one of the comma-separated parts of a flag's value.
type entry struct {
	flag          flag
	text          string
	index, offset int
}

func (c *checker) atEntry(e entry) source.Position { return c.atInValue(e.flag, e.offset) }

// entries returns the parts of every use of a flag whose value is known.
func (a arguments) entries(name string) []entry {
	var entries []entry
	for _, f := range a.effective(name) {
		if f.opaque() || f.value == "" {
			continue
		}
		parts := strings.Split(f.value, ",")
		if f.Type == catalog.List {
			parts, _ = csv.NewReader(strings.NewReader(f.value)).Read() // checkValues reports what does not parse
		}
		offset := 0
		for i, part := range parts {
			entries = append(entries, entry{f, part, i, min(offset, len(f.value))})
			offset += len(part) + len(",")
		}
	}
	return entries
}

func (a arguments) lists(name, text string) bool {
	return slices.ContainsFunc(a.entries(name), func(e entry) bool { return e.text == text })
}
