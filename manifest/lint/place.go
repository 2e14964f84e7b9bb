package lint

import (
	"go.yaml.in/yaml/v3"

	"kubestep/manifest/argv"
	"kubestep/manifest/internal/source"
)

// A place is a node of a document, or the nearest ancestor that the document has.
type place struct {
	node *yaml.Node
	at   source.Position
}

func placeOf(node *yaml.Node) place {
	if node == nil {
		return place{}
	}
	return place{node, source.Position{Line: node.Line, Column: node.Column}}
}

// field steps into a map. The position is the key's.
func (p place) field(names ...string) place {
	for _, name := range names {
		key, value := source.Field(p.node, name)
		p.node = value
		if key != nil {
			p.at = placeOf(key).at
		}
	}
	return p
}

func (p place) item(i int) place {
	if item := source.Item(p.node, i); item != nil {
		return placeOf(item)
	}
	return place{at: p.at}
}

func (p place) items() []place {
	var items []place
	for i := 0; source.Item(p.node, i) != nil; i++ {
		items = append(items, p.item(i))
	}
	return items
}

// text returns a scalar's value, or "".
func (p place) text() string {
	if node := source.Resolve(p.node); node != nil && node.Tag != "!!null" {
		return node.Value
	}
	return ""
}

func (c *checker) root() place { return placeOf(c.doc().Root) }
func (c *checker) spec() place { return c.root().field("spec") }

// container is the place of the container that runs the component.
func (c *checker) container() place {
	return c.spec().field("containers").item(c.file.ContainerIndex())
}

// within returns the position of text in an argument, or of the argument.
func (c *checker) within(word argv.Word, text string) source.Position {
	return c.doc().Argument(c.file.ContainerIndex(), string(word.Field), word.Index, word.Offset, text)
}
