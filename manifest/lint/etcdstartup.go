package lint

import (
	"net"
	"net/url"
	"strconv"
	"strings"
	"time"

	"kubestep/manifest/catalog"
)

func (c *checker) checkEtcdStartUp() {
	const heartbeat, election, heartbeatsInElection = "heartbeat-interval", "election-timeout", 5
	if c.number(election) > 0 && c.number(election) < heartbeatsInElection*c.number(heartbeat) {
		c.conflict([]string{heartbeat, election}, "--%s, which is %g, must be at least %d times --%s",
			election, c.number(election), heartbeatsInElection, heartbeat).hint("raise both together; 10 times is usual")
	}
	if f, given := c.arguments.last("auto-compaction-retention"); given && f.value != "" && !f.opaque() {
		count, err := strconv.Atoi(f.value)
		if (err != nil || count < 0) && !parses(time.ParseDuration)(f.value) {
			c.reportValue(f, "a number, or a duration such as 30m or 24h")
		}
	}
	c.checkEtcdListeners()
}

func (c *checker) checkEtcdListeners() {
	type bound struct {
		ip   net.IP
		port string
		flag string
	}
	var taken []bound
	for _, name := range []string{"listen-peer-urls", "listen-client-urls", "listen-client-http-urls", "listen-metrics-urls"} {
		prefix, needsKeys := "", false
		if name == "listen-peer-urls" {
			prefix = "peer-"
		}
		for _, e := range c.arguments.entries(name) {
			u, err := url.Parse(strings.TrimSpace(e.text))
			if err != nil || !strings.HasPrefix(u.Scheme, "http") || u.Port() == "" {
				continue
			}
			needsKeys = needsKeys || u.Scheme == "https"
			host := strings.Replace(u.Hostname(), "localhost", "127.0.0.1", 1)
			if host != "" && net.ParseIP(host) == nil {
				c.report(ruleFlagValue, Error, c.atEntry(e), "etcd listens on IP addresses, and %s is not one", u.Hostname()).
					hint("give the address")
				continue
			}
			here := bound{specificIP(host), u.Port(), name}
			for _, other := range taken {
				overlaps := other.ip == nil || here.ip == nil || other.ip.Equal(here.ip)
				if other.port == here.port && here.port != "0" && other.flag != name && overlaps {
					c.report(ruleFlagConflict, Error, c.atEntry(e), "--%s already listens on this address", other.flag).
						hint("give each its own port")
				}
			}
			taken = append(taken, here)
		}
		c.checkEtcdKeys(name, prefix, needsKeys)
	}
}

func (c *checker) checkEtcdKeys(listenFlag, prefix string, needed bool) {
	generated, known := c.value(prefix + "auto-tls")
	if !needed || !known || sameValue(catalog.Bool, generated, "true") {
		return
	}
	for _, name := range []string{prefix + "cert-file", prefix + "key-file"} {
		if f, _ := c.arguments.last(listenFlag); !c.mayHave(term(name)) {
			c.report(ruleFlagMissing, Error, c.at(f), "an https address in --%s needs --%s", listenFlag, name).
				hint("add the flag")
		}
	}
}
