// Package source locates YAML and JSON values in a file's text, so that they can
// be pointed at and edited without rewriting anything around them.
package source

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Document is the first YAML document of a file; the kubelet ignores any others.
type Document struct {
	// Text is the whole file in UTF-8, without a byte order mark.
	Text string
	// Root is nil when Text does not parse.
	Root *yaml.Node

	data       []byte
	lineStarts []int
}

var jsonEscape = regexp.MustCompile(`\\(?:u[dD][89a-fA-F][0-9a-fA-F]{2}|.)`)

// yamlEscape returns a placeholder of the same length for the escapes that JSON allows and the YAML parser refuses:
// the slash, and the halves of a surrogate pair.
func yamlEscape(escape string) string {
	switch {
	case escape == `\/`:
		return "//"
	case len(escape) == len(`\ufffd`):
		return `\ufffd`
	}
	return escape
}

// Parse reads data. Even on an error, the Document's Text and Line are usable.
func Parse(data []byte) (*Document, error) {
	text := Text(data)
	d := &Document{Text: text, data: data, lineStarts: lineStarts(text)}
	if IsJSON([]byte(text)) {
		// Both replacements keep every position.
		text = strings.ReplaceAll(jsonEscape.ReplaceAllStringFunc(text, yamlEscape), "\t", " ")
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return d, err
	}
	if len(document.Content) == 0 {
		return d, errors.New("the file is empty")
	}
	d.Root = document.Content[0]
	return d, nil
}

// IsJSON reports whether the kubelet parses data as JSON.
func IsJSON(data []byte) bool { return bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) }

// lineStarts breaks lines where the YAML parser does.
func lineStarts(text string) []int {
	starts := []int{0}
	for i, r := range text {
		switch r {
		case '\r':
			if !strings.HasPrefix(text[i+1:], "\n") {
				starts = append(starts, i+1)
			}
		case '\n', '\u0085', '\u2028', '\u2029':
			starts = append(starts, i+utf8.RuneLen(r))
		}
	}
	return starts
}

// Line returns line n, counted from 1, without its line end.
func (d *Document) Line(n int) string {
	if n < 1 || n > len(d.lineStarts) {
		return ""
	}
	return strings.TrimRight(d.Text[d.lineStarts[n-1]:d.lineEnd(n)], "\r\n")
}

// lineEnd returns the offset just past line n and its line end.
func (d *Document) lineEnd(n int) int {
	if n < len(d.lineStarts) {
		return d.lineStarts[n]
	}
	return len(d.Text)
}

// offset returns where a node starts, at its anchor or tag if it has one.
func (d *Document) offset(n *yaml.Node) int {
	if n.Line < 1 || n.Line > len(d.lineStarts) {
		return len(d.Text)
	}
	at := d.lineStarts[n.Line-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(d.Text[at:])
		at += size
	}
	return at
}

// Resolve follows an alias to the node it stands for.
func Resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// Field finds a key as the kubelet does: the last duplicate wins and "<<" merges count. It returns nils if the key is
// absent, so calls can be chained.
func Field(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	return field(mapping, name, map[*yaml.Node]bool{})
}

func field(mapping *yaml.Node, name string, seen map[*yaml.Node]bool) (key, value *yaml.Node) {
	mapping = Resolve(mapping)
	if mapping == nil || mapping.Kind != yaml.MappingNode || seen[mapping] {
		return nil, nil
	}
	seen[mapping] = true
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		k, v := mapping.Content[i], mapping.Content[i+1]
		if k.Tag != "!!merge" {
			if Resolve(k).Value == name {
				return k, v
			}
			continue
		}
		merged := []*yaml.Node{v}
		if v.Kind == yaml.SequenceNode {
			merged = v.Content
		}
		for _, m := range merged {
			if key, value := field(m, name, seen); key != nil {
				return key, value
			}
		}
	}
	return nil, nil
}

// Get follows a path of keys, and returns nil if one is absent.
func Get(n *yaml.Node, path ...string) *yaml.Node {
	for _, name := range path {
		_, n = Field(n, name)
	}
	return n
}

// Item returns a list's item, or nil.
func Item(list *yaml.Node, i int) *yaml.Node {
	list = Resolve(list)
	if list == nil || list.Kind != yaml.SequenceNode || i < 0 || i >= len(list.Content) {
		return nil
	}
	return list.Content[i]
}
