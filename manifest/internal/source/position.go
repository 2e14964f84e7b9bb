package source

import (
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Position is a place in a Document, counted from 1 and in characters. The zero value means nowhere.
type Position struct{ Line, Column int }

// At returns the position of a byte offset in Text.
func (d *Document) At(offset int) Position {
	offset = min(max(offset, 0), len(d.Text))
	line, found := slices.BinarySearch(d.lineStarts, offset)
	if found {
		line++
	}
	return Position{line, utf8.RuneCountInString(d.Text[d.lineStarts[line-1]:offset]) + 1}
}

// Within returns the position of a byte offset in a scalar's value. Quotes, escapes
// and folding make the text differ from the value, so it looks for the same
// occurrence of the same word, and falls back on the start of the node.
func (d *Document) Within(n *yaml.Node, offset int) Position {
	if n == nil {
		return Position{}
	}
	fallback := Position{n.Line, n.Column}
	start, end, err := d.Span(n)
	if err != nil || n.Kind != yaml.ScalarNode || offset < 0 || offset >= len(n.Value) {
		return fallback
	}
	word := n.Value[offset:]
	if stop := strings.IndexAny(word, " \t\r\n'\"\\"); stop >= 0 {
		word = word[:max(stop, 1)]
	}
	at := start
	for earlier := strings.Count(n.Value[:offset], word); ; earlier-- {
		found := strings.Index(d.Text[at:end], word)
		if found < 0 {
			return fallback
		}
		if earlier == 0 {
			return d.At(at + found)
		}
		at += found + len(word)
	}
}

// Argument returns the position of text in an item of a container's "command" or "args", searching from a byte offset
// in the item. If the text is not there, as when it came from a variable, it returns the position of that offset.
func (d *Document) Argument(container int, list string, index, from int, text string) Position {
	item := Item(Get(Item(Get(d.Root, "spec", "containers"), container), list), index)
	if item != nil && from <= len(item.Value) {
		from += max(0, strings.Index(item.Value[from:], text))
	}
	return d.Within(item, from)
}
