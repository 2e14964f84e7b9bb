package kubelet

import (
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const (
	configFile = "/var/lib/kubelet/config.yaml"
	containerd = "unix:///run/containerd/containerd.sock"
	crio       = "unix:///run/crio/crio.sock"
)

func TestDiscover(t *testing.T) {
	type layers = []files
	for name, test := range map[string]struct {
		node layers
		want func(*Config)
	}{
		"no kubelet at all": {nil, func(c *Config) { c.Kubeconfig = "/etc/kubernetes/kubelet.conf" }},
		"stopped, as kubeadm left it": {
			layers{{
				configFile:                           "staticPodPath: /etc/kubernetes/manifests/\ncgroupDriver: systemd\n",
				kubeadmInstanceConfig:                "containerRuntimeEndpoint: " + crio,
				"/var/lib/kubelet/kubeadm-flags.env": `KUBELET_KUBEADM_ARGS="--root-dir=/first --image-service-endpoint=/i.sock"`,
				"/etc/default/kubelet":               "KUBELET_EXTRA_ARGS=--root-dir /data --kubeconfig=\n",
			}},
			func(c *Config) {
				c.ConfigFile, c.StaticPodPath, c.CgroupDriver, c.RootDir = configFile, "/etc/kubernetes/manifests", Systemd, "/data"
				c.RuntimeEndpoint, c.ImageEndpoint = crio, "unix:///i.sock"
			},
		},
		"flags beat drop-ins, which beat the file": {
			layers{running(7, "--config", "/k/c.json", "--config_dir=/k/d", "--cgroup-driver=systemd", "--", "--root-dir=/no"), {
				"/k/c.json":           `{"staticPodPath": "pods", "podLogsDir": "/a", "cgroupDriver": "cgroupfs", "ImageServiceEndpoint": "/wrong-case"}`,
				"/k/d/10.conf":        "podLogsDir: /b\ncontainerRuntimeEndpoint: /run/crio/crio.sock",
				"/k/d/20/deep.conf":   "podLogsDir: /c",
				"/k/d/30.conf.bak":    "podLogsDir: /d",
				kubeadmInstanceConfig: "imageServiceEndpoint: /unread",
			}},
			func(c *Config) {
				c.Running, c.PID, c.ConfigFile, c.CgroupDriver = true, 7, "/k/c.json", Systemd
				c.StaticPodPath, c.PodLogsDir, c.RuntimeEndpoint, c.ImageEndpoint = "/k/pods", "/c", crio, crio
			},
		},
		"paths from its working directory": {
			layers{running(7, "--pod-manifest-path=pods", "--root-dir=../state"), {"/proc/7/cwd": "-> /srv/k"}},
			func(c *Config) { c.Running, c.PID, c.StaticPodPath, c.RootDir = true, 7, "/srv/k/pods", "/srv/state" },
		},
		"the oldest of this node's kubelets": {
			layers{
				running(5), running(7), running(11, "--version"),
				running(12), {"/proc/12/status": "Uid:\t0\nNSpid:\t12\t300\n"}, // a nested node's
				running(13), {"/proc/13/status": "Uid:\t54321\nNSpid:\t13\n"},
				running(14), {"/proc/14/exe": "-> /bin/sleep"},
				running(15), {"/proc/15/cmdline": ""}, // a zombie
			},
			func(c *Config) { c.Running, c.PID = true, 7 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := Config{RuntimeEndpoint: containerd, ImageEndpoint: containerd, PodLogsDir: "/var/log/pods", RootDir: "/var/lib/kubelet", CgroupDriver: Cgroupfs, ImageGCThreshold: 85}
			test.want(&want)
			got, err := discover(newNode(t, test.node...))
			check(t, err)
			if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Config{}, "NodeName", "launch", "start")); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestDiscoverNamesWhatItCannotRead(t *testing.T) {
	for want, node := range map[string]files{
		"/gone.yaml":           running(7, "--config=/gone.yaml"),
		"--config-dir":         running(7, "--config-dir=/gone"),
		configFile:             {configFile: "staticPodPath: [1"},
		kubeadmInstanceConfig:  {kubeadmInstanceConfig: "podLogsDir: {}"},
		"/etc/default/kubelet": {"/etc/default/kubelet/a-directory": ""},
	} {
		if _, err := discover(newNode(t, node)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestNodeName(t *testing.T) {
	host, err := os.Hostname()
	check(t, err)
	kubeconfig := func(user string) files {
		return files{"/k/kubeconfig": fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {user: u}}, {name: d, context: {user: v}}],
			users: [{name: v, user: {client-certificate: /other}}, {name: u, user: {%s}}]}`, user)}
	}
	rotated := files{"/var/lib/kubelet/pki/kubelet-client-current.pem": certificate(t, "system:node:rotated")}
	inline := kubeconfig("client-certificate-data: " + base64.StdEncoding.EncodeToString([]byte(certificate(t, "system:node:inline"))))
	for name, test := range map[string]struct {
		flag string
		node []files
		want string
	}{
		"standalone":             {"", nil, strings.ToLower(host)},
		"the flag":               {"--hostname-override=CP1", []files{inline}, "cp1"},
		"an external cloud":      {"--hostname-override=cp1 --cloud-provider=external", []files{inline}, "cp1"},
		"an in-tree cloud":       {"--hostname-override=cp1 --cloud-provider=aws", []files{inline}, "inline"},
		"the kubeconfig's":       {"", []files{inline, rotated}, "inline"},
		"a file beside it":       {"", []files{kubeconfig("client-certificate: n.pem"), {"/k/n.pem": certificate(t, "system:node:beside")}}, "beside"},
		"not a node's":           {"", []files{kubeconfig("client-certificate: n.pem"), {"/k/n.pem": certificate(t, "admin")}, rotated}, "rotated"},
		"a kubeconfig in pieces": {"", []files{{"/k/kubeconfig": "{"}, rotated}, "rotated"},
	} {
		kubelet := running(7, append(strings.Fields(test.flag), "--kubeconfig=/k/kubeconfig")...)
		if got, err := discover(newNode(t, append(test.node, kubelet)...)); err != nil || got.NodeName != test.want {
			t.Errorf("%s: got %q, %v; want %q", name, got.NodeName, err, test.want)
		}
	}
}

func TestEnvironmentFile(t *testing.T) {
	for text, want := range map[string][]string{
		"A=--a --b  \r\n":                    {"--a", "--b"},
		"# A=no\n; A=no\nnonsense\n A = --a": {"--a"},
		"A=--a\nA=--b\nexport A=--c":         {"--b"},
		"A=\"--a\n--b\"\nB=--c":              {"--a", "--b"},
		"A=--a \\\n --b":                     {"--a", "--b"},
		`A="--a=\"x\" --b=$HOME"`:            {"--a=x", "--b=$HOME"},
		`A=--labels='a' # not a comment`:     {"--labels=a", "#", "not", "a", "comment"},
		"A='--a\n--b'":                       {"--a", "--b"},
		"A=\nB=--b":                          nil,
		"A=":                                 nil,
	} {
		if got := strings.Fields(launch{env: parseEnvironmentFile(text)}.getenv("A")); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
