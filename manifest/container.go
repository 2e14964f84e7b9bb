package manifest

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest/argv"
)

// Component returns the control-plane program that the pod runs, whatever the file and the pod are called. For any
// other pod it returns the pod's name, and for a file that cannot be parsed it returns "".
func (f File) Component() Component {
	if f.Pod == nil {
		return ""
	}
	if _, component := f.mainContainer(); component != "" {
		return component
	}
	return Component(f.Pod.Name)
}

// ContainerIndex returns the position in spec.containers of the container that runs
// the component: the first for any other pod, and -1 when there is none.
func (f File) ContainerIndex() int {
	index, _ := f.mainContainer()
	return index
}

// Container returns the container at ContainerIndex, or an empty one.
func (f File) Container() corev1.Container {
	if index := f.ContainerIndex(); index >= 0 {
		return f.Pod.Spec.Containers[index]
	}
	return corev1.Container{}
}

func (f File) mainContainer() (int, Component) {
	if f.Pod == nil || len(f.Pod.Spec.Containers) == 0 {
		return -1, ""
	}
	containers := f.Pod.Spec.Containers
	// A container's program is the best evidence, then its image, then its name.
	for _, evidence := range []func(corev1.Container) Component{byProgram, byImage, byName} {
		for i, container := range containers {
			if component := evidence(container); component.IsControlPlane() {
				return i, component
			}
		}
	}
	return 0, ""
}

func byProgram(c corev1.Container) Component { return Component(argv.Resolve(c).Name()) }

// byImage matches a container that runs the image's entry point or a script. It does not match one that runs another
// program from the image, such as etcdctl.
func byImage(c corev1.Container) Component {
	name := Image(c.Image).Name()
	for _, arch := range []string{"-amd64", "-arm64", "-ppc64le", "-s390x"} {
		name = strings.TrimSuffix(name, arch)
	}
	if len(c.Command) == 0 || c.Name == name {
		return Component(name)
	}
	return ""
}

func byName(c corev1.Container) Component {
	if argv.Resolve(c).Program == "" {
		return Component(c.Name)
	}
	return ""
}

// Image returns the image of the component's container.
func (f File) Image() Image { return Image(f.Container().Image) }

// Images returns the image of every container and init container, each once.
func (f File) Images() []Image {
	if f.Pod == nil {
		return nil
	}
	var images []Image
	for _, c := range slices.Concat(f.Pod.Spec.InitContainers, f.Pod.Spec.Containers) {
		if image := Image(c.Image); image != "" && !slices.Contains(images, image) {
			images = append(images, image)
		}
	}
	return images
}

// Version returns the version in the image's tag, or the zero Version.
func (f File) Version() Version { return f.Image().Version() }

// Flag returns the last value of one of the component's flags, named without dashes.
// It sees through `sh -c`, go-runner and $(VAR), as package manifest/argv describes.
func (f File) Flag(name string) (value string, ok bool) {
	values := argv.Resolve(f.Container()).Values(name)
	if len(values) == 0 {
		return "", false
	}
	return values[len(values)-1], true
}

// AbsPath resolves a path in the component's container against the container's working directory.
func (f File) AbsPath(inContainer string) string {
	if path.IsAbs(inContainer) {
		return path.Clean(inContainer)
	}
	return path.Join("/", f.Container().WorkingDir, inContainer)
}

// Mount returns the innermost volume mount that holds a path in the component's container.
func (f File) Mount(inContainer string) (mount corev1.VolumeMount, ok bool) {
	file, longest := f.AbsPath(inContainer), -1
	for _, m := range f.Container().VolumeMounts {
		dir := strings.TrimSuffix(path.Join("/", m.MountPath), "/")
		if strings.HasPrefix(file+"/", dir+"/") && len(dir) > longest {
			mount, longest = m, len(dir)
		}
	}
	return mount, longest >= 0
}

// HostPath translates a path in the component's container to the node's, if a hostPath volume provides it.
func (f File) HostPath(inContainer string) (string, bool) {
	mount, ok := f.Mount(inContainer)
	if !ok {
		return "", false
	}
	below := strings.TrimPrefix(f.AbsPath(inContainer), path.Join("/", mount.MountPath))
	for _, volume := range f.Pod.Spec.Volumes {
		if volume.Name == mount.Name && volume.HostPath != nil {
			return path.Join(volume.HostPath.Path, mount.SubPath, below), true
		}
	}
	return "", false
}

// PodID returns "namespace/name". The kubelet treats files with the same ID as one pod.
func (f File) PodID() string {
	if f.Pod == nil {
		return ""
	}
	return cmp.Or(f.Pod.Namespace, "default") + "/" + f.Pod.Name
}

// NotFoundError says that no file defines a component.
type NotFoundError struct{ Component Component }

func (e NotFoundError) Error() string { return fmt.Sprintf("no manifest defines %s", e.Component) }

// Find returns the file, out of a directory's, that the kubelet uses for a component
// or for a pod of that name. Where several pods run one program, as with a second
// scheduler, the one named after it is meant.
func Find(files []File, component Component) (File, error) {
	var named, running []File
	for _, f := range files {
		switch {
		case f.Pod == nil:
		case f.Pod.Name == string(component):
			named = append(named, f)
		case f.Component() == component:
			running = append(running, f)
		}
	}
	if len(named) == 0 {
		named = running
	}
	if len(named) == 0 {
		return File{}, NotFoundError{component}
	}
	last := named[len(named)-1] // of files that define one pod, the last wins
	if other := slices.IndexFunc(named, func(f File) bool { return f.PodID() != last.PodID() }); other >= 0 {
		return File{}, fmt.Errorf("%s (%s) and %s (%s) both run %s, and neither is clearly the one meant",
			named[other].Name(), named[other].PodID(), last.Name(), last.PodID(), component)
	}
	return last, nil
}
