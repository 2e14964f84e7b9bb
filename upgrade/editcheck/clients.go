package editcheck

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"regexp"
	"slices"
	"strings"

	"kubestep/manifest"
)

// authorityFlags name bundles of CAs.
var authorityFlags = map[manifest.Component][]string{
	manifest.APIServer:         {"client-ca-file", "requestheader-client-ca-file", "kubelet-certificate-authority"},
	manifest.ControllerManager: {"root-ca-file"},
	manifest.Etcd:              {"trusted-ca-file", "peer-trusted-ca-file"},
}

func (c *comparison) authorities() {
	for _, flag := range authorityFlags[c.after.Component()] {
		_, known := c.after.content(flag)
		trustsEveryKubelet := flag == "kubelet-certificate-authority" && c.after.flag(flag) == ""
		if !known || trustsEveryKubelet {
			continue
		}
		for _, authority := range c.before.certificates(flag) {
			sameKey := func(other *x509.Certificate) bool {
				return bytes.Equal(other.RawSubjectPublicKeyInfo, authority.RawSubjectPublicKeyInfo) &&
					bytes.Equal(other.RawSubject, authority.RawSubject)
			}
			if !slices.ContainsFunc(c.after.certificates(flag), sameKey) {
				c.lose(RuleRejectsClients, flag,
					"--%s would no longer hold the CA %q, and its certificates would be rejected",
					flag, authority.Subject.CommonName).
					safely("put both CAs in the file, and replace every certificate before you remove the old one").unless(false)
			}
		}
	}
}

func (c *comparison) authenticators() {
	const moveFirst = "move its users to other credentials first"
	for _, flag := range []string{"token-auth-file", "authentication-token-webhook-config-file"} {
		if c.before.flag(flag) != "" && c.after.flag(flag) == "" {
			c.lose(RuleRejectsClients, flag, "the users of --%s would be rejected", flag).safely(moveFirst).unless(false)
		}
	}
	if flag := "enable-bootstrap-token-auth"; c.before.isOn(flag) && !c.after.isOn(flag) {
		c.lose(RuleRejectsClients, flag, "`kubeadm join` would no longer work").safely("keep --" + flag).unless(false)
	}
	for _, flag := range []string{"kubelet-client-certificate", "proxy-client-cert-file"} {
		if c.before.flag(flag) != "" && c.after.flag(flag) == "" {
			c.lose(RuleRejectsClients, flag,
				"without --%s, kubelets or extension API servers would reject the API server", flag).
				safely("keep the flag")
		}
	}
}

// stableAPI matches the entries of --runtime-config that turn off an API which is on by default.
var stableAPI = regexp.MustCompile(`^(api/(all|ga)|([a-z0-9.]+/)?v\d+(/\w+)?)=false$`)

func (c *comparison) apis() {
	for _, entry := range missing(c.after.list("runtime-config"), c.before.list("runtime-config")) {
		if stableAPI.MatchString(entry) {
			c.lose(RuleRejectsClients, "runtime-config", "the objects and clients of %s would be cut off",
				strings.TrimSuffix(entry, "=false")).safely("keep it on, and deny its use with RBAC instead")
		}
	}
}

func (s Side) authorizers() (types []string, known bool) {
	config, known := decode[struct{ Authorizers []struct{ Type string } }](s, "authorization-config")
	for _, authorizer := range config.Authorizers {
		types = append(types, authorizer.Type)
	}
	if types = append(types, s.list("authorization-mode")...); len(types) == 0 {
		types = []string{"AlwaysAllow"}
	}
	return types, known
}

func (c *comparison) authorizers() {
	before, known := c.before.authorizers()
	after, knownAfter := c.after.authorizers()
	if !known {
		before = []string{"Node", "RBAC"} // kubeadm's nodes and components rely on them
	}
	if !knownAfter || slices.Contains(after, "AlwaysAllow") {
		return
	}
	users := map[string]string{"Node": "every kubelet", "RBAC": "the controller manager, the scheduler and every pod"}
	for _, gone := range missing(before, append(after, "AlwaysDeny")) {
		if gone == "AlwaysAllow" && len(missing([]string{"Node", "RBAC"}, after)) == 0 {
			continue // that is how kubeadm sets a cluster up
		}
		c.lose(RuleRejectsClients, "authorization-", "without the authorizer %s, %s would be refused",
			gone, cmp.Or(users[gone], "those whom only it allows")).
			safely("keep it in the list, beside the new one").unless(users[gone] != "")
	}
}

func (c *comparison) address() {
	const moveClients = "point the load balancer and every kubeconfig at the new address in the same maintenance"
	if before, after := cmp.Or(c.before.flag("secure-port"),
		"6443"), cmp.Or(c.after.flag("secure-port"), "6443"); before != after {
		c.lose(RuleRejectsClients, "secure-port",
			"the API server's clients use port %s, and it would listen on %s", before, after).
			safely(moveClients)
	}
	before, after := c.before.flag("bind-address"), c.after.flag("bind-address")
	if advertised := c.after.flag("advertise-address"); before != after && !isWildcard(after) && after != advertised {
		c.lose(RuleRejectsClients, "bind-address", "the API server would listen only on %s", after).safely(moveClients)
	}

	old, next := c.before.certificates("tls-cert-file"), c.after.certificates("tls-cert-file")
	if len(old) == 0 || len(next) == 0 {
		return
	}
	names := slices.Clone(old[0].DNSNames)
	for _, ip := range old[0].IPAddresses {
		names = append(names, ip.String())
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.Contains(next[0].DNSNames, name) || next[0].VerifyHostname(name) == nil
	})
	if len(names) > 0 {
		c.lose(RuleRejectsClients, "tls-cert-file",
			"the serving certificate would no longer be valid for %s", strings.Join(names, ", ")).
			safely("issue it with those names too").unless(false)
	}
}
