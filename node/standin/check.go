package standin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
)

const (
	ruleSteering   lint.Rule = "stand-in-steering"
	ruleManifest   lint.Rule = "stand-in-manifest"
	ruleSidecar    lint.Rule = "stand-in-sidecar"
	ruleMemory     lint.Rule = "stand-in-memory"
	ruleConflict   lint.Rule = "stand-in-conflict"
	ruleEncryption lint.Rule = "stand-in-encryption"
	ruleMinor      lint.Rule = "stand-in-minor"
	ruleAuditLog   lint.Rule = "stand-in-audit-log"
	ruleGap        lint.Rule = "stand-in-gap"
)

const hintWithout = "run without --stand-in"

// Check says whether a stand-in for the manifest after can safely run beside the server of the manifest before.
func Check(before, after manifest.File) []lint.Finding {
	if unusable := checkManifests(before, after); unusable != nil {
		return about(before, unusable)
	}
	return about(before, slices.Concat(checkSidecars(after), checkConflicts(before, after), checkMinor(before, after),
		checkAuditLog(after), checkGaps(before)))
}

// CheckNode says whether the node can run a stand-in beside the API server of a manifest.
func CheckNode(apiServer manifest.File, facts Facts) []lint.Finding {
	return about(apiServer, slices.Concat(checkSteering(facts), checkMemory(facts), checkEncryption(facts)))
}

// IsObstacle reports whether a finding rules out a stand-in that nobody has asked for. Losing audit events does.
func IsObstacle(f lint.Finding) bool {
	return f.Severity == lint.Error || f.Rule == ruleAuditLog && f.Severity == lint.Warning
}

func about(apiServer manifest.File, findings []lint.Finding) []lint.Finding {
	for i := range findings {
		findings[i].Component, findings[i].File = manifest.APIServer, apiServer.Name()
	}
	return findings
}

func finding(rule lint.Rule, severity lint.Severity, message, hint string) []lint.Finding {
	return []lint.Finding{{Rule: rule, Severity: severity, Message: message, Hint: hint}}
}

func checkSteering(facts Facts) []lint.Finding {
	if facts.Steering == nil {
		return nil
	}
	message := "connections cannot be steered to a stand-in: " + facts.Steering.Error()
	return finding(ruleSteering, lint.Error, message, hintWithout)
}

func checkMemory(facts Facts) []lint.Finding {
	const (
		mebibyte          = 1 << 20
		evictionThreshold = 100 * mebibyte // the kubelet's default
		hint              = "free some memory, or " + hintWithout
	)
	if facts.AvailableMemory == 0 || facts.APIServerMemory == 0 {
		return finding(ruleMemory, lint.Error, "the memory that a second API server needs could not be measured",
			"if the API server is down, there is nothing to stand in for: "+hintWithout)
	}
	// A server uses more memory while it fills its caches.
	needed := facts.APIServerMemory + facts.APIServerMemory/2 + evictionThreshold
	if facts.AvailableMemory >= needed {
		return nil
	}
	message := fmt.Sprintf("a stand-in needs about %d MiB beside an API server of %d MiB, and %d MiB is available",
		needed/mebibyte, facts.APIServerMemory/mebibyte, facts.AvailableMemory/mebibyte)
	return finding(ruleMemory, lint.Error, message, hint)
}

func checkManifests(before, after manifest.File) []lint.Finding {
	refuse := func(reason string) []lint.Finding {
		return finding(ruleManifest, lint.Error, "no stand-in can be made for this pod: "+reason, hintWithout)
	}
	for _, file := range []manifest.File{before, after} {
		if _, err := SecurePort(file); err != nil {
			return refuse(err.Error())
		}
		if err := checkCommandLine(file); err != nil {
			return refuse(err.Error())
		}
		if !file.Pod.Spec.HostNetwork {
			return refuse("it is not on the host's network, where connections are steered")
		}
	}
	realPort, _ := SecurePort(after)
	anotherPort := realPort%65535 + 1
	if _, err := Manifest(after, Name, anotherPort); err != nil {
		return refuse(err.Error())
	}
	return nil
}

func checkSidecars(after manifest.File) []lint.Finding {
	var names []string
	for i, c := range after.Pod.Spec.Containers {
		if i != after.ContainerIndex() {
			names = append(names, c.Name)
		}
	}
	for _, c := range after.Pod.Spec.InitContainers {
		if isSidecar(c) {
			names = append(names, c.Name)
		}
	}
	if names == nil {
		return nil
	}
	return finding(ruleSidecar, lint.Error,
		"the stand-in would run without the sidecar containers "+strings.Join(names, " and ")+
			": second copies could conflict over ports and sockets, and the existing ones stop with the real pod",
		fmt.Sprintf("%s, or pass --skip-check %s if the API server does not depend on that", hintWithout, ruleSidecar))
}

