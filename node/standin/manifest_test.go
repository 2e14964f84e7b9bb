package standin

import (
	"errors"
	"net"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
)

const testPort = 16443

type change func(*corev1.Pod, *corev1.Container)

// apiServer is kubeadm 1.34's manifest with some changes.
func apiServer(t *testing.T, changes ...change) manifest.File {
	t.Helper()
	file := manifest.Read("../../testdata/manifests/kubeadm-1.34/kube-apiserver.yaml")
	if file.Err != nil {
		t.Fatal(file.Err)
	}
	for _, apply := range changes {
		if apply != nil {
			apply(file.Pod, &file.Pod.Spec.Containers[0])
		}
	}
	data, err := yaml.Marshal(file.Pod)
	if err != nil {
		t.Fatal(err)
	}
	return manifest.Parse(file.Path, data)
}

func flags(more ...string) change {
	return func(_ *corev1.Pod, c *corev1.Container) { c.Command = append(c.Command, more...) }
}

func tag(version string) change {
	return func(_ *corev1.Pod, c *corev1.Container) { c.Image = "registry.k8s.io/kube-apiserver:" + version }
}

// merged lays YAML over the container.
func merged(t *testing.T, text string) change {
	return func(_ *corev1.Pod, c *corev1.Container) {
		if err := yaml.UnmarshalStrict([]byte(text), c); err != nil {
			t.Fatal(err)
		}
	}
}

func mounted(onHost, inContainer string) change {
	return func(pod *corev1.Pod, c *corev1.Container) {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: "added", MountPath: inContainer})
		pod.Spec.Volumes = append(pod.Spec.Volumes,
			corev1.Volume{Name: "added", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: onHost}}})
	}
}

func sidecars(pod *corev1.Pod, _ *corev1.Container) {
	pod.Spec.InitContainers = []corev1.Container{
		{Name: "prepare", Image: "prepare"},
		{Name: "kms", Image: "kms", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
	}
	pod.Spec.Containers = slices.Insert(pod.Spec.Containers, 0, corev1.Container{Name: "tunnel", Image: "tunnel"})
}

func standInFor(t *testing.T, file manifest.File) manifest.File {
	t.Helper()
	standIn, err := Manifest(file, "/run/kubestep/"+Name+".yaml", testPort)
	if err != nil {
		t.Fatal(err)
	}
	return standIn
}

func TestManifestOfEveryKubeadm(t *testing.T) {
	paths, _ := filepath.Glob("../../testdata/manifests/*/kube-apiserver.yaml")
	if len(paths) == 0 {
		t.Fatal("no manifests")
	}
	for _, path := range paths {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			original := manifest.Read(path)
			standIn := standInFor(t, original)
			if !reflect.DeepEqual(original.Pod, manifest.Read(path).Pod) {
				t.Error("the original was changed")
			}
			if standIn.PodID() != "kube-system/"+Name || standIn.Image() != original.Image() {
				t.Errorf("got %s with %s", standIn.PodID(), standIn.Image())
			}
			for _, word := range []string{"kubeadm", "component:", "tier:", "ort: 6443", "port=6443"} {
				if strings.Contains(string(standIn.Data), word) {
					t.Errorf("%q is left in\n%s", word, standIn.Data)
				}
			}
			c := standIn.Container()
			for _, probe := range []*corev1.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
				if probe.HTTPGet.Port != intstr.FromInt(testPort) {
					t.Errorf("a probe asks %s", &probe.HTTPGet.Port)
				}
			}
			for _, argument := range original.Container().Command {
				if name := flagName(argument); name != "secure-port" && name != "audit-log-path" && !slices.Contains(c.Command, argument) {
					t.Errorf("%s is lost", argument)
				}
			}
			if findings := lint.Check([]manifest.File{standIn}, lint.Options{}); lint.HasError(findings) {
				t.Errorf("lint finds %v", findings)
			}
			if found, err := manifest.Find([]manifest.File{original, standIn}, manifest.APIServer); err != nil || found.Path != path {
				t.Errorf("beside the stand-in, the API server is %s, %v", found.Path, err)
			}
		})
	}
}

func TestManifestFlags(t *testing.T) {
	for name, test := range map[string]struct {
		change change
		want   flagValues // "" for a flag that must be absent
	}{
		"stock": {nil, flagValues{
			"secure-port": "16443", "endpoint-reconciler-type": "none", "external-hostname": "192.0.2.10:6443",
			"shutdown-watch-termination-grace-period": "", "audit-log-path": "",
		}},
		"other spellings": {
			flags("--endpoint_reconciler_type", "lease", "--shutdown-send-retry-after", "--secure-port", "6443", "--shutdown-delay-duration=70s", "-v", "2"),
			flagValues{"secure-port": "16443", "endpoint-reconciler-type": "none", "shutdown-send-retry-after": "false", "shutdown-delay-duration": "0s", "v": "2"},
		},
		"behind go-runner": {
			func(_ *corev1.Pod, c *corev1.Container) {
				c.Command, c.Args = []string{"/go-runner", "--log-file=/x"}, c.Command
			},
			flagValues{"secure-port": "16443", "allow-privileged": "true"},
		},
		"the image's entry point": {
			func(_ *corev1.Pod, c *corev1.Container) { c.Command, c.Args = nil, []string{"--secure-port=6443"} },
			flagValues{"secure-port": "16443", "external-hostname": ""},
		},
		"IPv6":                 {flags("--advertise-address=2001:db8::1"), flagValues{"external-hostname": "[2001:db8::1]:6443"}},
		"a host name":          {flags("--external-hostname=api.example"), flagValues{"external-hostname": "api.example:6443"}},
		"a host name and port": {flags("--external-hostname=api.example:443"), flagValues{"external-hostname": "api.example:443"}},
		"audit to stdout":      {flags("--audit-log-path=-"), flagValues{"audit-log-path": "-"}},
	} {
		t.Run(name, func(t *testing.T) {
			standIn := standInFor(t, apiServer(t, test.change))
			for name, want := range test.want {
				if got := strings.Join(argv.Resolve(standIn.Container()).Values(name), " and "); got != want {
					t.Errorf("--%s is %q, want %q", name, got, want)
				}
			}
			if words := standIn.Container().Command; slices.Contains(words, "lease") || slices.Contains(words, "6443") {
				t.Errorf("a value has lost its flag in %q", words)
			}
		})
	}
}

