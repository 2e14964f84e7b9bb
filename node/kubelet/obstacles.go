package kubelet

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
	"kubestep/manifest/lint"
)

const (
	ruleFlagRemoved lint.Rule = "kubelet-flag-removed"
	ruleGate        lint.Rule = "kubelet-gate"
	ruleCgroupV1    lint.Rule = "kubelet-cgroup-v1"
	ruleSwap        lint.Rule = "kubelet-swap"
	ruleRuntime     lint.Rule = "kubelet-runtime"
)

// startSettings are those that decide whether a kubelet starts.
type startSettings struct {
	FeatureGates map[string]bool `json:"featureGates"`
	FailCgroupV1 *bool           `json:"failCgroupV1"`
	FailSwapOn   *bool           `json:"failSwapOn"`
}

// Host is what a kubelet checks of its machine.
type Host struct {
	CgroupV1, SwapOn bool
	// Runtime is its name and version. OldRuntime says that it does not report its cgroup driver, as containerd 1.x does not.
	Runtime    string
	OldRuntime bool
}

// removedFlags are by the first minor without them, from the Kubernetes changelogs. A name that ends with "-" is a prefix.
var removedFlags = map[int][]string{
	34: {"cloud-config", "register-schedulable"},
	35: {"pod-infra-container-image"},
	37: {
		"application-metrics-count-limit", "boot-id-file", "container-hints", "containerd", "containerd-namespace",
		"enable-load-reader", "event-storage-", "global-housekeeping-interval", "log-cadvisor-usage", "machine-id-file",
		"storage-driver-",
	},
}

const (
	firstMinorWithoutCgroupV1 = 35
	// Upstream plans this, and has put it off twice.
	firstMinorWithoutOldRuntimes = 38
)

// Obstacles returns an error for each thing that is known to keep a release's kubelet from starting here. It needs no binary.
func (c Config) Obstacles(release manifest.Version, host Host) (found []lint.Finding) {
	add := func(rule lint.Rule, hint, format string, args ...any) {
		found = append(found, lint.Finding{Rule: rule, Severity: lint.Error, Component: "kubelet", Hint: hint,
			Message: fmt.Sprintf("the kubelet of %s does not start here: ", release.Series()) + fmt.Sprintf(format, args...)})
	}
	for _, arg := range c.launch.args {
		if name, _, _ := strings.Cut(arg, "="); isRemoved(strings.TrimPrefix(name, "--"), release) && strings.HasPrefix(name, "--") {
			add(ruleFlagRemoved, "delete it from the file that `systemctl cat kubelet` shows it to come from; "+
				"`kubestep finish` deletes kubeadm's own flags from kubeadm-flags.env", "it has no flag %s", name)
		}
	}
	gates := c.featureGates()
	known, sameMinor := catalog.Nearest(manifest.ControllerManager, release) // the components share one list of gates
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		hint := "delete it from featureGates in " + c.ConfigFile + ", or from --feature-gates"
		switch gate, exists := known.Gate(name); {
		case !sameMinor || !known.Certain(catalog.Gates, name):
		case !exists && known.History(catalog.Gates, name).Gone != nil:
			add(ruleGate, hint, "the feature gate %s has been removed", name)
		case gate.Locked && gate.Default != gates[name]:
			add(ruleGate, hint, "the feature gate %s is locked to %t", name, gate.Default)
		}
	}
	if host.CgroupV1 && c.isOn("fail-cgroupv1", ptr.Deref(c.start.FailCgroupV1, release.Minor >= firstMinorWithoutCgroupV1)) {
		add(ruleCgroupV1, "boot the node with cgroup v2, or set failCgroupV1: false in "+c.ConfigFile, "the node uses cgroup v1")
	}
	if host.SwapOn && c.isOn("fail-swap-on", ptr.Deref(c.start.FailSwapOn, true)) {
		add(ruleSwap, "run `swapoff -a`, or set failSwapOn: false in "+c.ConfigFile, "swap is on")
	}
	if host.OldRuntime && release.Minor >= firstMinorWithoutOldRuntimes {
		add(ruleRuntime, "upgrade to containerd 2, or to CRI-O 1.28 or later", "%s does not report its cgroup driver", host.Runtime)
	}
	return found
}

func isRemoved(flag string, release manifest.Version) bool {
	for minor, names := range removedFlags {
		matches := func(name string) bool {
			return flag == name || strings.HasSuffix(name, "-") && strings.HasPrefix(flag, name)
		}
		if release.Minor >= minor && slices.ContainsFunc(names, matches) {
			return true
		}
	}
	return false
}

// isOn returns a boolean flag's value, or the configuration's if the flag is not given.
func (c Config) isOn(flag string, on bool) bool {
	for _, arg := range c.launch.args {
		if name, value, hasValue := strings.Cut(arg, "="); name == "--"+flag {
			on, _ = strconv.ParseBool(value)
			on = on || !hasValue
		}
	}
	return on
}

func (c Config) featureGates() map[string]bool {
	gates := map[string]bool{}
	maps.Copy(gates, c.start.FeatureGates)
	for entry := range strings.SplitSeq(c.launch.flagOr("feature-gates", ""), ",") {
		if name, value, ok := strings.Cut(entry, "="); ok {
			gates[strings.TrimSpace(name)], _ = strconv.ParseBool(strings.TrimSpace(value))
		}
	}
	return gates
}
