package clustertest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubestep/manifest"
)

const (
	nodesPath = "/api/v1/nodes"
	podsPath  = "/api/v1/namespaces/kube-system/pods"
)

// Do makes a request that must succeed, and returns the response. The body is JSON, or a merge patch for PATCH.
func (c *Cluster) Do(method, path, body string) string {
	c.t.Helper()
	answer, err := c.request(method, c.Server.URL+path, []byte(body))
	c.must(err)
	return answer
}

func (c *Cluster) request(method, url string, body []byte) (string, error) {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", fmt.Errorf("%s %s: %s: %s", method, url, response.Status, answer)
	}
	return string(answer), err
}

func (c *Cluster) create(path string, object metav1.Object) error {
	body, err := json.Marshal(object)
	if err == nil {
		_, err = c.request(http.MethodPost, c.Server.URL+path, body)
	}
	return err
}

// SetKubeadmConfig creates kubeadm-config with a ClusterConfiguration.
func (c *Cluster) SetKubeadmConfig(text string) {
	c.t.Helper()
	c.must(c.create("/api/v1/namespaces/kube-system/configmaps", &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "kubeadm-config"}, Data: map[string]string{"ClusterConfiguration": text},
	}))
}

// AddControlPlane adds a node whose API server is s, with the Ready mirror pods of its Manifests.
func (c *Cluster) AddControlPlane(name string, s *APIServer) {
	c.t.Helper()
	node := newNode(name, s.Version)
	node.Labels["node-role.kubernetes.io/control-plane"] = ""
	c.must(c.create(nodesPath, node))
	for _, file := range c.Manifests(s) {
		pod := file.Pod.DeepCopy()
		pod.Name, pod.Spec.NodeName, pod.Spec.Priority = pod.Name+"-"+name, name, nil
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.MirrorPodAnnotationKey, "hash")
		c.must(c.create(podsPath, pod))
		c.Do(http.MethodPatch, podsPath+"/"+pod.Name+"/status",
			`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)
	}
}

var ipAddress = regexp.MustCompile(`\b\d+\.\d+\.\d+\.\d+([:\s])`)

// Manifests returns kubeadm's manifests for a server's release, with that server's address.
func (c *Cluster) Manifests(s *APIServer) []manifest.File {
	c.t.Helper()
	version, err := manifest.ParseVersion(s.Version)
	c.must(err)
	_, thisFile, _, _ := runtime.Caller(0)
	dir := filepath.Join(filepath.Dir(thisFile), "../../testdata/manifests", "kubeadm-"+version.Series())
	var files []manifest.File
	for _, component := range manifest.Components() {
		name := string(component) + ".yaml"
		data, err := os.ReadFile(filepath.Join(dir, name))
		c.must(err)
		text := strings.ReplaceAll(ipAddress.ReplaceAllString(string(data), "127.0.0.1$1"), "6443", s.Port)
		file := manifest.Parse(name, []byte(text))
		c.must(file.Err)
		if component.IsKubernetes() {
			file, err = file.WithImage(file.Image().WithVersion(version))
			c.must(err)
		}
		files = append(files, file)
	}
	return files
}

// AddWorkers adds nodes called prefix-0001 and so on, each with a kube-proxy of its kubelet's version.
func (c *Cluster) AddWorkers(prefix string, count int, version string) {
	c.t.Helper()
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		name := fmt.Sprintf("%s-%04d", prefix, i+1)
		group.Go(func() error { return c.create(nodesPath, newNode(name, version)) })
		group.Go(func() error { return c.create(podsPath, newProxy(name, version)) })
	}
	c.must(group.Wait())
}

// newNode lists 50 images, as a busy node does; they are most of its size.
func newNode(name, version string) *corev1.Node {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
	}
	node.Status.NodeInfo.KubeletVersion = "v" + version
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
	for i := range 50 {
		image := fmt.Sprintf("registry.example/team/application-%d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{fmt.Sprintf("%s@sha256:%064d", image, i), image + ":v1.2.3"}, SizeBytes: 100 << 20,
		})
	}
	return node
}

func newProxy(node, version string) *corev1.Pod {
	container := corev1.Container{
		Name: "kube-proxy", Image: "registry.k8s.io/kube-proxy:v" + version,
		Command: []string{"/usr/local/bin/kube-proxy", "--config=/var/lib/kube-proxy/config.conf"},
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "kube-proxy-" + node + "-x"},
		Spec:       corev1.PodSpec{NodeName: node, HostNetwork: true},
	}
	for i, path := range []string{"/var/lib/kube-proxy", "/run/xtables.lock", "/lib/modules"} {
		name := fmt.Sprint("volume-", i)
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{
			Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}},
		})
	}
	pod.Spec.Containers = []corev1.Container{container}
	return pod
}