func TestManifestAuditLog(t *testing.T) {
	for name, test := range map[string]struct {
		mount     change
		log, want string
	}{
		"in a directory": {mounted("/var/log/k8s", "/logs"), "/logs/audit.log", "/var/log/k8s/audit.stand-in.log"},
		"no extension":   {mounted("/var/log/k8s.d", "/logs.d"), "/logs.d/audit", "/var/log/k8s.d/audit.stand-in"},
		"mounted alone":  {mounted("/var/log/api.json", "/audit.log"), "/audit.log", "/var/log/api.stand-in.json"},
	} {
		t.Run(name, func(t *testing.T) {
			standIn := standInFor(t, apiServer(t, test.mount, flags("--audit-log-path", test.log)))
			if got, _ := standIn.HostPath(flag(standIn, "audit-log-path")); got != test.want {
				t.Errorf("the log is %q on the node, want %q", got, test.want)
			}
		})
	}
}

func TestManifestLeavesOutWhatWouldClash(t *testing.T) {
	pod := standInFor(t, apiServer(t,
		merged(t, `{
			env: [{name: GODEBUG, value: "x509sha1=1"}],
			lifecycle: {preStop: {sleep: {seconds: 30}}},
			ports: [{name: probe-port, containerPort: 6443, hostPort: 6443}, {containerPort: 8132}],
			resources: {requests: {cpu: 2, memory: 4Gi}, limits: {memory: 8Gi}}}`),
		func(pod *corev1.Pod, _ *corev1.Container) { pod.UID, pod.Annotations["profile"] = "frozen", "strict" },
		sidecars,
	)).Pod
	if len(pod.Spec.Containers) != 1 || len(pod.Spec.InitContainers) != 1 || pod.Spec.InitContainers[0].Name != "prepare" {
		t.Fatalf("got containers %v after %v", pod.Spec.Containers, pod.Spec.InitContainers)
	}
	if pod.UID != "" || !cmp.Equal(pod.Annotations, map[string]string{"profile": "strict"}) {
		t.Errorf("got metadata %v", pod.ObjectMeta)
	}
	var want corev1.Container
	merged(t, `{
		env: [{name: GODEBUG, value: "x509sha1=1,multipathtcp=0"}],
		lifecycle: {},
		ports: [{name: probe-port, containerPort: 16443, protocol: TCP}],
		resources: {requests: {cpu: 250m, memory: 0}, limits: {memory: 8Gi}}}`)(nil, &want)
	c := pod.Spec.Containers[0]
	if diff := cmp.Diff(want, corev1.Container{Env: c.Env, Lifecycle: c.Lifecycle, Ports: c.Ports, Resources: c.Resources}); diff != "" {
		t.Error(diff)
	}
}

func TestManifestRefuses(t *testing.T) {
	const podIP = `env: [{name: X, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]`
	for want, file := range map[string]manifest.File{
		"shell script":                apiServer(t, merged(t, `command: [sh, -c, "exec kube-apiserver --secure-port=6443"]`)),
		`"$(X)" is known only at`:     apiServer(t, merged(t, podIP), flags("$(X)")),
		`path=/$(X)" is known only`:   apiServer(t, merged(t, podIP), flags("--audit-log-path=/$(X)")),
		"is not a port number":        apiServer(t, merged(t, podIP), flags("--secure-port=$(X)")),
		"GODEBUG is known only":       apiServer(t, merged(t, strings.Replace(podIP, "X", "GODEBUG", 1))),
		"would not reach":             apiServer(t, flags("--")),
		"does not ask port 6443":      apiServer(t, merged(t, `livenessProbe: {httpGet: {port: 3990}}`)),
		"over HTTP or TCP":            apiServer(t, merged(t, `livenessProbe: {httpGet: null, exec: {command: [curl]}}`)),
		"cannot listen on port 16443": apiServer(t, flags("--secure-port=16443")),
		"does not run kube-apiserver": manifest.Read("../../testdata/manifests/kubeadm-1.34/etcd.yaml"),
		"broken":                      {Err: errors.New("broken")},
	} {
		if _, err := Manifest(file, Name, testPort); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestFreePortSkipsOneInUse(t *testing.T) {
	first, err := FreePort()
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(first))
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	if second, err := FreePort(); err != nil || second == first {
		t.Errorf("with %d in use, got %d, %v", first, second, err)
	}
}
