package manifest

import (
	"fmt"
	"strings"

	udiff "github.com/aymanbagabas/go-udiff"
)

// Diff returns the unified diff between two contents of the file called name, in
// the form that `patch -p1` applies. Nil stands for a file that does not exist.
func Diff(name string, before, after []byte) string {
	label := func(prefix string, data []byte) string {
		if data == nil {
			return "/dev/null"
		}
		return quoteName(prefix + name)
	}
	edits := udiff.Lines(string(before), string(after))
	diff, err := udiff.ToUnified(label("a/", before), label("b/", after), string(before), edits,
		udiff.DefaultContextLines)
	if err != nil {
		panic(err) // the edits were computed from this very text
	}
	return diff
}

// quoteName writes an awkward file name in the C quoting that patch understands.
func quoteName(name string) string {
	var quoted strings.Builder
	for _, b := range []byte(name) {
		if b < ' ' || b == '"' || b == '\\' || b == 0x7f {
			fmt.Fprintf(&quoted, `\%03o`, b)
		} else {
			quoted.WriteByte(b)
		}
	}
	if quoted.Len() == len(name) && !strings.Contains(name, " ") {
		return name
	}
	return `"` + quoted.String() + `"`
}
