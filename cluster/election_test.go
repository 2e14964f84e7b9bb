package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"kubestep/manifest"
)

func TestElectionOf(t *testing.T) {
	dir := t.TempDir()
	for _, test := range []struct{ flags, config, want string }{
		{"--v=1", "", "kube-system/kube-scheduler false"},
		{"--leader-elect=false", "", "kube-system/kube-scheduler true"},
		{"--config=/c/file", "leaderElection: {leaderElect: false}", "kube-system/kube-scheduler true"},
		{"--config=/c/file", "leaderElection: {resourceName: a, resourceNamespace: b}", "b/a false"},
		{"--config=/c/file, --leader-elect, --leader-elect-resource-name=c", "leaderElection: {leaderElect: false, resourceName: a}", "kube-system/c false"},
	} {
		must(t, os.WriteFile(filepath.Join(dir, "file"), []byte(test.config), 0o600))
		e := ElectionOf(manifest.Parse("kube-scheduler.yaml", fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: kube-scheduler}
spec: {
  containers: [{name: kube-scheduler, image: a, command: [kube-scheduler, %s], volumeMounts: [{name: c, mountPath: /c}]}],
  volumes: [{name: c, hostPath: {path: %q}}]}`, test.flags, dir)))
		if got := fmt.Sprint(e.Namespace, "/", e.Name, " ", e.Disabled); got != test.want {
			t.Errorf("%s with %q: got %s, want %s", test.flags, test.config, got, test.want)
		}
	}
}
