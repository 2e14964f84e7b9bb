package cli

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// BenchmarkLintOffline times the whole process, whose budget for four manifests is 100 ms and 60 MB.
func BenchmarkLintOffline(b *testing.B) {
	program := filepath.Join(b.TempDir(), "kubestep")
	if output, err := exec.Command("go", "build", "-o", program, "kubestep/cmd/kubestep").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	for _, c := range []struct {
		name string
		args []string
		want exitCode
	}{
		{"sound", []string{"../../../testdata/manifests/edited"}, exitOK},
		{"removed-flags", []string{"--to=1.37.0", "--etcd=3.7.4", "../../../testdata/manifests/kubeadm-1.33"}, exitRefused},
	} {
		b.Run(c.name, func(b *testing.B) {
			var peakKiB int64
			for b.Loop() {
				cmd := exec.Command(program, append([]string{"lint", "--offline"}, c.args...)...)
				if output, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != int(c.want) {
					b.Fatalf("%v: %s", cmd.ProcessState, output)
				}
				peakKiB = max(peakKiB, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
			}
			b.ReportMetric(float64(peakKiB)*1024/1e6, "peak-MB")
		})
	}
}
