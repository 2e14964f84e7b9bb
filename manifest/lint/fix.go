package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

// A repair fixes one finding by editing items of the container's command.
type repair struct {
	description string // in the past tense
	edits       []itemEdit
}

// An itemEdit replaces the list item that a word comes from, or removes it when text is empty.
type itemEdit struct {
	word argv.Word
	text string
}

// offerRepair attaches a repair, unless the argument comes from a shell script or a variable.
func (r *result) offerRepair(description string, edits ...itemEdit) *result {
	indirect := func(e itemEdit) bool { return e.word.InScript || e.word.Expanded || e.word.Opaque }
	if !slices.ContainsFunc(edits, indirect) {
		r.repair = &repair{description, edits}
		r.Hint += ", or pass --fix to upgrade or lint"
	}
	return r
}

// removal returns the edits that delete a flag and its value.
func (f flag) removal() []itemEdit {
	if f.valueWord != f.word {
		return []itemEdit{{word: f.word}, {word: f.valueWord}}
	}
	return []itemEdit{{word: f.word}}
}

// rewrite returns the edit that changes a flag's value.
func (f flag) rewrite(value string) itemEdit {
	return itemEdit{f.valueWord, strings.TrimSuffix(f.valueWord.Text, f.value) + value}
}

// removal returns the edits that delete one entry of a list, and the flag with its last entry.
func (e entry) removal() []itemEdit {
	rest := slices.Delete(strings.Split(e.flag.value, ","), e.index, e.index+1)
	if value := strings.Join(rest, ","); strings.Trim(value, ", ") != "" {
		return []itemEdit{e.flag.rewrite(value)}
	}
	return e.flag.removal()
}

// offerRemoval attaches a repair that deletes an entry which is certain to be refused. It skips a value with quotes,
// in which commas are ambiguous.
func (r *result) offerRemoval(e entry) {
	if r.Severity == Error && !strings.Contains(e.flag.value, `"`) {
		r.offerRepair(fmt.Sprintf("dropped %s from --%s", strings.TrimSpace(e.text), e.flag.name), e.removal()...)
	}
}

// Fix makes the repairs that need no judgement: it drops flags and names whose removal changes nothing, and renames
// etcd's flags. It returns one info finding for each repair, at its position in the original file. Check reports
// whatever remains.
func Fix(file manifest.File, opts Options) (manifest.File, []Finding, error) {
	if file.Err != nil {
		return file, nil, nil
	}
	opts.Host = nil // no repair depends on it
	original := repairable(file, opts)
	fixed, pending := file, original
	var made []Finding
	for len(pending) > 0 {
		next := pending[0]
		var err error
		if fixed, err = next.repair.apply(fixed); err != nil {
			return file, nil, fmt.Errorf("%s: cannot fix %q: %w; edit the file by hand", file.Name(), next.Message, err)
		}
		sameRepair := func(r *result) bool { return r.repair.description == next.repair.description }
		if i := slices.IndexFunc(original, sameRepair); i >= 0 {
			next = original[i]
			original = slices.Delete(slices.Clone(original), i, i+1)
		}
		finding := next.Finding
		finding.Severity, finding.Message, finding.Hint = Info, "fixed: "+next.repair.description, ""
		made = append(made, finding)
		// One repair can change the next, as when two share a flag. Each removes a
		// name that the release lacks or deprecates and adds none, so this ends.
		pending = repairable(fixed, opts)
	}
	return fixed, made, nil
}

func repairable(file manifest.File, opts Options) []*result {
	return slices.DeleteFunc(checkFile([]manifest.File{file}, 0, opts), func(r *result) bool { return r.repair == nil })
}

func (r *repair) apply(file manifest.File) (manifest.File, error) {
	edits := slices.Clone(r.edits)
	// The last item goes first, so that a removal does not shift the indexes of the remaining edits.
	slices.SortFunc(edits, func(a, b itemEdit) int { return cmp.Compare(b.word.Index, a.word.Index) })
	for _, edit := range edits {
		var err error
		if file, err = file.WithArgument(edit.word, edit.text); err != nil {
			return manifest.File{}, err
		}
	}
	return file, nil
}
