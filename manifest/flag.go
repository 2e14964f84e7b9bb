package manifest

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest/argv"
	"kubestep/manifest/internal/source"
	"kubestep/manifest/merge"
)

var errFlagsInScript = errors.New("its flags are in a shell script")

// WithFlag returns the file with --name=value after the component's other flags, in place of any earlier use of that flag.
func (f File) WithFlag(name, value string) (File, error) {
	f, err := f.WithoutFlag(name)
	if err != nil {
		return File{}, err
	}
	command := argv.Resolve(f.Container())
	if len(command.Args) == 0 {
		return File{}, errors.New("it has no flags beside which another could be put")
	}
	last, text := command.Args[len(command.Args)-1], "--"+name+"="+value
	if last.InScript {
		return File{}, errFlagsInScript
	}
	edited, err := f.edit(
		func(d *source.Document) (source.Edit, error) {
			return d.InsertAfter(source.Get(f.containerNode(d), string(last.Field)), last.Index, "", merge.String(text).JSON())
		},
		func(pod *corev1.Pod) {
			items := f.argumentsIn(pod, last.Field)
			*items = slices.Insert(*items, last.Index+1, text)
		},
	)
	if got, _ := edited.Flag(name); err == nil && got != value {
		return File{}, fmt.Errorf("--%s would have no effect after its other arguments", name)
	}
	return edited, err
}

// WithoutFlag returns the file without any use of a flag, and no other byte changed.
func (f File) WithoutFlag(name string) (_ File, err error) {
	// The last item goes first, so that a removal does not shift the others.
	for _, word := range slices.Backward(slices.Concat(argv.Resolve(f.Container()).Uses(name)...)) {
		if word.InScript {
			return File{}, errFlagsInScript
		}
		if f, err = f.WithArgument(word, ""); err != nil {
			return File{}, err
		}
	}
	return f, nil
}

func (f File) argumentsIn(pod *corev1.Pod, field argv.Field) *[]string {
	container := &pod.Spec.Containers[f.ContainerIndex()]
	if field == argv.FieldArgs {
		return &container.Args
	}
	return &container.Command
}
