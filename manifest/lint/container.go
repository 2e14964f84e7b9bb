package lint

import (
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"kubestep/manifest"
)

const (
	ruleMountWithoutVolume Rule = "mount-without-volume"
	ruleMemoryTooSmall     Rule = "memory-too-small"
)

func (c *checker) checkContainer(container corev1.Container, where place) {
	if container.Image == "" {
		c.invalid(where, "the container has no image").
			hint("add one, or look for a \"- \" or an indentation that splits the item in two")
	} else if _, err := manifest.ParseImage(container.Image); err != nil {
		c.invalid(where.field("image"), "%s", err).hint("correct the reference")
	}
	checkOneOf(c, where.field("imagePullPolicy"), container.ImagePullPolicy, corev1.PullIfNotPresent, corev1.PullAlways,
		corev1.PullNever)
	checkOneOf(c, where.field("terminationMessagePolicy"), container.TerminationMessagePolicy,
		corev1.TerminationMessageReadFile, corev1.TerminationMessageFallbackToLogsOnError)
	for i, variable := range container.Env {
		item := where.field("env").item(i)
		c.checkValid(item.field("name"), "the variable's name", validation.IsRelaxedEnvVarName(variable.Name))
		if variable.Value != "" && variable.ValueFrom != nil {
			c.invalid(item, "the variable has both value and valueFrom").hint("delete one of them")
		}
	}
	c.checkPorts(container, where.field("ports"))
	c.checkResources(container.Resources, where.field("resources"))
	for _, p := range probesOf(container) {
		c.checkProbeFields(p, where.field(p.name))
	}
	if security := container.SecurityContext; security != nil {
		c.checkSecurity(where.field("securityContext"), security.RunAsUser, security.RunAsGroup, security.SeccompProfile)
		if ptr.Deref(security.Privileged, false) && !ptr.Deref(security.AllowPrivilegeEscalation, true) {
			c.invalid(where.field("securityContext"), "a privileged container cannot forbid privilege escalation").
				hint("delete one of the two fields")
		}
	}
}

// checkValid reports the first of the faults that one of upstream's validators has found.
func (c *checker) checkValid(where place, what string, faults []string) {
	if len(faults) > 0 {
		c.invalid(where, "%s is not valid", what).hint("%s", faults[0])
	}
}

func (c *checker) checkSecurity(where place, user, group *int64, seccomp *corev1.SeccompProfile) {
	c.checkValid(where.field("runAsUser"), "the user", validation.IsValidUserID(ptr.Deref(user, 0)))
	c.checkValid(where.field("runAsGroup"), "the group", validation.IsValidGroupID(ptr.Deref(group, 0)))
	if seccomp != nil {
		checkOneOf(c, where.field("seccompProfile", "type"), seccomp.Type, corev1.SeccompProfileTypeRuntimeDefault,
			corev1.SeccompProfileTypeUnconfined, corev1.SeccompProfileTypeLocalhost)
	}
}

func (c *checker) checkPorts(container corev1.Container, where place) {
	names := map[string]bool{}
	for i, port := range container.Ports {
		item := where.item(i)
		c.checkValid(item.field("containerPort"), "the port", validation.IsValidPortNum(int(port.ContainerPort)))
		checkOneOf(c, item.field("protocol"), port.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
		if port.Name != "" {
			c.checkName(item.field("name"), "the port", port.Name, validation.IsValidPortName, names)
		}
		if c.file.Pod.Spec.HostNetwork && port.HostPort != 0 && port.HostPort != port.ContainerPort {
			c.invalid(item.field("hostPort"), "with hostNetwork, hostPort must equal containerPort").hint("delete hostPort")
		}
	}
}

func (c *checker) checkResources(resources corev1.ResourceRequirements, where place) {
	for _, kind := range []string{"requests", "limits"} {
		list := resources.Requests
		if kind == "limits" {
			list = resources.Limits
		}
		for _, name := range slices.Sorted(maps.Keys(list)) {
			const leastMemory = 6 << 20 // the runtimes start no container with less
			amount, at := list[name], where.field(kind, string(name))
			if !strings.Contains(string(name), "/") && !strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix) {
				checkOneOf(c, at, name, corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage)
			}
			request := resources.Requests[name]
			switch {
			case amount.Sign() < 0:
				c.invalid(at, "the amount of %s is negative", name).hint("correct it")
			case name == corev1.ResourceMemory && amount.Sign() > 0 && amount.Value() < leastMemory:
				c.report(ruleMemoryTooSmall, errorIf(kind == "limits"), at.at,
					"%s of memory is only %s bytes", &amount, amount.AsDec()).
					hint("write mebibytes as Mi: a lower-case m means thousandths of a byte")
			case kind == "limits" && request.Cmp(amount) > 0:
				c.invalid(at, "the %s limit is below the request of %s", name, &request).
					hint("raise the limit, or lower the request")
			}
		}
	}
}

func (c *checker) checkProbeFields(p probe, where place) {
	if countSet(reflect.ValueOf(p.ProbeHandler)) != 1 {
		c.invalid(where, "the %s needs exactly one of httpGet, tcpSocket, exec and grpc", p.name).
			hint("check its indentation")
	} else if p.HTTPGet != nil {
		checkOneOf(c, where.field("httpGet", "scheme"), p.HTTPGet.Scheme, corev1.URISchemeHTTP, corev1.URISchemeHTTPS)
		if p.HTTPGet.Port.Type == intstr.String {
			c.checkValid(where.field("httpGet", "port"), "the port's name", validation.IsValidPortName(p.HTTPGet.Port.StrVal))
		}
	}
	if min(p.InitialDelaySeconds, p.TimeoutSeconds, p.PeriodSeconds, p.SuccessThreshold, p.FailureThreshold) < 0 {
		c.invalid(where, "the %s has a negative number", p.name).hint("correct it")
	}
	if p.SuccessThreshold > 1 && p.name != "readinessProbe" {
		c.invalid(where.field("successThreshold"), "the successThreshold of a %s must be 1", p.name).hint("delete it")
	}
	if p.TerminationGracePeriodSeconds != nil && p.name == "readinessProbe" {
		c.invalid(where.field("terminationGracePeriodSeconds"), "a readinessProbe has no grace period").hint("delete it")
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
		if path.IsAbs(mount.SubPath) || slices.Contains(strings.Split(mount.SubPath, "/"), "..") {
			c.invalid(item.field("subPath"), "a subPath must be relative, and without \"..\"").
				hint("give the path within the volume")
		}
		checkOneOf(c, item.field("mountPropagation"), ptr.Deref(mount.MountPropagation, ""), corev1.MountPropagationNone,
			corev1.MountPropagationHostToContainer, corev1.MountPropagationBidirectional)
	}
}
