package lint

import (
	"crypto/tls"
	"math"
	"slices"
	"strconv"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

// checkStartUp repeats the validation of flags with which each component starts. Upstream's is not importable: most is
// in k8s.io/kubernetes, and the rest changes process-wide state.
func (c *checker) checkStartUp() {
	if !c.target.covered {
		return
	}
	c.checkBounds()
	switch c.component {
	case manifest.APIServer:
		c.checkCiphersForHTTP2()
		c.checkAPIServer()
	case manifest.ControllerManager:
		c.checkCiphersForHTTP2()
		c.checkLeaderElection()
		c.checkNodeRanges()
	case manifest.Scheduler:
		c.checkCiphersForHTTP2()
		c.checkLeaderElection()
	case manifest.Etcd:
		c.checkEtcdStartUp()
	}
}

// A bound is the range of a number, or of a duration in seconds.
type bound struct {
	lowest, highest float64
	description     string
	flags           []string
}

var unbounded = math.Inf(1)

var bounds = map[manifest.Component][]bound{
	manifest.APIServer: {
		{0, unbounded, "no negative value", []string{
			"livez-grace-period", "max-requests-inflight", "max-mutating-requests-inflight", "request-timeout",
			"min-request-timeout", "storage-initialization-timeout", "shutdown-delay-duration",
			"shutdown-watch-termination-grace-period", "audit-log-maxage", "audit-log-maxbackup", "audit-log-maxsize",
		}},
		{1, unbounded, "at least 1", []string{"apiserver-count"}},
		{0, 0.02, "0 to 0.02", []string{"goaway-chance"}},
		{0, math.MaxUint16, "a port", []string{"kubernetes-service-node-port"}},
	},
	manifest.ControllerManager: {
		{1, unbounded, "at least 1", []string{
			"concurrent-horizontal-pod-autoscaler-syncs", "concurrent-job-syncs", "concurrent-cron-job-syncs",
			"concurrent-statefulset-syncs", "concurrent-daemonset-syncs", "concurrent-ephemeralvolume-syncs",
			"concurrent-validating-admission-policy-status-syncs",
		}},
		{1, 50, "1 to 50", []string{"concurrent-service-endpoint-syncs", "mirroring-concurrent-service-endpoint-syncs"}},
		{1, 1000, "1 to 1000", []string{"max-endpoints-per-slice", "mirroring-max-endpoints-per-subset"}},
	},
	manifest.Etcd: {
		{1, unbounded, "at least 1", []string{"heartbeat-interval"}},
		{1, 50000, "1 to 50000", []string{"election-timeout"}},
	},
}

func (c *checker) checkBounds() {
	for _, b := range bounds[c.component] {
		for _, name := range b.flags {
			c.checkBound(name, b)
		}
	}
}

func (c *checker) checkBound(name string, b bound) {
	f, given := c.arguments.last(name)
	if value := c.number(name); given && (value < b.lowest || value > b.highest) && c.isRead(name) {
		c.reportValue(f, b.description)
	}
}

// value returns a flag's value or its default, and false if that is not known.
func (c *checker) value(name string) (string, bool) {
	if f, given := c.arguments.last(name); given {
		return f.value, !f.opaque()
	}
	known, _ := c.target.Flag(name)
	return known.Default, !c.mayHave(term(name))
}

// number returns a flag's value or its default, with a duration in seconds. If that is not known it returns NaN, which
// makes every comparison false.
func (c *checker) number(name string) float64 {
	text, known := c.value(name)
	f, _ := c.target.Flag(name)
	if duration, err := time.ParseDuration(text); known && err == nil && f.Type == catalog.Duration {
		return duration.Seconds()
	}
	if number, err := strconv.ParseFloat(text, 64); known && err == nil && f.Type != catalog.Duration && f.Type != "" {
		return number
	}
	return math.NaN()
}

// conflict adds an error at the first of some flags that the manifest has.
func (c *checker) conflict(flags []string, format string, args ...any) *result {
	at := c.container().field("command").at
	if i := slices.IndexFunc(flags, c.arguments.has); i >= 0 {
		at = c.atFlag(flags[i])
	}
	return c.report(ruleFlagConflict, Error, at, format, args...)
}

func (c *checker) checkLeaderElection() {
	const jitter = 1.2
	const lease, renew, retry = "leader-elect-lease-duration", "leader-elect-renew-deadline", "leader-elect-retry-period"
	switch {
	case c.isOff("leader-elect") || c.mayHave("config"): // a scheduler's file may have the other values
	case c.number(lease) <= c.number(renew):
		c.conflict([]string{renew, lease}, "--%s must be shorter than --%s, which is %g s", renew, lease, c.number(lease)).
			hint("lengthen the lease too, or shorten the deadline")
	case c.number(renew) <= jitter*c.number(retry) || c.number(retry) <= 0:
		c.conflict([]string{retry, renew}, "--%s must be above 0, and --%s more than %g times as long", retry, renew, jitter).
			hint("the defaults are 2s and 10s")
	}
}

func (c *checker) checkCiphersForHTTP2() {
	f, _ := c.arguments.last("tls-cipher-suites")
	noHTTP2, _ := c.arguments.last("disable-http2-serving")
	if f.value == "" || f.opaque() || c.mayHave("tls-min-version=VersionTLS13") || sameValue(catalog.Bool, noHTTP2.value, "true") {
		return
	}
	rsa := tls.CipherSuiteName(tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256)
	ecdsa := tls.CipherSuiteName(tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256)
	misspelled := slices.ContainsFunc(c.arguments.entries(f.name), func(e entry) bool {
		return !slices.Contains(kubernetesChoices[f.name], e.text)
	})
	if !c.arguments.lists(f.name, rsa) && !c.arguments.lists(f.name, ecdsa) && !misspelled {
		c.report(ruleFlagValue, Error, c.atValue(f), "HTTP/2 needs a cipher suite with AES_128_GCM_SHA256").
			hint("add %s", rsa)
	}
}
