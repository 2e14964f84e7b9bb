package cluster

import (
	"cmp"
	"net"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubestep/cluster/skew"
	"kubestep/manifest"
)

func (inv *Inventory) addNode(object *corev1.Node) { inv.Nodes = append(inv.Nodes, newNode(object)) }

func newNode(object *corev1.Node) Node {
	node := Node{Name: object.Name, Cordoned: object.Spec.Unschedulable, Patches: object.Annotations[patchesAnnotation]}
	node.Patched = slices.Collect(strings.FieldsSeq(object.Annotations[patchedAnnotation]))
	node.Ready = slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	for _, role := range []string{"control-plane", "master"} {
		if _, ok := object.Labels["node-role.kubernetes.io/"+role]; ok {
			node.ControlPlane = true
		}
	}
	// Text that does not parse leaves the zero Version, which means unknown.
	node.Kubelet, _ = manifest.ParseVersion(object.Status.NodeInfo.KubeletVersion)
	node.Finished, _ = manifest.ParseVersion(object.Annotations[finishedAnnotation])
	for _, address := range object.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && node.address == "" {
			node.address = address.Address
		}
	}
	for _, image := range object.Status.Images {
		for _, name := range image.Names {
			if node.ControlPlane {
				node.Images = append(node.Images, manifest.Image(name))
			}
		}
	}
	return node
}

func (inv *Inventory) addPod(pod *corev1.Pod) {
	if pod.Namespace != metav1.NamespaceSystem || pod.Spec.NodeName == "" {
		return
	}
	instance := Instance{Source: FromPod, Ready: isReady(pod)}
	if file := (manifest.File{Pod: pod}); isMirror(pod) && file.Component().IsControlPlane() {
		instance.Member, instance.Image, instance.Pod = member(pod.Spec.NodeName, file), file.Image(), pod.DeepCopy()
		// kubeadm points the controller manager and the scheduler at the node's own API server.
		_, redirected := file.Flag("master")
		instance.LocalOnly = slices.Contains(elected, instance.Component) && !redirected
		inv.addStatic(instance)
		return
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return
	}
	for _, container := range pod.Spec.Containers {
		instance.Image = manifest.Image(container.Image)
		if component, version, ok := identifyContainer(container); ok {
			instance.Member = skew.Member{Component: component, Node: pod.Spec.NodeName, Version: version}
			inv.Instances = append(inv.Instances, instance)
			return
		}
	}
}

// addStatic keeps one pod for each component and node. If there are several, as with a second scheduler or a stand-in
// API server, it keeps the one named after the component.
func (inv *Inventory) addStatic(instance Instance) {
	if i := inv.index(instance.Component, instance.Node); i < 0 {
		inv.Instances = append(inv.Instances, instance)
	} else if instance.Pod.Name == string(instance.Component)+"-"+instance.Node {
		inv.Instances[i] = instance
	}
}

// isMirror also accepts a pod by its name alone, as saved output may have been stripped of annotations.
func isMirror(pod *corev1.Pod) bool {
	_, annotated := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return annotated || strings.HasSuffix(pod.Name, "-"+pod.Spec.NodeName)
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// These cloud controller managers are tagged with the Kubernetes minor that they support. Others have their own
// version numbers, which often also look like 1.x.
var kubernetesVersionedCloudManagers = []string{
	"cloud-controller-manager", "azure-cloud-controller-manager", "openstack-cloud-controller-manager",
	"cloud-provider-vsphere", "cloud-provider-oci",
}

// identifyContainer recognises kube-proxy and cloud controller managers, which are not static pods.
func identifyContainer(container corev1.Container) (component manifest.Component, version manifest.Version, ok bool) {
	const proxy, cloudManager = string(skew.KubeProxy), string(skew.CloudControllerManager)
	image := manifest.Image(container.Image)
	name := image.Name()
	switch {
	case name == proxy, container.Name == proxy && strings.HasPrefix(name, "kube-proxy-"):
		return skew.KubeProxy, image.Version(), true
	case slices.Contains(kubernetesVersionedCloudManagers, name) && image.Version().Major == 1:
		return skew.CloudControllerManager, image.Version(), true
	case strings.HasSuffix(name, cloudManager), strings.HasSuffix(container.Name, cloudManager):
		return skew.CloudControllerManager, manifest.Version{}, true
	}
	return "", manifest.Version{}, false
}

// linkPodsToNodes must be called after all nodes and pods have been added.
func (inv *Inventory) linkPodsToNodes() {
	slices.SortFunc(inv.Nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	hosts, port := map[string]bool{}, defaultPort
	for _, server := range inv.Of(manifest.APIServer) {
		hosts[server.Node] = true
		_, port = listener(manifest.File{Pod: server.Pod})
	}
	addresses := map[string]string{}
	for i := range inv.Nodes {
		node := &inv.Nodes[i]
		addresses[node.Name] = node.address
		if node.ControlPlane && !hosts[node.Name] {
			// A mirror pod is missing for a while after each restart, even though the server may be running.
			inv.Instances = append(inv.Instances, Instance{
				Member: skew.Member{Component: manifest.APIServer, Node: node.Name},
				Source: NotSeen, URL: httpsURL(node.address, port),
			})
		}
		node.ControlPlane = node.ControlPlane || hosts[node.Name]
	}
	inv.locateAPIServers(addresses)
	inv.sortInstances()
}

func (inv *Inventory) locateAPIServers(nodeAddresses map[string]string) {
	claims := map[string]int{}
	for _, server := range inv.Of(manifest.APIServer) {
		claims[httpsURL(listener(manifest.File{Pod: server.Pod}))]++
	}
	for i := range inv.Instances {
		server := &inv.Instances[i]
		if server.Component != manifest.APIServer || server.Pod == nil {
			continue
		}
		host, port := listener(manifest.File{Pod: server.Pod})
		// An address that several servers advertise is a virtual IP, and may reach any of them.
		if host == "" || claims[httpsURL(host, port)] > 1 {
			host = cmp.Or(nodeAddresses[server.Node], server.Pod.Status.HostIP)
		}
		server.URL = httpsURL(host, port)
	}
}

func httpsURL(host, port string) string {
	if host == "" {
		return ""
	}
	return (&url.URL{Scheme: "https", Host: net.JoinHostPort(host, port)}).String()
}
