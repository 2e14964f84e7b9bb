package source

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Edit replaces Text[Start:End]. YAML has many special cases, so the caller must decode the result and check that
// nothing else has changed.
type Edit struct {
	Start, End int
	Text       string
}

// Apply returns the file's bytes after the edits, in its original encoding.
func (d *Document) Apply(edits ...Edit) ([]byte, error) {
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.Start, b.Start) })
	var out strings.Builder
	done := 0
	for _, e := range edits {
		if e.Start < done {
			return nil, errors.New("two edits overlap")
		}
		out.WriteString(d.Text[done:e.Start])
		out.WriteString(e.Text)
		done = e.End
	}
	out.WriteString(d.Text[done:])
	return d.encode(out.String())
}

var (
	properties   = regexp.MustCompile(`^(?:[&!]\S*(?:\s+#[^\r\n]*)*\s+)*`) // anchor and tag
	blockHeader  = regexp.MustCompile(`^[|>][^\r\n]*`)
	doubleQuoted = regexp.MustCompile(`(?s)^"(?:[^"\\]|\\.)*"`)
	singleQuoted = regexp.MustCompile(`^'(?:[^']|'')*'`)
)

// Span returns the offsets of a scalar or alias in Text: with its quotes, without
// its anchor, tag or block header.
func (d *Document) Span(n *yaml.Node) (start, end int, err error) {
	start = d.offset(n)
	if n.Kind == yaml.AliasNode && strings.HasPrefix(d.Text[start:], "*"+n.Value) {
		return start, start + 1 + len(n.Value), nil
	}
	if n.Kind != yaml.ScalarNode {
		return 0, 0, fmt.Errorf("line %d: expected a single value", n.Line)
	}
	start += len(properties.FindString(d.Text[start:]))
	switch {
	case n.Style&yaml.DoubleQuotedStyle != 0:
		return start, start + len(doubleQuoted.FindString(d.Text[start:])), nil
	case n.Style&yaml.SingleQuotedStyle != 0:
		return start, start + len(singleQuoted.FindString(d.Text[start:])), nil
	case isBlock(n):
		start += len(blockHeader.FindString(d.Text[start:]))
	}
	// Unquoted text differs from its value in white space alone.
	end = start
	for i, word := range strings.Fields(n.Value) {
		at := strings.Index(d.Text[end:], word)
		if at < 0 || strings.TrimSpace(d.Text[end:end+at]) != "" {
			return 0, 0, fmt.Errorf("line %d: cannot find the value in the text", n.Line)
		}
		if i == 0 {
			start = end + at
		}
		end += at + len(word)
	}
	return start, end, nil
}

func isBlock(n *yaml.Node) bool { return n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// Replace returns the edit that sets a scalar's value, in the same quoting style where possible. For an alias it
// replaces the alias and not the anchor, so that the anchor's other users keep their value.
func (d *Document) Replace(n *yaml.Node, value string) (Edit, error) {
	start, end, err := d.Span(n)
	if err != nil {
		return Edit{}, err
	}
	text := quote(value)
	switch oneLine := !strings.ContainsAny(value, "\r\n"); {
	case isBlock(n) && !oneLine:
		return Edit{}, fmt.Errorf("line %d: cannot rewrite text of several lines", n.Line)
	case isBlock(n):
		text = value
	case n.Style&yaml.SingleQuotedStyle != 0 && oneLine:
		text = "'" + strings.ReplaceAll(value, "'", "''") + "'"
	case n.Style&yaml.DoubleQuotedStyle == 0 && isPlain(value, inFlow(d.Root, n, false)):
		text = value
	}
	return Edit{Start: start, End: end, Text: text}, nil
}

// quote writes a string that is valid in both YAML and JSON.
func quote(value string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	return strings.TrimSuffix(out.String(), "\n")
}

// isPlain reports whether value reads back as itself without quotes.
func isPlain(value string, flow bool) bool {
	text := "- " + value
	if flow {
		text = "[" + value + "]"
	}
	var list []yaml.Node
	if yaml.Unmarshal([]byte(text), &list) != nil || len(list) != 1 {
		return false
	}
	return list[0].Tag == "!!str" && list[0].Style == 0 && list[0].Value == value
}

// inFlow reports whether target lies within brackets or braces below n.
func inFlow(n, target *yaml.Node, flow bool) bool {
	if n == target {
		return flow
	}
	return slices.ContainsFunc(n.Content, func(child *yaml.Node) bool {
		return inFlow(child, target, flow || n.Style&yaml.FlowStyle != 0)
	})
}

// Prepend puts a key first in a mapping. The value must be JSON on one line.
func (d *Document) Prepend(mapping *yaml.Node, key, value string) (Edit, error) {
	if mapping.Kind != yaml.MappingNode {
		return Edit{}, fmt.Errorf("line %d: expected a map", mapping.Line)
	}
	if mapping.Style&yaml.FlowStyle != 0 {
		at := d.offset(mapping)
		at += len(properties.FindString(d.Text[at:])) + len("{")
		text := quote(key) + ": " + value
		if len(mapping.Content) > 0 {
			text += ", "
		}
		return Edit{Start: at, End: at, Text: text}, nil
	}
	first := mapping.Content[0]
	at := d.offset(first)
	return Edit{Start: at, End: at, Text: key + ": " + value + d.lineBreak() + strings.Repeat(" ", first.Column-1)}, nil
}

func (d *Document) lineBreak() string {
	if strings.Contains(d.Text, "\r\n") {
		return "\r\n"
	}
	return "\n"
}
