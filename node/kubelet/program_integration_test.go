//go:build integration

package kubelet

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kubestep/internal/labtest"
	"kubestep/node/systemd"
)

func TestTheRealKubeletJudgesItsConfiguration(t *testing.T) {
	if _, err := Identify(t.Context(), labtest.Kube(t, "1.34", "kube-scheduler")); err == nil || !strings.Contains(err.Error(), "is not a kubelet") {
		t.Errorf("the scheduler passes for a kubelet: %v", err)
	}
	for _, release := range labtest.KubeVersions() {
		program, err := Identify(t.Context(), labtest.Kube(t, release, "kubelet"))
		if err != nil || program.Version.String() != release {
			t.Fatalf("got %+v, %v", program, err)
		}
		for _, test := range []struct{ flags, setting, want string }{
			{"--max-pods=5", "", ""},
			{"--max-pod=5", "", "unknown flag: --max-pod"},
			{"", "featureGates: {NoSuchGate: true}", "NoSuchGate"},
			{"", "imageGCHighThresholdPercent: 500", "imageGCHighThresholdPercent"},
		} {
			config, flags := filepath.Join(t.TempDir(), "config.yaml"), filepath.Join(t.TempDir(), "flags")
			for path, text := range map[string]string{
				config: "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n" + test.setting,
				flags:  `EXTRA="--v=1 ` + test.flags + `"`,
			} {
				if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			next, err := NextStart(systemd.Command{
				Argv: []string{"kubelet", "--config=${CONFIG}", "$EXTRA", "$UNSET"}, Environment: []string{"CONFIG=" + config},
				EnvironmentFiles: []string{flags, flags + "-missing"},
			})
			if err != nil {
				t.Fatal(err)
			}
			got, err := next.Try(t.Context(), program)
			if err != nil || !strings.Contains(got, test.want) || (got == "") != (test.want == "") || len(got) > 400 {
				t.Errorf("%s with %+v: got %q, %v", release, test, got, err)
			}
		}
	}
}
