package lint

import (
	"math"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"kubestep/manifest/catalog"
)

// entryForms are what each entry of some lists must look like.
var entryForms = []struct {
	flag string
	form
}{
	{"etcd-servers-overrides", form{"GROUP/RESOURCE#URL;URL", regexp.MustCompile(`^[^/#]*/[^/#]+#[^#]+$`).MatchString}},
	{"watch-cache-sizes", form{"RESOURCE.GROUP#SIZE", regexp.MustCompile(`^[^#]+#\d+$`).MatchString}},
	{"cors-allowed-origins", form{"a regular expression for a whole host, such as //example\\.com$", isOriginPattern}},
	{"strict-transport-security-directives", form{
		"max-age=SECONDS, includeSubDomains or preload",
		regexp.MustCompile(`^\s*(max-age=.*|includeSubDomains|preload)\s*$`).MatchString,
	}},
}

func isOriginPattern(text string) bool {
	_, err := regexp.Compile(text)
	return err == nil && (strings.Contains(text, "^") || strings.Contains(text, "//")) && strings.ContainsAny(text, "$:")
}

func (c *checker) checkAPIServer() {
	for _, want := range entryForms {
		for _, e := range c.arguments.entries(want.flag) {
			if !want.accepts(e.text) {
				c.report(ruleFlagValue, Error, c.atEntry(e), "--%s takes %s, not %+q", want.flag, want.description, e.text).
					hint("correct the entry")
			}
		}
	}
	c.checkOIDC()
	c.checkServiceAccounts()
	c.checkServiceRanges()
	c.checkAuditBackend("audit-log", "audit-log-path")
	c.checkAuditBackend("audit-webhook", "audit-webhook-config-file")

	inFlight := []string{"max-requests-inflight", "max-mutating-requests-inflight"}
	if !c.isOff("enable-priority-and-fairness") && c.number(inFlight[0]) == 0 && c.number(inFlight[1]) == 0 {
		c.conflict(inFlight, "with priority and fairness, the two limits of requests in flight cannot both be 0").
			hint("raise them: their sum is the server's whole concurrency")
	}
	if f, _ := c.arguments.last("requestheader-uid-headers"); f.value != "" && !c.mayHave("requestheader-uid-headers=X-Remote-Uid") {
		c.report(ruleFlagValue, Error, c.atValue(f), "--%s must include X-Remote-Uid", f.name).hint("add it to the list")
	}
	if f, given := c.arguments.last("runtime-config"); given && !f.opaque() {
		c.checkServedAPIs(f)
	}
	const nodePort = "kubernetes-service-node-port"
	text, _ := c.value("service-node-port-range")
	if ports, err := utilnet.ParsePortRange(text); err == nil && ports.Size > 0 && c.number(nodePort) > 0 &&
		!ports.Contains(int(c.number(nodePort))) {
		c.conflict([]string{nodePort}, "--%s is outside the range of node ports, %s", nodePort, ports).
			hint("choose a port in that range")
	}
}

// checkServedAPIs looks for the APIs without which the server does not start, or never becomes ready.
func (c *checker) checkServedAPIs(runtimeConfig flag) {
	needed := []string{"v1", "apps/v1", "coordination.k8s.io/v1", "admissionregistration.k8s.io/v1"}
	if !c.isOff("enable-priority-and-fairness") {
		needed = append(needed, "flowcontrol.apiserver.k8s.io/v1")
	}
	if c.arguments.lists("authorization-mode", "RBAC") {
		needed = append(needed, "rbac.authorization.k8s.io/v1")
	}
	if off := slices.DeleteFunc(needed, c.servesAPI); len(off) > 0 {
		c.report(ruleFlagValue, Error, c.atValue(runtimeConfig),
			"this turns off APIs that the control plane needs: %s", strings.Join(off, ", ")).
			hint("to serve only stable APIs, set api/beta=false")
	}
}

