//go:build integration

package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"kubestep/cluster/clustertest"
	"kubestep/internal/disk"
	"kubestep/internal/labtest"
	"kubestep/node/kubelet"
)

func TestStatusOfALiveCluster(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	self, err := kubelet.Discover(kubelet.Overrides{})
	check(err)
	api := clustertest.Start(t, "1.34")
	api.AddControlPlane(self.NodeName, api.Server)
	api.AddWorkers("worker", 2, "1.32.3")
	api.SetKubeadmConfig("{kind: ClusterConfiguration, kubernetesVersion: v1.33.4, networking: {podSubnet: 10.244.0.0/16}}")
	t.Setenv("PATH", filepath.Dir(labtest.Kube(t, "1.33", "kubectl")))

	manifests, state := t.TempDir(), t.TempDir()
	// A pattern that starts with ! must not match.
	expect := func(code exitCode, patterns ...string) {
		t.Helper()
		var out strings.Builder
		got := Run([]string{"status", "--kubeconfig", api.Kubeconfig, "--manifests-dir", manifests, "--state-dir", state}, Streams{Out: &out, Err: &out})
		for _, pattern := range patterns {
			pattern, absent := strings.CutPrefix(pattern, "!")
			if regexp.MustCompile("(?m)"+pattern).MatchString(out.String()) == absent {
				t.Errorf("%q should match: %v", pattern, !absent)
			}
		}
		if got != int(code) || t.Failed() {
			t.Fatalf("exit code %d, want %d:\n%s", got, code, &out)
		}
	}

	expect(exitOK, `^kubelet +2 nodes +1\.32\.3 +1\.31-1\.34 +ok$`, `^kubectl +\(local\) +1\.33\.\d+ +1\.33-1\.35 +ok$`,
		`\[kubeadm-version-stale\]`, `\[leader-missing\]`, `!This node`, `!kubeadm would`)

	for _, file := range api.Manifests(api.Server) {
		text := strings.Replace(string(file.Data), "--allow-privileged=true", "--allow-privileged=false", 1)
		check(os.WriteFile(filepath.Join(manifests, file.Name()), []byte(text), 0o600))
	}
	expect(exitOK, `^This node`, `^kube-apiserver\.yaml:\d+: warning: kubeadm would change --allow-privileged from false to true`)

	check(os.MkdirAll(filepath.Join(state, "runs", "1"), 0o700))
	check(os.WriteFile(filepath.Join(state, "runs", "1", "run.json"),
		[]byte(`{"format": 1, "id": "1", "outcome": "unfinished", "command": "kubestep upgrade --to 1.34.9"}`), 0o600))
	expect(exitRefused, `run 1 on this node was interrupted`, `^ +kubestep upgrade --to 1\.34\.9$`)
	release, err := disk.Lock(manifests)
	check(err)
	defer release()
	expect(exitOK, `!interrupted`)

	api.Server.Kill()
	expect(exitRefused, `connection refused.*\[cluster-unreachable\]`, `^kube-scheduler +\S+ +1\.34\.\d+ +1\.33-1\.34 +ok$`)
}

// BenchmarkStatus measures the whole process, against an API server that shares the machine with it.
func BenchmarkStatus(b *testing.B) {
	api := clustertest.Start(b, "1.34")
	api.AddControlPlane("cp1", api.Server)
	api.AddWorkers("worker", 5000, "1.33.4")
	var peak int64
	for b.Loop() {
		cmd := exec.Command("kubestep", "status", "--kubeconfig", api.Kubeconfig, "--manifests-dir", b.TempDir())
		cmd.Env = []string{"PATH=" + filepath.Dir(labtest.Kube(b, "1.34", "kubectl"))}
		output, err := cmd.CombinedOutput()
		if err != nil || strings.Count(string(output), " 5000 nodes ") != 2 {
			b.Fatalf("%v:\n%s", err, output)
		}
		peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	if runtime.GOOS == "linux" { // where the unit is KiB
		b.ReportMetric(float64(peak)*1024/1e6, "peak-MB")
	}
}
