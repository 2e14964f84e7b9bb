package lint

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"kubestep/manifest"
)

const (
	rulePodInvalid         Rule = "pod-invalid"
	rulePodUID             Rule = "pod-uid"
	ruleMountWithoutVolume Rule = "mount-without-volume"
	rulePullPolicy         Rule = "pull-policy"
)

// checkPod covers the parts of the kubelet's validation that an edit by hand is likely to break.
func (c *checker) checkPod() {
	pod, metadata := c.file.Pod, c.root().field("metadata")
	c.checkName(metadata.field("name"), "the pod", pod.Name, validation.IsDNS1123Subdomain, nil)
	for _, key := range slices.Sorted(maps.Keys(pod.Labels)) {
		faults := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(pod.Labels[key])...)
		if len(faults) > 0 {
			c.invalid(metadata.field("labels", key), "the label %q is not valid", key).hint("%s", faults[0])
		}
	}
	if pod.UID != "" {
		c.report(rulePodUID, Warning, metadata.field("uid").at,
			"a fixed uid keeps the kubelet from telling one version of this pod from the next").
			hint("delete it; it usually comes from `kubectl get -o yaml`")
	}
	if len(pod.Spec.Containers) == 0 {
		c.invalid(c.spec().field("containers"), "the pod has no containers").
			hint("check the indentation of spec.containers")
	}
	checkOneOf(c, c.spec().field("restartPolicy"), pod.Spec.RestartPolicy, corev1.RestartPolicyAlways,
		corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)

	volumes := c.checkVolumes()
	names := map[string]bool{}
	c.eachContainer(func(container corev1.Container, where place) {
		c.checkName(where.field("name"), "the container", container.Name, validation.IsDNS1123Label, names)
		c.checkContainer(container, where)
		c.checkMounts(container, where, volumes)
	})
	c.checkReferences()
}

func (c *checker) eachContainer(visit func(corev1.Container, place)) {
	for i, container := range c.file.Pod.Spec.InitContainers {
		visit(container, c.spec().field("initContainers").item(i))
	}
	for i, container := range c.file.Pod.Spec.Containers {
		visit(container, c.spec().field("containers").item(i))
	}
}

func (c *checker) invalid(where place, format string, args ...any) *result {
	return c.report(rulePodInvalid, Error, where.at, format, args...)
}

// checkName also requires the name to be new, if taken is not nil.
func (c *checker) checkName(where place, what, name string, validate func(string) []string, taken map[string]bool) {
	switch {
	case name == "":
		c.invalid(where, "%s has no name", what).
			hint("add one, or look for a \"- \" or an indentation that splits the item in two")
	case len(validate(name)) > 0:
		c.invalid(where, "%+q is not a valid name for %s", name, what).
			hint("use lower-case letters, digits and inner hyphens")
	case taken[name]:
		c.invalid(where, "the name %s is used twice", name).hint("rename or delete one")
	case taken != nil:
		taken[name] = true
	}
}

func checkOneOf[T ~string](c *checker, where place, value T, choices ...T) {
	if value == "" || slices.Contains(choices, value) {
		return
	}
	var names []string
	for _, choice := range choices {
		names = append(names, string(choice))
	}
	c.invalid(where, "%+q is not a choice here", value).
		hint("use one of %s", strings.Join(names, ", ")).suggest("", string(value), names)
}

// countSet counts the alternatives that are given in a struct of pointers, of which the API allows one.
func countSet(union reflect.Value) int {
	count := 0
	for _, field := range union.Fields() {
		if !field.IsZero() {
			count++
		}
	}
	return count
}

