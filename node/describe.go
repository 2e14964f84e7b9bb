package node

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kubestep/internal/disk"
	"kubestep/internal/shell"
	"kubestep/internal/support"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/kubelet"
	"kubestep/node/probe"
)

// A Description is what kubestep has found out about the node. A field that could not be read is left out.
type Description struct {
	Name string `json:"name"`
	// Runtime is such as containerd, cri-o or docker.
	Runtime         string `json:"runtime,omitempty"`
	RuntimeVersion  string `json:"runtimeVersion,omitempty"`
	RuntimeEndpoint string `json:"runtimeEndpoint"`
	// CgroupDriver is the runtime's if it says, and otherwise the kubelet's.
	CgroupDriver  kubelet.CgroupDriver `json:"cgroupDriver"`
	CgroupVersion int                  `json:"cgroupVersion"`
	// KubeletConfig is the path of the kubelet's configuration file.
	KubeletConfig string `json:"kubeletConfig,omitempty"`
	// Security is the Linux security module that is in use.
	Security support.Security `json:"security"`
	// Tested says how this kind of node has been tested.
	Tested support.Evidence `json:"tested"`
}

// Describe finds out what kind of node this is.
func (n *Node) Describe(ctx context.Context) Description {
	runtime, _ := n.runtime.Describe(ctx) // Observe reports a runtime that does not answer
	d := Description{
		Name: n.Config.NodeName, Runtime: runtime.Name, RuntimeVersion: runtime.Version,
		RuntimeEndpoint: n.Config.RuntimeEndpoint, CgroupDriver: cmp.Or(runtime.CgroupDriver, n.Config.CgroupDriver),
		CgroupVersion: n.cgroupVersion(), KubeletConfig: n.Config.ConfigFile, Security: securityModule(),
	}
	d.Tested = support.EvidenceFor(support.Node{
		Runtime: d.Runtime, Version: d.RuntimeVersion, CgroupDriver: string(d.CgroupDriver),
		CgroupVersion: d.CgroupVersion, Security: d.Security,
	})
	return d
}

func (n *Node) cgroupVersion() int {
	if disk.Exists(filepath.Join(n.cgroupRoot, "cgroup.controllers")) {
		return 2
	}
	return 1
}

func securityModule() support.Security {
	enforce, _ := os.ReadFile("/sys/fs/selinux/enforce")
	appArmor, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled")
	switch {
	case string(enforce) == "1":
		return support.SELinux
	case string(enforce) == "0":
		return support.SELinuxPermissive
	case string(appArmor) == "Y\n":
		return support.AppArmor
	}
	return support.NoModule
}

// RuleMisdetected refuses a node whose name or runtime is not the one that its kubelet uses.
const RuleMisdetected lint.Rule = "node-misdetected"

// CheckDetection returns an error finding if the node's name or runtime is wrong.
// Every pod would then seem to be down, and a run would take itself for a repair.
func (n *Node) CheckDetection(ctx context.Context, files []manifest.File) []lint.Finding {
	refusal := func(message, hint string) []lint.Finding {
		return []lint.Finding{{Rule: RuleMisdetected, Severity: lint.Error,
			Component: "kubelet", Message: message, Hint: hint}}
	}
	sandboxes, err := n.runtime.StaticPods(ctx)
	if err != nil {
		return nil // Observe reports that
	}
	otherName := ""
	for _, file := range files {
		if !file.Component().IsControlPlane() {
			continue
		}
		if len(sandboxes) == 0 && n.serves(file) {
			return refusal(fmt.Sprintf("the runtime at %s has no static pod, although %s is listening",
				n.Config.RuntimeEndpoint, file.Component()), "name the kubelet's runtime with --runtime-endpoint")
		}
		for _, sandbox := range sandboxes {
			name, ok := strings.CutPrefix(sandbox.Name, file.Pod.Name+"-")
			if ok && name == n.Config.NodeName {
				return nil
			} else if ok && sandbox.Ready && !strings.HasSuffix(name, "-"+n.Config.NodeName) {
				otherName = name
			}
		}
	}
	if otherName == "" {
		return nil
	}
	return refusal(fmt.Sprintf("the static pods belong to the node %q, not to %q", otherName, n.Config.NodeName),
		"pass --node-name "+shell.Join(otherName))
}

// serves reports whether a process of a component's name listens at an address that its probes use.
func (n *Node) serves(file manifest.File) bool {
	for _, address := range (probe.Target{Spec: file.Container(), PodIP: "127.0.0.1"}).Addresses() {
		for _, process := range Listeners(address) {
			// The kernel cuts a name at 15 bytes.
			if name, err := process.Comm(); err == nil && strings.HasPrefix(string(file.Component()), name) {
				return true
			}
		}
	}
	return false
}
