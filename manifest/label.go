package manifest

import (
	"bytes"
	"fmt"
	"regexp"

	"kubestep/manifest/internal/source"
)

// WithoutLabel undoes WithLabel. If this file is not exactly what WithLabel would produce, it returns the file
// unchanged, and false.
func (f File) WithoutLabel(name string) (File, bool) {
	if f.Pod == nil || f.Pod.Labels[name] != "true" {
		return f, false
	}
	d, err := source.Parse(f.Data)
	if err != nil {
		return f, false
	}
	label := fmt.Sprintf(`"?%s"?: "true"`, regexp.QuoteMeta(name))
	for _, entry := range []string{`"?labels"?: \{ ` + label + ` \}`, label} {
		for _, span := range regexp.MustCompile(entry+`(, |\r?\n *)?`).FindAllStringIndex(d.Text, -1) {
			data, err := d.Apply(source.Edit{Start: span[0], End: span[1]})
			if err != nil {
				continue
			}
			plain := Parse(f.Path, data)
			if again, err := plain.WithLabel(name); err == nil && bytes.Equal(again.Data, f.Data) {
				return plain, true
			}
		}
	}
	return f, false
}
