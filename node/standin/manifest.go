// Package standin describes the second API server that serves while the real one is replaced,
// and says where there cannot be one. docs/stand-in.md explains the design.
package standin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kubestep/manifest"
)

// Name is the stand-in pod's name. Its container keeps the real one's.
const Name = "kubestep-stand-in"

// graceSeconds is for a stand-in that kubestep does not kill early. With watches open, it takes all of that time.
const graceSeconds int64 = 10

const heading = "# Written by kubestep for one change of the API server. Its next run removes this file.\n"

// Manifest returns the stand-in for an API server's manifest, to be kept at path and to listen on port.
// If etcd servers are given, it uses those instead of the manifest's.
func Manifest(apiServer manifest.File, path string, port int, etcdServers ...string) (manifest.File, error) {
	realPort, err := SecurePort(apiServer)
	if err != nil {
		return manifest.File{}, err
	}
	if port < 1 || port > 65535 || port == realPort {
		return manifest.File{}, fmt.Errorf("a stand-in for port %d cannot listen on port %d", realPort, port)
	}
	if err := checkCommandLine(apiServer); err != nil {
		return manifest.File{}, err
	}

	pod := apiServer.Pod.DeepCopy()
	server := pod.Spec.Containers[apiServer.ContainerIndex()]
	flags := overrides(apiServer, realPort, port)
	if log, ok := auditLogOf(apiServer); ok {
		flags["audit-log-path"] = log.mount(pod, &server)
	}
	flags["goaway-chance"] = "0.02" // the most that it allows; a busy client has then left by the time it stops
	if len(etcdServers) > 0 {
		flags["etcd-servers"] = strings.Join(etcdServers, ",")
	}
	setFlags(&server, flags)
	if err := errors.Join(movePort(&server, realPort, port), disableMultipath(&server)); err != nil {
		return manifest.File{}, err
	}
	shrinkRequests(&server.Resources)
	if server.Lifecycle != nil {
		server.Lifecycle.PreStop = nil // the hook waits for load balancers, and none sends traffic to the stand-in's port
	}

	pod.ObjectMeta = metadata(pod.ObjectMeta)
	pod.Spec.Containers = []corev1.Container{server}
	pod.Spec.InitContainers = slices.DeleteFunc(pod.Spec.InitContainers, isSidecar)
	pod.Spec.Resources = nil
	pod.Spec.TerminationGracePeriodSeconds = new(graceSeconds)
	data, err := yaml.Marshal(pod)
	if err != nil {
		return manifest.File{}, err
	}
	standIn := manifest.Parse(path, append([]byte(heading), data...))
	if standIn.Err != nil {
		return manifest.File{}, standIn.Err
	}
	if got, _ := standIn.Flag("secure-port"); got != strconv.Itoa(port) {
		return manifest.File{}, errors.New("flags added to the end of its command line would not reach the API server")
	}
	return standIn, nil
}

// metadata keeps no label, since kubeadm, kubestep and monitoring all find API servers by them.
// It keeps annotations that are not kubeadm's, since they may name a security profile.
func metadata(original metav1.ObjectMeta) metav1.ObjectMeta {
	maps.DeleteFunc(original.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "kubeadm.") })
	return metav1.ObjectMeta{
		Name:        Name,
		Namespace:   original.Namespace,
		Labels:      map[string]string{"app.kubernetes.io/name": Name},
		Annotations: original.Annotations,
	}
}

func isSidecar(c corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// disableMultipath gets the server a plain TCP listener. From Go 1.24 it would be a
// multipath one, to which the kernel does not steer.
func disableMultipath(server *corev1.Container) error {
	const name, setting = "GODEBUG", "multipathtcp=0"
	for i, variable := range slices.Backward(server.Env) {
		if variable.Name != name {
			continue
		}
		if variable.ValueFrom != nil {
			return errors.New("its GODEBUG is known only at run time, and the stand-in has to add to it")
		}
		server.Env[i].Value = strings.TrimPrefix(variable.Value+","+setting, ",")
		return nil
	}
	server.Env = append(server.Env, corev1.EnvVar{Name: name, Value: setting})
	return nil
}

// shrinkRequests lowers the resource requests, because the kubelet evicts other pods to admit a static one.
// With no CPU request, the stand-in would get too little CPU while the real server starts. Limits are kept.
func shrinkRequests(resources *corev1.ResourceRequirements) {
	requests := corev1.ResourceList{}
	for name := range resources.Limits {
		if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			requests[name] = resource.Quantity{} // a missing request would default to the limit
		}
	}
	cpu := resource.MustParse("250m") // kubeadm's request for an API server
	for _, list := range []corev1.ResourceList{resources.Requests, resources.Limits} {
		if given, ok := list[corev1.ResourceCPU]; ok && given.Cmp(cpu) < 0 {
			cpu = given
		}
	}
	requests[corev1.ResourceCPU] = cpu
	resources.Requests = requests
}
