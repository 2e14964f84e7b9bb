package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kubestep/manifest"
)

func stock(t *testing.T, component manifest.Component, edits ...string) manifest.File {
	t.Helper()
	name := string(component) + ".yaml"
	data, err := os.ReadFile("../testdata/manifests/kubeadm-1.34/" + name)
	must(t, err)
	file := manifest.Parse(name, []byte(strings.NewReplacer(edits...).Replace(string(data))))
	must(t, file.Err)
	return file
}

func TestLocalMembersTellALoadBalancer(t *testing.T) {
	for server, want := range map[string]bool{
		"https://192.0.2.10:6443":  true,
		"https://127.0.0.1:6443":   true,
		"https://cp1:6443":         true,
		"https://127.0.0.1:16443":  false,
		"https://192.0.2.100:6443": false,
		"https://api.example:6443": false,
		"":                         false,
	} {
		kubeconfig := filepath.Join(t.TempDir(), "scheduler.conf")
		must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
			"{current-context: a, contexts: [{name: a, context: {cluster: b}}], clusters: [{name: b, cluster: {server: %q}}]}", server), 0o600))
		files := []manifest.File{
			stock(t, manifest.APIServer),
			stock(t, manifest.Scheduler, " path: /etc/kubernetes/scheduler.conf", " path: "+kubeconfig),
		}
		if got := LocalMembers("cp1", files)[1]; got.LocalOnly != want {
			t.Errorf("with the server %q: %+v", server, got)
		}
	}
}

func TestMembersReadTheEmulatedVersion(t *testing.T) {
	for _, value := range []string{"1.33", "kube=1.33", "other=1.2,kube=1.33"} {
		file := stock(t, manifest.APIServer, "--allow-privileged=true", "--emulated-version="+value)
		if got := Members("cp1", []manifest.File{file})[0]; got.Emulated != v("1.33.0") {
			t.Errorf("%s: %+v", value, got)
		}
	}
}

func TestServerURL(t *testing.T) {
	for flag, want := range map[string]string{
		"--advertise-address=192.0.2.10":  "https://192.0.2.10:6443",
		"--advertise-address=2001:db8::1": "https://[2001:db8::1]:6443",
		"--bind-address=0.0.0.0":          "https://127.0.0.1:6443",
	} {
		if got := ServerURL([]manifest.File{stock(t, manifest.APIServer, "--advertise-address=192.0.2.10", flag)}); got != want {
			t.Errorf("%s: got %s, want %s", flag, got, want)
		}
	}
}

func TestSSHOverVIP(t *testing.T) {
	files := []manifest.File{stock(t, manifest.APIServer), manifest.Parse("broken.yaml", []byte("[")), manifest.Parse("kube-vip.yaml", []byte(
		`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "kube-vip"}, "spec": {"containers": [
		{"name": "kube-vip", "image": "kube-vip:v1.0.0", "env": [{"name": "address", "value": "192.0.2.100"}]}]}}`))}
	wantRules(t, SSHOverVIP(files, "192.0.2.1 50000 192.0.2.100 22"), ruleSSHOverVIP)
	wantRules(t, SSHOverVIP(files, "192.0.2.1 50000 ::ffff:192.0.2.100 22"), ruleSSHOverVIP)
	wantRules(t, SSHOverVIP(files, "192.0.2.100 50000 192.0.2.10 22"))
	wantRules(t, SSHOverVIP(files, ""))
}
