package lint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"kubestep/manifest/argv"
	"kubestep/manifest/catalog"
)

const ruleFlagSpelling Rule = "flag-spelling"

var (
	plainName = regexp.MustCompile(`^[\w./-]+$`)
	// shortVerbosity is the only short flag that a Kubernetes server can run with.
	shortVerbosity = regexp.MustCompile(`^-v(?:=?(\d+))?$`)
	flagWithSpace  = regexp.MustCompile(`(?s)^(-+[\w.-]+)(?:\s*[=:]\s+|\s+=?)(.*)`)
	anotherFlag    = regexp.MustCompile(`\s(?:- +)?--[a-z][\w-]*(=|\s|$)`)
	unexpanded     = regexp.MustCompile(`\$\(\w+\)|\$\{\w+\}|\$[A-Z_]{2,}`)
)

const quotes = "\"'\u2018\u2019\u201c\u201d"

func isInvisible(r rune) bool { return r != ' ' && !unicode.IsPrint(r) }

func isDashLookalike(r rune) bool { return r != '-' && (unicode.Is(unicode.Pd, r) || r == '\u2212') }

// correctSpelling adds a finding if a typing mistake keeps an argument from being read as a flag. It returns the
// corrected argument, so that the other rules can still check it.
func (c *checker) correctSpelling(word argv.Word) string {
	if match := shortVerbosity.FindStringSubmatch(word.Text); match != nil && c.component.IsKubernetes() {
		return strings.TrimSuffix("--v="+match[1], "=")
	}
	name, _, _ := strings.Cut(word.Text, "=")
	rest := word.Text[len(name):]
	var problem, culprit string
	note := func(text, at string) {
		if problem == "" {
			problem, culprit = text, at
		}
	}
	name = strings.Map(func(r rune) rune {
		switch {
		case isDashLookalike(r):
			note(fmt.Sprintf("%q (%U) is not a hyphen", r, r), string(r))
			return '-'
		case isInvisible(r):
			note(fmt.Sprintf("it has the invisible character %U", r), string(r))
			if unicode.IsSpace(r) {
				return ' '
			}
			return -1
		}
		return r
	}, name)
	if trimmed := strings.TrimLeft(strings.TrimPrefix(name, "- "), " "+quotes); trimmed != name {
		note(fmt.Sprintf("it starts with %q", strings.TrimSuffix(name, trimmed)), "")
		name, rest = trimmed, strings.TrimRight(rest, quotes)
	}
	if !strings.HasPrefix(name, "-") || strings.Trim(name, "-") == "" || word.Opaque {
		return word.Text
	}
	text := name + rest
	if match := flagWithSpace.FindStringSubmatch(text); match != nil && strings.Contains(name, " ") {
		note("a space, not \"=\", follows its name in the same item", "")
		text = strings.TrimSuffix(match[1]+"="+strings.TrimSpace(match[2]), "=")
	}
	// etcd's parser takes one hyphen as well as two.
	if dashes := len(text) - len(strings.TrimLeft(text, "-")); dashes > 2 || dashes == 1 && c.component.IsKubernetes() {
		note("a flag starts with exactly two hyphens", "")
	}
	if problem == "" {
		return word.Text
	}
	text = "--" + strings.TrimLeft(text, "-")
	c.report(ruleFlagSpelling, Error, c.within(word, culprit),
		"%s cannot read this as a flag: %s", c.component, problem).
		hint("retype it as %s", text)
	return text
}

// checkProgramSpelling reports whether the program's name is a damaged form of the component's.
func (c *checker) checkProgramSpelling(program string) bool {
	name, _, hasMore := strings.Cut(program, " ")
	runsOn := hasMore && strings.HasSuffix(name, string(c.component))
	if !runsOn && !strings.ContainsFunc(program, func(r rune) bool { return isInvisible(r) || isDashLookalike(r) }) {
		return false
	}
	c.report(ruleFlagSpelling, Error, c.container().field("command").item(0).at,
		"the runtime will look for a program named %+q", program).
		hint("make %s an item of its own, and line up each flag's \"- \" under its", c.component)
	return true
}

// checkValueSpelling reports values with stray quotes, spaces or other text. It must run last: if another rule has
// rejected the value, the stray text is the reason, and becomes that finding's hint.
func (c *checker) checkValueSpelling() {
	for _, f := range c.arguments.flags {
		problem, remedy, offset := valueMistake(f)
		if problem == "" || f.opaque() {
			continue
		}
		at := c.atInValue(f, offset)
		i := slices.IndexFunc(c.results, func(r *result) bool {
			return r.Severity == Error && r.File == c.file.Name() && r.Line == at.Line && r.repair == nil &&
				r.Rule != ruleFlagSpelling
		})
		if i >= 0 {
			c.results[i].hint("the value %s; %s", problem, remedy)
			continue
		}
		fails := c.readsFile(f.name) || f.name == "etcd-servers" && strings.ContainsAny(f.value[:1], quotes)
		c.report(ruleFlagSpelling, errorIf(fails), at, "the value of --%s %s", f.name, problem).hint("%s", remedy)
	}
}

func valueMistake(f flag) (problem, remedy string, offset int) {
	value := f.value
	if i := strings.IndexFunc(value, isInvisible); i >= 0 && !strings.HasPrefix(value, "{") {
		return fmt.Sprintf("has the invisible character %U", []rune(value[i:])[0]), "retype it", i
	}
	if span := anotherFlag.FindStringIndex(value); span != nil {
		return "runs on into another flag",
			"give each flag an item of its own, with its \"- \" in line with the others", 0
	}
	if span := unexpanded.FindStringIndex(value); span != nil && !f.valueWord.InScript && !f.valueWord.Expanded {
		return "keeps " + value[span[0]:span[1]] + " as it is",
			"only $(NAME) is expanded, and only if env defines NAME", span[0]
	}
	readAsCSV := f.Type == catalog.List && strings.HasPrefix(value, `"`)
	if strings.TrimLeft(value, quotes) != value && !readAsCSV {
		return "includes its quotes", "no shell removes them: leave them out, or put them around the whole item", 0
	}
	if strings.TrimSpace(value) != value && f.Type != catalog.Pairs && f.Type != catalog.IP {
		return "starts or ends with a space", "delete the space", 0
	}
	return "", "", 0
}
