package kubelet

import (
	"fmt"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func TestObstacles(t *testing.T) {
	for _, test := range []struct {
		minor       int
		args, gate  string
		host        Host
		allowsHosts bool
		want        string
	}{
		{minor: 34, args: "--pod-infra-container-image=p", host: Host{CgroupV1: true, OldRuntime: true}, want: "[]"},
		{minor: 35, args: "--pod-infra-container-image p --cloud-config=c", want: "[kubelet-flag-removed kubelet-flag-removed]"},
		{minor: 37, args: "--storage-driver-db=x --container-runtime-endpoint=e", want: "[kubelet-flag-removed]"},
		{minor: 35, host: Host{CgroupV1: true, SwapOn: true}, want: "[kubelet-cgroup-v1 kubelet-swap]"},
		{minor: 35, host: Host{CgroupV1: true, SwapOn: true}, allowsHosts: true, want: "[]"},
		{minor: 35, args: "--fail-swap-on=false --fail-cgroupv1=false", host: Host{CgroupV1: true, SwapOn: true}, want: "[]"},
		{minor: 34, args: "--fail-swap-on", host: Host{SwapOn: true}, allowsHosts: true, want: "[kubelet-swap]"},
		{minor: 38, host: Host{OldRuntime: true}, want: "[kubelet-runtime]"},
		{minor: 33, gate: "NodeSwap", want: "[]"},
		{minor: 34, gate: "NodeSwap", want: "[kubelet-gate]"},
		{minor: 34, args: "--feature-gates=NodeSwap=true", gate: "NodeSwap", want: "[]"},
		{minor: 34, gate: "CPUManager", want: "[kubelet-gate]"},
	} {
		c := Config{launch: launch{args: strings.Fields(test.args)}}
		if test.gate != "" {
			c.start.FeatureGates = map[string]bool{test.gate: false}
		}
		if test.allowsHosts {
			c.start.FailCgroupV1, c.start.FailSwapOn = new(false), new(false)
		}
		var rules []lint.Rule
		for _, f := range c.Obstacles(manifest.Version{Major: 1, Minor: test.minor}, test.host) {
			rules = append(rules, f.Rule)
		}
		if fmt.Sprint(rules) != test.want {
			t.Errorf("%+v: got %v", test, rules)
		}
	}
}
