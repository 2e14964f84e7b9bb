package lint

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"kubestep/manifest"
	"kubestep/manifest/internal/source"
)

// decodesAs decodes one value with the kubelet's YAML 1.1, in which yes and on are booleans.
func decodesAs(node *yaml.Node, want reflect.Type) error {
	shape := yaml.Node{Kind: node.Kind} // of a list or map, only that it is one matters
	if node.Kind == yaml.ScalarNode {
		shape.Value, shape.Style, shape.Tag = node.Value, node.Style, node.Tag
	}
	text, err := yaml.Marshal(&shape)
	if err == nil {
		text, err = kubeyaml.YAMLToJSON(text)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(text, reflect.New(want).Interface())
}

// checkTypes explains why a file is valid YAML but not a pod. If the only mistakes are strings that need quotes, it
// continues with the corrected pod and returns true, so that one run shows every finding.
func (c *checker) checkTypes() bool {
	root := c.root()
	if kind, version := root.field("kind"), root.field("apiVersion"); kind.text() != "Pod" || version.text() != "v1" {
		if kind.text() == "Pod" {
			kind = version
		}
		c.report(ruleManifestInvalid, Error, kind.at, "%s", notAPod(root)).
			hint("a static pod starts with \"apiVersion: v1\" and \"kind: Pod\"")
		return false
	}
	faults, onlyQuotes := 0, true
	mistyped := func(node *yaml.Node, path string, want reflect.Type, err error) {
		faults++
		r := c.report(ruleManifestInvalid, Error, placeOf(node).at,
			"%s must be %s, but YAML reads %s", path, describeType(want), describeNode(node))
		if text, ok := meantAsText(node); ok && want.Kind() == reflect.String {
			r.hint("put it in quotes: %q", text)
			*node = yaml.Node{
				Kind: yaml.ScalarNode, Tag: "!!str",
				Style: yaml.DoubleQuotedStyle, Value: text, Anchor: node.Anchor, Line: node.Line, Column: node.Column,
			}
			return
		}
		onlyQuotes = false
		r.hint("check its indentation, its quotes and its \"- \"")
		if node.Kind == yaml.ScalarNode && decodesAs(&yaml.Node{Kind: node.Kind, Value: node.Value}, want) == nil {
			r.hint("remove the quotes around %s", node.Value)
		}
		if reflect.PointerTo(want).Implements(unmarshalerType) {
			r.Message, r.Hint = fmt.Sprintf("%s is invalid: %s", path, err), "correct the value"
		}
	}
	fieldWalk{checker: c, seen: map[*yaml.Node]bool{}, mistyped: mistyped}.value(root.node, "", []reflect.Type{podType})

	if faults == 0 {
		c.report(ruleManifestInvalid, Error, source.Position{},
			"the kubelet cannot decode the file: %s", plainError(c.file.Err)).
			hint("restore the file from a backup")
	}
	if faults == 0 || !onlyQuotes {
		return false
	}
	quoted, err := yaml.Marshal(root.node)
	meant := manifest.Parse(c.file.Path, quoted)
	if err != nil || meant.Err != nil {
		return false
	}
	c.file.Pod = meant.Pod
	return true
}

func notAPod(root place) string {
	if root.node.Kind != yaml.MappingNode {
		return "not a pod: the file holds " + describeNode(root.node)
	}
	return fmt.Sprintf("not a pod: apiVersion is %q and kind is %q",
		root.field("apiVersion").text(), root.field("kind").text())
}

// meantAsText recovers the text of an unquoted number, or of an item that a colon turned into a map.
func meantAsText(node *yaml.Node) (string, bool) {
	if node.Kind == yaml.MappingNode && len(node.Content) == 2 && node.Style&yaml.FlowStyle == 0 &&
		node.Content[0].Kind == yaml.ScalarNode && node.Content[1].Kind == yaml.ScalarNode {
		return strings.TrimSpace(node.Content[0].Value + ": " + node.Content[1].Value), true
	}
	return node.Value, node.Kind == yaml.ScalarNode
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a map"
	default:
		return "a whole number"
	}
}

func describeNode(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a map"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Tag == "!!int" || node.Tag == "!!float":
		return "the number " + node.Value
	case decodesAs(node, reflect.TypeFor[bool]()) == nil:
		return "a boolean"
	default:
		return "text"
	}
}