// checkVolumes returns the volumes' names.
func (c *checker) checkVolumes() []string {
	var names []string
	taken := map[string]bool{}
	for i, volume := range c.file.Pod.Spec.Volumes {
		where := c.spec().field("volumes").item(i)
		names = append(names, volume.Name)
		c.checkName(where.field("name"), "the volume", volume.Name, validation.IsDNS1123Label, taken)
		if countSet(reflect.ValueOf(volume.VolumeSource)) > 1 {
			c.invalid(where, "the volume %s has more than one source", volume.Name).
				hint("start each volume with \"- \"")
		}
		if volume.HostPath == nil {
			continue
		}
		if path := volume.HostPath.Path; path == "" || slices.Contains(strings.Split(path, "/"), "..") {
			c.invalid(where.field("hostPath", "path"), "a hostPath needs a path, without \"..\"").
				hint("give the full path on the node")
		}
		if volume.HostPath.Type != nil {
			checkOneOf(c, where.field("hostPath", "type"), *volume.HostPath.Type,
				slices.Sorted(maps.Keys(hostPathKinds))...)
		}
	}
	return names
}

func (c *checker) checkContainer(container corev1.Container, where place) {
	if container.Image == "" {
		c.invalid(where, "the container has no image").
			hint("add one, or look for a \"- \" or an indentation that splits the item in two")
	} else if _, err := manifest.ParseImage(container.Image); err != nil {
		c.invalid(where.field("image"), "%s", err).hint("correct the reference")
	}
	checkOneOf(c, where.field("imagePullPolicy"), container.ImagePullPolicy, corev1.PullIfNotPresent, corev1.PullAlways,
		corev1.PullNever)
	for i, port := range container.Ports {
		if c.file.Pod.Spec.HostNetwork && port.HostPort != 0 && port.HostPort != port.ContainerPort {
			c.invalid(where.field("ports").item(i).field("hostPort"),
				"with hostNetwork, hostPort must equal containerPort").
				hint("delete hostPort")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(container.Resources.Requests)) {
		request := container.Resources.Requests[name]
		if limit, ok := container.Resources.Limits[name]; ok && request.Cmp(limit) > 0 {
			c.invalid(where.field("resources", "limits", string(name)),
				"the %s limit is below the request of %s", name, &request).
				hint("raise the limit, or lower the request")
		}
	}
	for _, p := range probesOf(container) {
		if countSet(reflect.ValueOf(p.ProbeHandler)) != 1 {
			c.invalid(where.field(p.name), "the %s needs exactly one of httpGet, tcpSocket, exec and grpc", p.name).
				hint("check its indentation")
		} else if p.HTTPGet != nil {
			checkOneOf(c, where.field(p.name, "httpGet", "scheme"), p.HTTPGet.Scheme, corev1.URISchemeHTTP,
				corev1.URISchemeHTTPS)
		}
	}
}

func (c *checker) checkMounts(container corev1.Container, where place, volumes []string) {
	paths := map[string]bool{}
	for i, mount := range container.VolumeMounts {
		item := where.field("volumeMounts").item(i)
		if !slices.Contains(volumes, mount.Name) {
			c.report(ruleMountWithoutVolume, Error, item.field("name").at,
				"the pod has no volume named %q", mount.Name).
				hint("add it under spec.volumes").suggest("", mount.Name, volumes)
		}
		if mount.MountPath == "" {
			c.invalid(item, "the mount has no mountPath").hint("add one")
		} else if paths[mount.MountPath] {
			c.invalid(item.field("mountPath"), "%s is mounted twice", mount.MountPath).hint("delete one of the mounts")
		}
		paths[mount.MountPath] = true
	}
}

func (c *checker) checkPullPolicy() {
	image, policy := c.file.Image(), c.file.Container().ImagePullPolicy
	floating := image.Tag() == "latest" || image.Tag() == "" && !image.Pinned()
	if policy == corev1.PullAlways || policy == "" && floating && image != "" {
		c.report(rulePullPolicy, Warning, c.container().field("imagePullPolicy").at,
			"the kubelet asks the registry at every start, even with the image on the node, "+
				"so %s stays down while the registry is", c.component).
			hint("set imagePullPolicy: IfNotPresent")
	}
}
