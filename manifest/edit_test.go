package manifest_test

import (
	"bytes"
	"encoding/binary"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"

	"kubestep/manifest"
)

func TestWithImageChangesNothingElse(t *testing.T) {
	check := func(name string, before, want []byte) {
		if got, err := manifest.Parse("pod", before).WithImage(newImage); err != nil || !bytes.Equal(got.Data, want) {
			t.Errorf("%s: got %q, %v", name, got.Data, err)
		}
	}
	for name, text := range spellings {
		check(name, spell(text, oldImage), spell(text, newImage))
	}
	for _, order := range []binary.AppendByteOrder{binary.LittleEndian, binary.BigEndian} {
		text := "# é 😀\n" + scheduler
		check("UTF-16 "+order.String(), inUTF16(order, spell(text, oldImage)), inUTF16(order, spell(text, newImage)))
	}
}

func TestWithImageRefusesASharedAnchor(t *testing.T) {
	file := manifest.Parse("pod", spell(scheduler+"  - {command: [sleep], image: *image}\n", "&image "+oldImage))
	if _, err := file.WithImage(newImage); err == nil || !strings.Contains(err.Error(), "anchor") {
		t.Errorf("got %v", err)
	}
}

func TestWithLabelAndBack(t *testing.T) {
	const label = "example.com/retired"
	for name, text := range spellings {
		file := manifest.Parse("pod", spell(text, oldImage))
		labelled, err := file.WithLabel(label)
		if err != nil || labelled.Pod.Labels[label] != "true" {
			t.Errorf("%s: %v", name, err)
		} else if plain, ok := labelled.WithoutLabel(label); !ok || !equality.Semantic.DeepEqual(plain.Pod, file.Pod) {
			t.Errorf("%s: got %q", name, plain.Data)
		}
	}
}

// An edit is refused, or changes the image alone and keeps every line.
func FuzzWithImage(f *testing.F) {
	for _, text := range spellings {
		f.Add(spell(text, oldImage))
	}
	f.Add(inUTF16(binary.LittleEndian, spell(scheduler, oldImage)))
	f.Fuzz(func(t *testing.T, data []byte) {
		file := manifest.Parse("pod", data)
		if (file.Pod == nil) == (file.Err == nil) {
			t.Fatalf("pod %v, error %v", file.Pod, file.Err)
		}
		_, _ = file.WithLabel("label") // it may refuse, but not panic
		edited, err := file.WithImage(newImage)
		if err != nil {
			return
		}
		want := file.Pod.DeepCopy()
		want.Spec.Containers[file.ContainerIndex()].Image = newImage
		if got := manifest.Parse("pod", edited.Data).Pod; !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if _, err := manifest.ParseImage(string(file.Image())); err == nil && !bytes.Contains(data, []byte(`\`)) &&
			bytes.Count(edited.Data, []byte("\n")) != bytes.Count(data, []byte("\n")) {
			t.Errorf("the lines changed: %q", edited.Data)
		}
	})
}
