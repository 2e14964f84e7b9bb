package source

import (
	"slices"
	"testing"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// Each case edits the second item of the list "a"; an empty value removes it.
var editCases = []struct{ before, value, after string }{
	{"a:\n- x\n- y  # why\n", "z", "a:\n- x\n- z  # why\n"},
	{"a:\n- x\n- y\n", "oidc:", "a:\n- x\n- \"oidc:\"\n"},
	{"a:\n- é\n- 'y'", "it's", "a:\n- é\n- 'it''s'"},
	{"a: [é, y]", "b,c", `a: [é, "b,c"]`},
	{"a:\n- x\n- !!str &n y\n", "z", "a:\n- x\n- !!str &n z\n"},
	{"a:\n- &n x\n- *n\n", "z", "a:\n- &n x\n- z\n"},
	{"a:\n- x\n- >-\n  y\n- w\n", "z", "a:\n- x\n- >-\n  z\n- w\n"},
	{"\xef\xbb\xbfa: [x, y]", "z", "\xef\xbb\xbfa: [x, z]"},
	{"\xff\xfea\x00:\x00 \x00[\x00x\x00,\x00y\x00]\x00", "z", "\xff\xfea\x00:\x00 \x00[\x00x\x00,\x00z\x00]\x00"},
	{"a:\r\n- x\r\n- y # why\r\n# stays\r\n- z\r\n", "", "a:\r\n- x\r\n# stays\r\n- z\r\n"},
	{"a: [x, y, z]", "", "a: [x, z]"},
	{"{\"a\": [\n\t\"x\",\n\t\"y\"\n]}", "", "{\"a\": [\n\t\"x\"\n]}"},
}

func editSecond(data []byte, value string) ([]byte, error) {
	d, err := Parse(data)
	if err != nil {
		return nil, err
	}
	list := Get(d.Root, "a")
	var edit Edit
	if value == "" {
		edit, err = d.Remove(list, 1)
	} else {
		edit, err = d.Replace(Item(list, 1), value)
	}
	if err != nil {
		return nil, err
	}
	return d.Apply(edit)
}

func TestEdits(t *testing.T) {
	for _, c := range editCases {
		if got, err := editSecond([]byte(c.before), c.value); err != nil || string(got) != c.after {
			t.Errorf("%q: got %q, %v; want %q", c.before, got, err, c.after)
		}
	}
}

func TestWithin(t *testing.T) {
	d, err := Parse([]byte("a: |\n  é --x \\\n  --x\n"))
	if err != nil {
		t.Fatal(err)
	}
	got := []Position{d.Within(Get(d.Root, "a"), len("é ")), d.Within(Get(d.Root, "a"), len("é --x \\\n"))}
	if want := []Position{{2, 5}, {3, 3}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// A span must lie within the text, and begin on or after its node's line.
func FuzzSpan(f *testing.F) {
	for _, c := range editCases {
		f.Add([]byte(c.before), c.value)
	}
	f.Fuzz(func(t *testing.T, data []byte, value string) {
		d, err := Parse(data)
		if err != nil || !utf8.ValidString(d.Text) {
			return
		}
		if Item(Get(d.Root, "a"), 1) != nil {
			_, _ = editSecond(data, value) // it may refuse, but not panic
		}
		for nodes := []*yaml.Node{d.Root}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Content...) {
			n := nodes[0]
			if start, end, err := d.Span(n); err == nil && (start > end || end > len(d.Text) || start < end && d.At(start).Line < n.Line) {
				t.Errorf("%q at line %d spans %d to %d", n.Value, n.Line, start, end)
			}
		}
	})
}
