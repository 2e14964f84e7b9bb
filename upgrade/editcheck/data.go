package editcheck

import (
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"kubestep/manifest"
)

// EtcdPrefix returns the path under which an API server keeps its objects.
func EtcdPrefix(apiServer manifest.File) string {
	prefix, given := apiServer.Flag("etcd-prefix")
	if !given {
		return "/registry"
	}
	return path.Join("/", prefix)
}

func (c *comparison) storage() {
	const copyFirst = "keep the old value, or stop every API server and copy the data first"
	if before, after := EtcdPrefix(c.before.File), EtcdPrefix(c.after.File); before != after {
		c.lose(RuleLosesData, "etcd-prefix",
			"the cluster's objects are under %s in etcd, and the API server would look under %s",
			before, after).safely(copyFirst)
	}

	for _, flags := range [][2]Side{{c.before, c.after}, {c.after, c.before}} {
		for _, override := range missing(flags[0].list("etcd-servers-overrides"), flags[1].list("etcd-servers-overrides")) {
			// Events expire within hours, and moving them to an etcd of their own is common.
			if resource, _, _ := strings.Cut(override, "#"); !strings.HasSuffix(resource, "/events") {
				c.lose(RuleLosesData, "etcd-servers-overrides", "%s would be read from another etcd", resource).
					safely(copyFirst)
			}
		}
	}

	if len(missing(c.after.list("etcd-servers"), c.before.list("etcd-servers"))) == 0 || c.EtcdAt == nil {
		return
	}
	const sameCluster = "name members of the same etcd cluster; to move to another, restore a snapshot into it first"
	before, beforeErr := c.EtcdAt(c.before.File)
	for _, server := range missing(c.after.list("etcd-servers"), c.before.list("etcd-servers")) {
		switch after, err := c.EtcdAt(withEtcdServer(c.after.File, server)); {
		case err != nil:
			c.lose(RuleLosesData, "etcd-servers", "%s cannot be shown to hold the cluster's data: %v", server, err).
				safely(sameCluster)
		case beforeErr == nil && before != after:
			c.lose(RuleLosesData, "etcd-servers", "%s belongs to the etcd cluster %s, and the data is in %s",
				server, after, before).safely(sameCluster)
		}
	}
}

// withEtcdServer returns an API server's manifest with only the flags that say how to reach one etcd member.
func withEtcdServer(apiServer manifest.File, server string) manifest.File {
	command := []string{string(manifest.APIServer), "--etcd-servers=" + server}
	for _, name := range []string{"etcd-cafile", "etcd-certfile", "etcd-keyfile"} {
		value, _ := apiServer.Flag(name)
		command = append(command, "--"+name+"="+value)
	}
	index := apiServer.ContainerIndex()
	apiServer.Pod = apiServer.Pod.DeepCopy()
	apiServer.Pod.Spec.Containers[index].Command, apiServer.Pod.Spec.Containers[index].Args = command, nil
	return apiServer
}

// membership is for etcd.
func (c *comparison) membership() {
	if c.after.isOn("force-new-cluster") && !c.before.isOn("force-new-cluster") && c.EtcdMembers > 1 {
		c.lose(RuleLosesData, "force-new-cluster",
			"this member would leave the other %d, and each side would take writes of its own",
			c.EtcdMembers-1).safely("use it only once the other members are gone for good")
	}
	for _, name := range []string{"listen-client-urls", "listen-peer-urls"} {
		if name == "listen-peer-urls" && c.EtcdMembers <= 1 {
			continue
		}
		for _, address := range c.before.list(name) {
			if !slices.ContainsFunc(c.after.list(name), func(other string) bool { return serves(other, address) }) {
				c.lose(RuleRejectsClients, name, "etcd would stop listening on %s", address).
					safely("listen on both addresses, and move the clients to the new one before you remove the old").unless(false)
			}
		}
	}
}

// serves reports whether a listener on one URL gets the connections to another.
func serves(listener, address string) bool {
	l, errListener := url.Parse(listener)
	a, errAddress := url.Parse(address)
	return errListener == nil && errAddress == nil && l.Scheme == a.Scheme && l.Port() == a.Port() &&
		(l.Hostname() == a.Hostname() || isWildcard(l.Hostname()))
}

func isWildcard(host string) bool { return host == "" || net.ParseIP(host).IsUnspecified() }

func (c *comparison) ranges() {
	const defaultServices = "10.0.0.0/24"
	before, after := prefixes(c.before, "service-cluster-ip-range"), prefixes(c.after, "service-cluster-ip-range")
	if c.after.Component() == manifest.APIServer {
		fallback := []netip.Prefix{netip.MustParsePrefix(defaultServices)}
		before, after = append(before, fallback...)[:max(1, len(before))], append(after, fallback...)[:max(1, len(after))]
	}
	for i, old := range before {
		kept := i < len(after) && after[i].Addr() == old.Addr() && after[i].Bits() <= old.Bits()
		// The controller manager only keeps pods out of the range, so it may do without one.
		if !kept && len(after) > 0 {
			c.lose(RuleChangesServiceRange, "service-cluster-ip-range",
				"Services keep their addresses in %s, and the range would no longer begin there or hold them all", old).
				safely("keep the range, and add a ServiceCIDR object for more addresses").unless(i == 0)
		}
	}

	if !c.before.isOn("allocate-node-cidrs") || !c.after.isOn("allocate-node-cidrs") {
		return
	}
	for i, old := range prefixes(c.before, "cluster-cidr") {
		after := prefixes(c.after, "cluster-cidr")
		if i >= len(after) || !after[i].Contains(old.Addr()) || after[i].Bits() > old.Bits() {
			c.lose(RuleChangesPodRange, "cluster-cidr",
				"nodes keep their pod ranges in %s, which the new range does not hold", old).
				safely("use a range that contains the old one").unless(i == 0)
		}
	}
}

func prefixes(s Side, name string) (all []netip.Prefix) {
	for _, item := range s.list(name) {
		if prefix, err := netip.ParsePrefix(item); err == nil {
			all = append(all, prefix.Masked())
		}
	}
	return all
}
