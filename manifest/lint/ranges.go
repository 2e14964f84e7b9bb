package lint

import (
	"cmp"
	"net"
	"strings"

	netutils "k8s.io/utils/net"
)

// parseRanges returns the ranges in a flag's value. It adds an error and returns none unless there is one, or one of
// each IP family.
func (c *checker) parseRanges(f flag, example string) []*net.IPNet {
	if f.value == "" || f.opaque() {
		return nil
	}
	ranges, err := netutils.ParseCIDRs(strings.Split(strings.TrimSpace(f.value), ","))
	if err != nil || len(ranges) > 2 || len(ranges) == 2 && isIPv4(ranges[0].IP) == isIPv4(ranges[1].IP) {
		c.reportValue(f, "a range such as "+example+", or one for IPv4 and one for IPv6")
		return nil
	}
	return ranges
}

// checkNodeRanges covers the controller that gives each node a part of the pods' range.
func (c *checker) checkNodeRanges() {
	allocates, _ := c.arguments.last("allocate-node-cidrs")
	if allocates.value == "" || allocates.opaque() || c.isOff(allocates.name) ||
		!c.runsController("nodeipam", "node-ipam-controller") || c.mayHave("cidr-allocator-type=CloudAllocator") {
		return
	}
	if !c.mayHave("cluster-cidr") {
		c.report(ruleFlagMissing, Error, c.at(allocates), "--%s needs --cluster-cidr", allocates.name).
			hint("add the pods' range, or delete the flag")
	}
	f, _ := c.arguments.last("cluster-cidr")
	ranges := c.parseRanges(f, "10.244.0.0/16")
	const general, forIPv4, forIPv6 = "node-cidr-mask-size", "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"
	isSet := func(name string) bool { return c.number(name) > 0 && c.arguments.has(name) }
	if len(ranges) > 0 && isSet(general) && (len(ranges) > 1 || isSet(forIPv4) || isSet(forIPv6)) {
		c.conflict([]string{general}, "--%s goes neither with two ranges nor with the flags for one IP family", general).
			hint("delete it, and use --%s and --%s", forIPv4, forIPv6)
		return
	}
	for _, r := range ranges {
		own, other, size := forIPv4, forIPv6, 24.0
		if !isIPv4(r.IP) {
			own, other, size = forIPv6, forIPv4, 64
		}
		for _, name := range []string{own, general} {
			if c.mayHave(term(name)) {
				size = cmp.Or(c.number(name), size)
			}
		}
		const mostIPv6Bits = 16
		switch ones, _ := r.Mask.Size(); {
		case len(ranges) == 1 && isSet(other):
			c.conflict([]string{other}, "--%s is for an IP family that --cluster-cidr lacks", other).hint("delete it")
		case size < float64(ones):
			c.conflict([]string{general, own, f.name}, "a node's range, a /%g, is larger than the cluster's, %s", size, r).
				hint("set --%s to at least %d", own, ones)
		case !isIPv4(r.IP) && size-float64(ones) > mostIPv6Bits:
			c.conflict([]string{general, own, f.name}, "%s holds more than 65,536 ranges of /%g", r, size).
				hint("set --%s to at most %d", own, ones+mostIPv6Bits)
		}
	}
}
