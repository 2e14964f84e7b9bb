package source

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"
)

// Entry returns the value of a map's or a list's entry, by its position, or nil.
func Entry(parent *yaml.Node, i int) *yaml.Node {
	_, value := entry(parent, i)
	return value
}

// entry also returns the node with which the entry's text starts.
func entry(parent *yaml.Node, i int) (first, value *yaml.Node) {
	parent = Resolve(parent)
	if parent != nil && parent.Kind == yaml.MappingNode && i >= 0 && 2*i+1 < len(parent.Content) {
		return parent.Content[2*i], parent.Content[2*i+1]
	}
	return Item(parent, i), Item(parent, i)
}

var (
	commaAfter  = regexp.MustCompile(`^\s*, *`)
	commaBefore = regexp.MustCompile(`,\s*$`)
	spaceAfter  = regexp.MustCompile(`^[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n|$)`)
	closing     = regexp.MustCompile(`^(?:[\s,]|#[^\r\n]*)*[\]}]`)
	restOfLine  = regexp.MustCompile(`^[^\r\n]*`)
)

// end returns the offset just past a value's text.
func (d *Document) end(n *yaml.Node) (end int, err error) {
	switch {
	case n.Kind == yaml.ScalarNode || n.Kind == yaml.AliasNode:
		_, end, err = d.Span(n)
		return end, err
	case len(n.Content) == 0:
		end = d.offset(n) + len("{")
	default:
		end, err = d.end(n.Content[len(n.Content)-1])
	}
	if err == nil && n.Style&yaml.FlowStyle != 0 {
		end += len(closing.FindString(d.Text[end:]))
	}
	return end, err
}

// locateEntry returns where an entry starts and ends, and the text before it on its line.
func (d *Document) locateEntry(parent *yaml.Node, i int) (start, end int, lead string, err error) {
	first, value := entry(parent, i)
	if first == nil {
		return 0, 0, "", fmt.Errorf("the map or list has no entry %d", i)
	}
	start = d.offset(first)
	end, err = d.end(value)
	return start, end, d.Text[d.lineStarts[first.Line-1]:start], err
}

func isFlow(n *yaml.Node) bool { return Resolve(n).Style&yaml.FlowStyle != 0 }
func isMap(n *yaml.Node) bool  { return Resolve(n).Kind == yaml.MappingNode }

func (d *Document) checkStartsLine(parent *yaml.Node, start int, lead string) error {
	if lead = strings.TrimSpace(lead); isMap(parent) && lead != "" || !isMap(parent) && lead != "-" {
		return fmt.Errorf("line %d: the item does not start its line", d.At(start).Line)
	}
	return nil
}

// Remove returns the edit that deletes an entry of a map or a list, and its lines if nothing else is on them. To remove
// several entries, parse the result of each removal before the next.
func (d *Document) Remove(parent *yaml.Node, i int) (Edit, error) {
	start, end, lead, err := d.locateEntry(parent, i)
	if err != nil {
		return Edit{}, err
	}
	lineStart := start - len(lead)
	if !isFlow(parent) {
		return Edit{Start: lineStart, End: end + len(spaceAfter.FindString(d.Text[end:]))}, d.checkStartsLine(parent, start, lead)
	}
	comma := commaAfter.FindString(d.Text[end:])
	if comma == "" {
		return Edit{Start: start - len(commaBefore.FindString(d.Text[:start])), End: end}, nil
	}
	end += len(comma)
	if rest := spaceAfter.FindString(d.Text[end:]); strings.TrimSpace(lead) == "" && rest != "" {
		return Edit{Start: lineStart, End: end + len(rest)}, nil
	}
	return Edit{Start: start, End: end}, nil
}

// InsertAfter returns the edit that puts a value, given as JSON on one line, after an entry of a map or a list.
// A list ignores the key.
func (d *Document) InsertAfter(parent *yaml.Node, i int, key string, value []byte) (Edit, error) {
	start, end, lead, err := d.locateEntry(parent, i)
	if err != nil {
		return Edit{}, err
	}
	text := string(value)
	if isMap(parent) {
		text = quote(key) + ": " + text
	}
	if isFlow(parent) {
		return Edit{Start: end, End: end, Text: ", " + text}, nil
	}
	indent := strings.Repeat(" ", len(lead))
	if isMap(parent) {
		text, lead = "{"+text+"}", indent
	} else if err := d.checkStartsLine(parent, start, lead); err != nil {
		return Edit{}, err
	}
	block, err := sigsyaml.JSONToYAML([]byte(text))
	text = strings.ReplaceAll(strings.TrimSuffix(string(block), "\n"), "\n", d.lineBreak()+indent)
	end += len(restOfLine.FindString(d.Text[end:])) // a comment stays with its entry
	return Edit{Start: end, End: end, Text: d.lineBreak() + lead + text}, err
}

// ReplaceWithJSON is Replace for a new value of any type, given as JSON on one line.
func (d *Document) ReplaceWithJSON(n *yaml.Node, value []byte) (Edit, error) {
	var text string
	if value[0] == '"' && json.Unmarshal(value, &text) == nil && !IsJSON([]byte(d.Text)) {
		return d.Replace(n, text)
	}
	start, end, err := d.Span(n)
	return Edit{Start: start, End: end, Text: string(value)}, err
}
