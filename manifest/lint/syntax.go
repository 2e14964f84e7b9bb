package lint

import (
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"kubestep/manifest"
	"kubestep/manifest/internal/source"
)

const (
	ruleManifestInvalid Rule = "manifest-invalid"
	ruleDocumentExtra   Rule = "document-extra"
)

// checkSyntax reports problems in decoding the file, and returns true if there is a pod for the other rules to check.
func (c *checker) checkSyntax() bool {
	switch {
	case c.file.Err == nil:
		c.checkFields()
		c.checkExtraDocument()
		return true
	case c.isStray():
		c.reportStray()
	case errors.Is(c.file.Err, manifest.ErrUnreadable):
		c.report(ruleManifestInvalid, Error, source.Position{}, "the file %s", c.file.Err).
			hint("a manifest is a regular file of YAML or JSON that this user may read")
	case c.checkJSON(), c.checkYAML():
	default:
		return c.checkTypes()
	}
	return false
}

// checkJSON reports whether it found a syntax error.
func (c *checker) checkJSON() bool {
	if !source.IsJSON(c.file.Data) {
		return false
	}
	fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(c.file.Data, new(json.RawMessage)))
	if ok {
		c.report(ruleManifestInvalid, Error, c.doc().At(int(fault.Offset)-1), "invalid JSON: %s", fault).
			hint("the kubelet reads a file that starts with { as JSON, which has no comments and no trailing commas")
	}
	return ok
}

var (
	yamlError    = regexp.MustCompile(`^(?:error converting YAML to JSON: )?yaml: (?:line (\d+): )?`)
	tabIndent    = regexp.MustCompile(`^[ -]*\t[ \t]*[^#\s]`)
	quoteProblem = regexp.MustCompile(`end of stream|escape|expected ','`)
	// encodingProblem matches the errors of the YAML parser's reader, which turns bytes into characters.
	encodingProblem = regexp.MustCompile(`UTF-(8|16)|surrogate|invalid Unicode character$|control characters`)
)

// plainError drops the decoder's prefix and line number.
func plainError(err error) string { return yamlError.ReplaceAllString(err.Error(), "") }

// checkYAML reports whether it found a syntax error.
func (c *checker) checkYAML() bool {
	if c.doc().Root != nil {
		return false
	}
	problem := plainError(c.file.Err)
	line := errorLine(c.doc(), c.file.Err)
	if tabIndent.MatchString(c.doc().Line(line)) || strings.Contains(problem, "tab character") {
		if c.reportTabs(line) {
			return true
		}
	}
	text := c.doc().Line(line)
	r := c.report(ruleManifestInvalid, Error, firstCharacter(line, text), "invalid YAML: %s", problem)
	switch {
	case line == 0:
		r.Message = problem
		r.hint("restore the file from a backup")
	case encodingProblem.MatchString(problem):
		r.hint("the file has binary data or another encoding; save it as UTF-8 text, or restore it from a backup")
	case strings.HasPrefix(text, "```"):
		r.hint("delete the Markdown code fences (```) around the manifest")
	case strings.Contains(c.doc().Line(line-1)+text, "\u00a0"):
		r.hint("this line or the one above has no-break spaces, as text copied from a web page does; retype them")
	case quoteProblem.MatchString(problem):
		r.hint("look for a quote or bracket that is not closed, here or just above")
	default:
		r.hint("compare the indentation of this line and the one above with their neighbours, " +
			"and quote any value that holds \": \"")
	}
	return true
}

func firstCharacter(line int, text string) source.Position {
	if line == 0 {
		return source.Position{}
	}
	return source.Position{Line: line, Column: len(text) - len(strings.TrimLeft(text, " ")) + 1}
}

// reportTabs reports the lines indented with a tab, starting at the line of the parser's error.
func (c *checker) reportTabs(from int) bool {
	const maxReports = 20
	found := 0
	for line, last := max(from, 1), c.doc().At(len(c.doc().Text)).Line; line <= last && found < maxReports; line++ {
		if text := c.doc().Line(line); tabIndent.MatchString(text) {
			c.report(ruleManifestInvalid, Error, source.Position{Line: line, Column: strings.Index(text, "\t") + 1},
				"invalid YAML: a tab in the indentation").
				hint("indent with spaces only")
			found++
		}
	}
	return found > 0
}

// errorLine finds the first line at which the text goes wrong. The parser often
// names the start of the enclosing block instead, which can be a screen away.
func errorLine(d *source.Document, err error) int {
	match := yamlError.FindStringSubmatch(err.Error())
	if match == nil {
		return 0
	}
	named, _ := strconv.Atoi(match[1])
	const maxSearchSize = 256 << 10
	if len(d.Text) > maxSearchSize {
		return named
	}
	problemIn := func(text string) string {
		if err := yaml.Unmarshal([]byte(text), new(yaml.Node)); err != nil {
			return plainError(err)
		}
		return ""
	}
	// This parser reads further ahead than the kubelet's, and may report a later error with the same cause.
	problems := []string{problemIn(d.Text), plainError(err)}
	lines := strings.SplitAfter(d.Text, "\n")
	return 1 + sort.Search(len(lines)-1, func(i int) bool {
		return slices.Contains(problems, problemIn(strings.Join(lines[:i+1], "")))
	})
}

func (c *checker) checkExtraDocument() {
	text := c.doc().Text
	if !strings.Contains(text, "\n---") && !strings.Contains(text, "\n...") {
		return
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for first := true; ; first = false {
		var document yaml.Node
		if decoder.Decode(&document) != nil {
			return
		}
		if !first && len(document.Content) > 0 && document.Content[0].Tag != "!!null" {
			c.report(ruleDocumentExtra, Warning, placeOf(&document).at,
				"the kubelet ignores everything after a file's first document").
				hint("give each pod a file of its own")
			return
		}
	}
}
