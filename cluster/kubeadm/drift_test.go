package kubeadm

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/manifest"
)

const plainConfig = "kind: ClusterConfiguration\nnetworking: {podSubnet: 10.244.0.0/16}\n"

func TestStockManifestsHaveNotDrifted(t *testing.T) {
	config, err := ParseConfig(plainConfig)
	must(t, err)
	paths, err := filepath.Glob("../../testdata/manifests/kubeadm-*/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no manifests: %v", err)
	}
	for _, path := range paths {
		for _, f := range slices.Concat(config.Drift(manifest.Read(path))) {
			t.Errorf("%s: %s", path, f.Message)
		}
	}
}

func TestDrift(t *testing.T) {
	const flag, stockFlag = "    - --leader-elect=true\n", "--bind-address=127.0.0.1"
	const mounts, volumes, name = "    volumeMounts:\n", "  volumes:\n", "    name: kube-scheduler\n"
	withVolume := []string{mounts, mounts + "    - {name: x, mountPath: /x}\n", volumes, volumes + "  - {name: x, hostPath: {path: /srv/x}}\n"}
	for _, test := range []struct {
		name, config string
		edits, want  []string
	}{
		{"an added flag", "", []string{flag, flag + "    - --profiling=false\n"}, []string{"18 kubeadm-hand-edit: kubeadm would lose --profiling=false"}},
		{"a recorded flag", `scheduler: {extraArgs: [{name: v, value: "2"}]}`, []string{flag, flag + "    - --v=2\n"}, nil},
		{"a flag recorded in v1beta3", `scheduler: {extraArgs: {v: "2"}}`, []string{flag, flag + "    - --v=2\n"}, nil},
		{"a flag only recorded", `scheduler: {extraArgs: {v: "2"}}`, nil, []string{"0 kubeadm-drift: kubeadm would add --v=2"}},
		{"a changed flag", "", []string{stockFlag, "--bind-address=0.0.0.0"},
			[]string{"15 kubeadm-hand-edit: kubeadm would change --bind-address from 0.0.0.0 to 127.0.0.1"}},
		{"an added volume", "", withVolume, []string{"58 kubeadm-hand-edit: kubeadm would lose the volume mounted at /x"}},
		{"a recorded volume", "scheduler: {extraVolumes: [{hostPath: /srv/x, mountPath: /x}]}", withVolume, nil},
		{"a volume only recorded", "scheduler: {extraVolumes: [{hostPath: /srv/x, mountPath: /x}]}", nil, []string{"0 kubeadm-drift: kubeadm would add a volume at /x"}},
		{"a variable, without its value", "", []string{name, name + "    env: [{name: TOKEN, value: secret}, {name: NO_PROXY, value: a}]\n"},
			[]string{"31 kubeadm-hand-edit: kubeadm would lose the variable TOKEN"}},
		{"a variable only recorded", "scheduler: {extraEnvs: [{name: GOGC, value: '50'}]}", nil, []string{"0 kubeadm-drift: kubeadm would add the variable GOGC"}},
		{"another repository", "imageRepository: mirror.example", nil,
			[]string{"18 kubeadm-drift: kubeadm would change the image's repository from registry.k8s.io to mirror.example"}},
		{"resources", "", []string{"cpu: 100m", "cpu: 500m"}, []string{"44 kubeadm-hand-edit: kubeadm would lose the container's resource requests and limits"}},
		{"a probe", "", []string{"failureThreshold: 8", "failureThreshold: 80"}, []string{"20 kubeadm-hand-edit: kubeadm would lose the changes to the liveness probe"}},
		{"a label", "", []string{"  labels:\n", "  labels:\n    team: a\n"}, []string{"5 kubeadm-hand-edit: kubeadm would lose the label team"}},
		{"the label of an unfinished run", "", []string{"  labels:\n", "  labels:\n    kubestep/interim: a\n"}, nil},
		{"a sidecar", "", []string{"  hostNetwork:", "  - {name: logs, image: shipper}\n  hostNetwork:"},
			[]string{"61 kubeadm-hand-edit: kubeadm would lose the container logs"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			config, err := ParseConfig(plainConfig + test.config)
			must(t, err)
			stock, err := os.ReadFile("../../testdata/manifests/kubeadm-1.34/kube-scheduler.yaml")
			must(t, err)
			file := manifest.Parse("kube-scheduler.yaml", []byte(strings.NewReplacer(test.edits...).Replace(string(stock))))
			must(t, file.Err)
			var got []string
			for _, f := range slices.Concat(config.Drift(file)) {
				got = append(got, fmt.Sprintf("%d %s: %s", f.Line, f.Rule, f.Message))
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
