package lint

import (
	"slices"
	"strings"

	"kubestep/manifest"
)

const (
	ruleFlagMissing  Rule = "flag-missing"
	ruleFlagConflict Rule = "flag-conflict"
)

// A term is a flag's name, "name=entry" for an entry of its list, or "prefix*".
type term string

// A requirement says that one of needs must be present if the term in when is. An empty when means always.
type requirement struct {
	when  term
	needs []term
}

// pairs returns the requirements for flags, listed two by two, of which neither works without the other.
func pairs(flags ...term) (all []requirement) {
	for pair := range slices.Chunk(flags, 2) {
		all = append(all, requirement{pair[0], pair[1:]}, requirement{pair[1], pair[:1]})
	}
	return all
}

var servingPair = pairs("tls-cert-file", "tls-private-key-file")

var requirements = map[manifest.Component][]requirement{
	manifest.APIServer: slices.Concat(servingPair, pairs(
		"oidc-issuer-url", "oidc-client-id", "etcd-certfile", "etcd-keyfile",
	), []requirement{
		{"", []term{"etcd-servers"}},
		{"", []term{"service-account-issuer"}},
		{"", []term{"service-account-key-file", "service-account-signing-endpoint"}},
		{"", []term{"service-account-signing-key-file", "service-account-signing-endpoint"}},
		{"kubelet-client-certificate", []term{"kubelet-client-key"}},
		{"enable-admission-plugins=ImagePolicyWebhook", []term{"admission-control-config-file"}},
		{"enable-admission-plugins=EventRateLimit", []term{"admission-control-config-file"}},
		{"authorization-mode=Webhook", []term{"authorization-webhook-config-file"}},
		{"authorization-mode=ABAC", []term{"authorization-policy-file"}},
		{"authorization-webhook-config-file", []term{"authorization-mode=Webhook", "authorization-config"}},
		{"authorization-policy-file", []term{"authorization-mode=ABAC"}},
		{"encryption-provider-config-automatic-reload=true", []term{"encryption-provider-config"}},
	}),
	manifest.ControllerManager: slices.Concat(servingPair, pairs(
		"cluster-signing-kubelet-serving-cert-file", "cluster-signing-kubelet-serving-key-file",
		"cluster-signing-kubelet-client-cert-file", "cluster-signing-kubelet-client-key-file",
		"cluster-signing-kube-apiserver-client-cert-file", "cluster-signing-kube-apiserver-client-key-file",
		"cluster-signing-legacy-unknown-cert-file", "cluster-signing-legacy-unknown-key-file",
	), []requirement{{"", []term{"kubeconfig", "master"}}}),
	manifest.Scheduler: append([]requirement{{"", []term{"kubeconfig", "master", "config"}}}, servingPair...),
	manifest.Etcd:      {{"listen-client-urls", []term{"advertise-client-urls"}}},
}

var conflicts = map[manifest.Component][][2]term{
	manifest.APIServer: {
		{"authentication-config", "oidc-*"},
		{"authorization-config", "authorization-mode"},
		{"authorization-config", "authorization-webhook-*"},
		{"admission-control", "enable-admission-plugins"},
		{"admission-control", "disable-admission-plugins"},
		{"service-account-signing-endpoint", "service-account-signing-key-file"},
		{"service-account-signing-endpoint", "service-account-key-file"},
		{"logging-format=json", "vmodule"},
	},
	manifest.ControllerManager: {
		{"cluster-signing-cert-file", "cluster-signing-kube*"},
		{"cluster-signing-cert-file", "cluster-signing-legacy*"},
		{"logging-format=json", "vmodule"},
	},
	manifest.Scheduler: {{"logging-format=json", "vmodule"}},
	manifest.Etcd:      {{"tls-min-version=TLS1.3", "cipher-suites"}, {"tls-min-version=TLS1.3", "tls-max-version=TLS1.2"}},
}

func (c *checker) find(t term) (flag, bool) {
	if prefix, ok := strings.CutSuffix(string(t), "*"); ok {
		i := slices.IndexFunc(c.arguments.flags, func(f flag) bool {
			return strings.HasPrefix(f.name, prefix) && f.value != ""
		})
		if i < 0 {
			return flag{}, false
		}
		return c.arguments.flags[i], true
	}
	name, text, hasEntry := strings.Cut(string(t), "=")
	f, ok := c.arguments.last(name)
	return f, ok && (!hasEntry || c.arguments.lists(name, text))
}

// mayHave reports whether a term is or may be present. It allows for a value known only at run time, and for a
// misspelling that another rule reports.
func (c *checker) mayHave(t term) bool {
	f, ok := c.find(t)
	return ok || f.opaque() || c.arguments.incomplete || c.inEnvironment(string(t)) ||
		slices.ContainsFunc(c.arguments.flags, func(f flag) bool {
			return f.Type == "" && nearest(f.name, []string{string(t)}) != ""
		})
}

// predates reports whether the release is older than the need for a flag.
func (c *checker) predates(flag term) bool {
	const boundTokensRequired = 20
	version := c.target.version
	return strings.HasPrefix(string(flag), "service-account-") && !version.IsZero() && version.Minor < boundTokensRequired
}

func (c *checker) checkRelations() {
	severity := errorIf(c.target.covered)
	for _, r := range requirements[c.component] {
		f, given := c.find(r.when)
		if r.when != "" && !given || slices.ContainsFunc(r.needs, c.mayHave) || c.predates(r.needs[0]) {
			continue
		}
		if r.when == "" {
			c.report(ruleFlagMissing, severity, c.container().field("command").at,
				"%s needs --%s", c.component, r.needs[0]).
				hint("add the flag")
		} else {
			c.report(ruleFlagMissing, severity, c.at(f), "--%s needs --%s", r.when, r.needs[0]).
				hint("add the one, or delete the other")
		}
	}
	for _, pair := range conflicts[c.component] {
		first, hasFirst := c.find(pair[0])
		if second, hasSecond := c.find(pair[1]); hasFirst && hasSecond {
			c.report(ruleFlagConflict, severity, c.at(second),
				"--%s and --%s on line %d exclude each other", second.name, first.name, c.at(first).Line).
				hint("keep one of the two ways to configure this")
		}
	}
	switch c.component {
	case manifest.APIServer:
		c.checkAuthorizationModes()
		c.checkAuditing()
	case manifest.Etcd:
		c.checkEtcdEnvironment()
		if !c.mayHave("data-dir") && c.file.Container().WorkingDir == "" {
			c.report(ruleFlagMissing, Error, c.container().field("command").at,
				"without --data-dir, etcd starts empty and keeps its data inside the container").
				hint("add the flag, with a directory that a hostPath volume provides")
		}
	}
}

func (c *checker) checkAuthorizationModes() {
	seen := map[string]bool{}
	for _, e := range c.arguments.entries("authorization-mode") {
		if seen[e.text] {
			c.report(ruleFlagDuplicate, Error, c.atEntry(e), "the authorization mode %s is given twice", e.text).
				hint("list each mode once: repeats of this flag add up")
		}
		seen[e.text] = true
	}
}

func (c *checker) checkAuditing() {
	for _, name := range []string{"audit-log-path", "audit-webhook-config-file"} {
		if f, ok := c.arguments.last(name); ok && !c.mayHave("audit-policy-file") {
			c.report(ruleFlagMissing, Warning, c.at(f), "--%s records nothing without --audit-policy-file", name).
				hint("add a policy")
		}
	}
}
