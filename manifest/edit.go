package manifest

import (
	"errors"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"kubestep/manifest/argv"
	"kubestep/manifest/internal/source"
)

// WithImage returns the file with another image for the component, and no other byte changed.
func (f File) WithImage(image Image) (File, error) {
	if f.Image() == image {
		return f, nil
	}
	return f.edit(
		func(d *source.Document) (source.Edit, error) {
			node := source.Get(f.containerNode(d), "image")
			if node == nil {
				return source.Edit{}, errors.New("the container has no image")
			}
			return d.Replace(node, string(image))
		},
		func(pod *corev1.Pod) { pod.Spec.Containers[f.ContainerIndex()].Image = string(image) },
	)
}

// WithArgument returns the file with the list item that a word comes from replaced by text, or removed if text is
// empty. No other byte changes.
func (f File) WithArgument(word argv.Word, text string) (File, error) {
	return f.edit(
		func(d *source.Document) (source.Edit, error) {
			list := source.Get(f.containerNode(d), string(word.Field))
			item := source.Item(list, word.Index)
			switch {
			case item == nil:
				return source.Edit{}, errors.New("the argument cannot be found in the text")
			case text == "":
				return d.Remove(list, word.Index)
			}
			return d.Replace(item, text)
		},
		func(pod *corev1.Pod) {
			items := f.argumentsIn(pod, word.Field)
			(*items)[word.Index] = text
			if text == "" {
				*items = slices.Delete(*items, word.Index, word.Index+1)
			}
		},
	)
}

// ImageLine returns the line of the component's image, or 0.
func (f File) ImageLine() int {
	d, _ := source.Parse(f.Data)
	if node := source.Get(f.containerNode(d), "image"); node != nil {
		return node.Line
	}
	return 0
}

func (f File) containerNode(d *source.Document) *yaml.Node {
	return source.Item(source.Get(d.Root, "spec", "containers"), f.ContainerIndex())
}

// WithLabel returns the file with one more label, set to "true", and no other byte changed.
func (f File) WithLabel(name string) (File, error) {
	return f.edit(
		func(d *source.Document) (source.Edit, error) {
			metadata := source.Get(d.Root, "metadata")
			if metadata == nil {
				return source.Edit{}, errors.New("the pod has no metadata")
			}
			if labels := source.Get(metadata, "labels"); labels != nil {
				return d.Prepend(labels, name, `"true"`)
			}
			// The spaces tell WithoutLabel that the map was not there, and was not merely empty.
			return d.Prepend(metadata, "labels", fmt.Sprintf(`{ %q: "true" }`, name))
		},
		func(pod *corev1.Pod) {
			if pod.Labels == nil {
				pod.Labels = map[string]string{}
			}
			pod.Labels[name] = "true"
		},
	)
}

// edit changes the text, and checks that the result decodes to the old pod as changed by expect.
func (f File) edit(locate func(*source.Document) (source.Edit, error), expect func(*corev1.Pod)) (File, error) {
	if f.Err != nil {
		return File{}, f.Err
	}
	d, err := source.Parse(f.Data)
	if err != nil {
		return File{}, err
	}
	edit, err := locate(d)
	if err != nil {
		return File{}, err
	}
	data, err := d.Apply(edit)
	if err != nil {
		return File{}, err
	}
	edited := Parse(f.Path, data)
	if edited.Err != nil {
		return File{}, fmt.Errorf("the edited file would not decode: %w", edited.Err)
	}
	want := f.Pod.DeepCopy()
	expect(want)
	if !equality.Semantic.DeepEqual(edited.Pod, want) {
		return File{}, errors.New("the edit would change something else too, as when a YAML anchor shares the value")
	}
	return edited, nil
}
