package planner

import (
	"strings"
	"testing"

	"kubestep/manifest"
)

func TestRevert(t *testing.T) {
	const before = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n" +
		"  - name: c\n    args:\n    - --a\n    - --b\n    - --c\n    - --old\n    image: i:1\n"
	edit := func(text string, pairs ...string) string { return strings.NewReplacer(pairs...).Replace(text) }
	parse := func(text string) manifest.File { return manifest.Parse("p", []byte(text)) }
	after := edit(before, "i:1", "i:2", "    - --old\n", "")
	for _, tc := range []struct{ name, current, want string }{
		{"untouched", after, before},
		{"already back", before, before},
		{"an edit elsewhere", edit(after, "--a", "--mine"), edit(before, "--a", "--mine")},
		{"an edit that has been rolled back around", edit(before, "--a", "--mine"), edit(before, "--a", "--mine")},
		{"a comment on the image's line", edit(after, "i:2", `"i:2" # why`), edit(before, "i:1", `"i:1" # why`)},
		{"another image", edit(after, "i:2", "i:3"), ""},
		{"a file that no longer parses", after + "\t", ""},
	} {
		got, err := revert(parse(tc.current), parse(before), parse(after))
		if string(got.Data) != tc.want || (err == nil) != (tc.want != "") {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", tc.name, err, got.Data, tc.want)
		}
	}
	changed := edit(before, "--b", "--new")
	if got, err := revert(parse(edit(before, "--b", "--mine")), parse(before), parse(changed)); err == nil {
		t.Errorf("an edit of the very same line was merged:\n%s", got.Data)
	}
}