func (c *checker) checkOIDC() {
	for _, f := range c.arguments.flags {
		last, _ := c.arguments.last(f.name)
		switch {
		case !strings.HasPrefix(f.name, "oidc-") || f.Type == "" || f != last:
		case !c.mayHave("oidc-issuer-url") && !c.mayHave("oidc-client-id"):
			c.report(ruleFlagMissing, Error, c.at(f), "--%s needs values for --oidc-issuer-url and --oidc-client-id", f.name).
				hint("give both, or delete every --oidc flag, even an empty one")
			return
		case f.name == "oidc-username-claim" && f.value == "":
			c.reportValue(f, "the name of a claim")
		case f.name == "oidc-issuer-url" && c.arguments.lists("service-account-issuer", f.value):
			c.conflict([]string{f.name}, "%s is also the issuer of service-account tokens", f.value).
				hint("give the two different URLs")
		}
	}
}

func (c *checker) checkServiceAccounts() {
	for _, f := range c.arguments.effective("service-account-issuer") {
		if _, err := url.Parse(f.value); err != nil && strings.Contains(f.value, ":") && !f.opaque() {
			c.reportValue(f, "a URL, or a name with no colon")
		}
	}
	const expiration = "service-account-max-token-expiration"
	if c.number(expiration) != 0 {
		c.checkBound(expiration, bound{lowest: time.Hour.Seconds(), highest: math.MaxUint32 + 1, description: "at least 1h"})
	}
}

func (c *checker) checkAuditBackend(prefix, enabledBy string) {
	if !c.arguments.has(enabledBy) {
		return
	}
	positive := bound{lowest: math.SmallestNonzeroFloat64, highest: unbounded, description: "a number above 0"}
	isOn := func(name string) bool {
		value, _ := c.value(prefix + name)
		return sameValue(catalog.Bool, value, "true")
	}
	if mode, _ := c.value(prefix + "-mode"); mode == "batch" {
		c.checkBound(prefix+"-batch-buffer-size", positive)
		c.checkBound(prefix+"-batch-max-size", positive)
		for _, name := range []string{prefix + "-batch-throttle-qps", prefix + "-batch-throttle-burst"} {
			if value, known := c.value(name); isOn("-batch-throttle-enable") && known && !(c.number(name) > 0) {
				c.conflict([]string{name, prefix + "-batch-throttle-enable"},
					"with throttling, --%s must be above 0, not %+q", name, value).hint("set it")
			}
		}
	}
	event, batch := prefix+"-truncate-max-event-size", prefix+"-truncate-max-batch-size"
	if c.checkBound(event, positive); c.number(batch) < c.number(event) {
		c.conflict([]string{batch, event}, "--%s is below --%s", batch, event).hint("raise the size of a batch")
	}
}

func (c *checker) checkServiceRanges() {
	f, given := c.arguments.last("service-cluster-ip-range")
	ranges := c.parseRanges(f, "10.96.0.0/12")
	for _, r := range ranges {
		// Until ServiceCIDR objects took over the allocation, a bitmap set the limit.
		const fewestHostBits, mostHostBits, firstDualWrite, withoutBitmap = 3, 20, 31, 34
		hasBitmap := c.effectiveMinor() < withoutBitmap && !c.gateIsOn("DisableAllocatorDualWrite") &&
			(c.effectiveMinor() >= firstDualWrite || !c.gateIsOn("MultiCIDRServiceAllocator"))
		ones, bits := r.Mask.Size()
		if bits-ones < fewestHostBits {
			c.reportValue(f, "ranges of at least 8 addresses")
		} else if bits-ones > mostHostBits && hasBitmap {
			c.reportValue(f, "ranges of at most /12 for IPv4 and /108 for IPv6")
		}
	}
	advertise, _ := c.arguments.last("advertise-address")
	ip := specificIP(advertise.value)
	switch {
	case ip == nil || c.mayHave("endpoint-reconciler-type=none"):
	case ip.IsLoopback() || ip.IsLinkLocalUnicast():
		c.reportValue(advertise, "an address that pods can reach")
	case given && len(ranges) > 0 && isIPv4(ranges[0].IP) != isIPv4(ip):
		c.conflict([]string{f.name}, "the first Service range and the advertised address, %s, are of different IP families", ip).
			hint("put the range of the address's family first")
	}
}

func isIPv4(ip net.IP) bool { return ip.To4() != nil }
