package lint

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	netutils "k8s.io/utils/net"
)

const (
	rulePodInvalid Rule = "pod-invalid"
	rulePodUID     Rule = "pod-uid"
	rulePodNetwork Rule = "pod-network"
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

	checkOneOf(c, c.spec().field("dnsPolicy"), pod.Spec.DNSPolicy, corev1.DNSClusterFirst,
		corev1.DNSClusterFirstWithHostNet, corev1.DNSDefault, corev1.DNSNone)
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		c.checkValid(metadata.field("annotations", key), "the annotation's key", validation.IsQualifiedName(strings.ToLower(key)))
	}
	for i, alias := range pod.Spec.HostAliases {
		item := c.spec().field("hostAliases").item(i)
		if netutils.ParseIPSloppy(alias.IP) == nil {
			c.invalid(item.field("ip"), "%+q is not an IP address", alias.IP).hint("correct it")
		}
		for j, name := range alias.Hostnames {
			c.checkValid(item.field("hostnames").item(j), "the host name", validation.IsDNS1123Subdomain(name))
		}
	}
	if security := pod.Spec.SecurityContext; security != nil {
		c.checkSecurity(c.spec().field("securityContext"), security.RunAsUser, security.RunAsGroup, security.SeccompProfile)
	}

	volumes := c.checkVolumes()
	names := map[string]bool{}
	c.eachContainer(func(container corev1.Container, where place) {
		c.checkName(where.field("name"), "the container", container.Name, validation.IsDNS1123Label, names)
		c.checkContainer(container, where)
		c.checkMounts(container, where, volumes)
	})
	c.checkReferences()
}

// checkHostNetwork finds a pod that is written for the node's network, and does not have it.
func (c *checker) checkHostNetwork() {
	probesTheNode := slices.ContainsFunc(probesOf(c.file.Container()), func(p probe) bool {
		return p.HTTPGet != nil && p.HTTPGet.Host != "" || p.TCPSocket != nil && p.TCPSocket.Host != ""
	})
	if !c.file.Pod.Spec.HostNetwork && probesTheNode {
		c.report(rulePodNetwork, Error, c.spec().field("hostNetwork").at,
			"without hostNetwork, %s has addresses of its own, and its probes ask the node's", c.component).
			hint("set hostNetwork: true")
	}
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