// shared lists the flags on which two servers that answer at one address must agree.
var shared = []struct{ flag, byDefault, otherwise string }{
	{"secure-port", defaultSecurePort, "clients would be steered from a port that the new server does not serve"},
	{"bind-address", "0.0.0.0", "the two servers would answer at different addresses"},
	{"advertise-address", "", "the kubernetes Service would be held at the old address"},
	{"etcd-servers", "", "the two servers could write to different stores"},
	{"etcd-servers-overrides", "", "the two servers could write to different stores"},
	{"etcd-prefix", "/registry", "the two servers would write to different stores"},
	{"encryption-provider-config", "", "one server could write what the other cannot decrypt"},
	{"service-cluster-ip-range", "", "each server would rewrite the other's record of Service addresses"},
	{"service-node-port-range", "30000-32767", "each server would rewrite the other's record of node ports"},
}

func checkConflicts(before, after manifest.File) (findings []lint.Finding) {
	for _, s := range shared {
		was, is := cmp.Or(setting(before, s.flag), s.byDefault), cmp.Or(setting(after, s.flag), s.byDefault)
		if was != is {
			message := fmt.Sprintf("--%s changes from %q to %q, so %s", s.flag, was, is, s.otherwise)
			findings = append(findings, finding(ruleConflict, lint.Error, message, "make this change without --stand-in")...)
		}
	}
	return findings
}

// setting returns a flag's effective value: every item of a list, or the path on the node of a file.
func setting(file manifest.File, name string) string {
	switch name {
	case "etcd-servers", "etcd-servers-overrides":
		return strings.Join(slices.Sorted(slices.Values(list(file, name))), ",")
	case "encryption-provider-config":
		if onHost, ok := file.HostPath(flag(file, name)); ok && flag(file, name) != "" {
			return onHost
		}
	}
	return flag(file, name)
}

func list(file manifest.File, name string) []string {
	return strings.Split(strings.Join(argv.Resolve(file.Container()).Values(name), ","), ",")
}

func checkEncryption(facts Facts) []lint.Finding {
	if !facts.EncryptionEdited {
		return nil
	}
	return finding(ruleEncryption, lint.Error,
		"the encryption configuration has changed since the API server read it, "+
			"so a stand-in could write what that server cannot decrypt",
		fmt.Sprintf("%s, or pass --skip-check %s if the running server already has the key that now comes first",
			hintWithout, ruleEncryption))
}

func checkMinor(before, after manifest.File) []lint.Finding {
	from, to := before.Version(), after.Version()
	if from.IsZero() || to.IsZero() || to.MinorsAfter(from) == 0 {
		return nil
	}
	both := fmt.Sprintf("%s and %s would run side by side", from.Series(), to.Series())
	if apart := to.MinorsAfter(from); apart > 1 || apart < -1 {
		return finding(ruleConflict, lint.Error,
			both+", and only neighbouring minors can read each other's data", "move one minor at a time")
	}
	if gateSet(before, "StorageVersionAPI") || gateSet(after, "StorageVersionAPI") {
		return finding(ruleConflict, lint.Error,
			both+" under one identity, so with the StorageVersionAPI gate a migration could start while both still write",
			hintWithout)
	}
	return finding(ruleMinor, lint.Info, both+", as in any cluster with several API servers; "+
		"the built-in roles and objects that the stand-in adds stay even if it is then discarded", "")
}

// gateSet reports whether an alpha feature gate is on.
func gateSet(file manifest.File, name string) bool {
	settings := map[string]bool{}
	for _, item := range list(file, "feature-gates") {
		gate, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(item), "kube:"), "=")
		settings[strings.TrimSpace(gate)], _ = strconv.ParseBool(strings.TrimSpace(value))
	}
	if on, given := settings[name]; given {
		return on
	}
	return settings["AllAlpha"]
}

func checkAuditLog(after manifest.File) []lint.Finding {
	if flag(after, "audit-log-path") == "" {
		return nil
	}
	if log, _ := auditLogOf(after); log.onHost != "" {
		return finding(ruleAuditLog, lint.Info, "the requests that the stand-in serves are audited in "+log.onHost,
			"have whatever collects the audit log collect this file too")
	}
	return finding(ruleAuditLog, lint.Warning,
		"the audit log is not a file on the node, so the stand-in's part of it is deleted with its pod",
		"make sure that the log of the pod "+Name+" is collected, or "+hintWithout)
}

// checkGaps names the settings under which some clients notice the change after all.
func checkGaps(before manifest.File) (findings []lint.Finding) {
	warn := func(message string) { findings = append(findings, finding(ruleGap, lint.Warning, message, "")...) }
	if on, _ := strconv.ParseBool(flag(before, "shutdown-send-retry-after")); on {
		warn("with --shutdown-send-retry-after, the old API server tells connected clients to wait " +
			"before they move to the stand-in")
	}
	// --peer-advertise-port would prevent this, but 1.34 does not put it in the lease.
	if flag(before, "peer-ca-file") != "" {
		warn("with --peer-ca-file, other API servers may proxy to the stand-in's own port until 10 s after it has gone")
	}
	return findings
}
