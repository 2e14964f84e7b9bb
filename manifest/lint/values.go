package lint

import (
	"crypto/tls"
	"encoding/csv"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

const ruleFlagValue Rule = "flag-value"

// A form is what a value must look like.
type form struct {
	description string
	accepts     func(string) bool
}

func parses[T any](parse func(string) (T, error)) func(string) bool {
	return func(value string) bool {
		_, err := parse(value)
		return err == nil
	}
}

func parsesInteger[T any](parse func(string, int, int) (T, error), base, bits int) func(string) bool {
	return parses(func(value string) (T, error) { return parse(value, base, bits) })
}

var forms = map[catalog.Type]form{
	catalog.Bool:     {"true or false", parses(strconv.ParseBool)},
	catalog.Int:      {"a whole number", parsesInteger(strconv.ParseInt, 0, 64)},
	catalog.Int32:    {"a whole number below 2147483648", parsesInteger(strconv.ParseInt, 0, 32)},
	catalog.Uint:     {"a whole number, not negative", parsesInteger(strconv.ParseUint, 0, 64)},
	catalog.Level:    {"a whole number, not negative", parsesInteger(strconv.ParseUint, 10, 31)},
	catalog.Float:    {"a number", parses(func(s string) (float64, error) { return strconv.ParseFloat(s, 64) })},
	catalog.Duration: {"a duration such as 90s or 24h", parses(time.ParseDuration)},
	catalog.Quantity: {"a size such as 64Ki", parses(resource.ParseQuantity)},
	catalog.Ports:    {"a range such as 30000-32767", parses(utilnet.ParsePortRange)},
	catalog.IP:       {"an IP address", isIPOrEmpty},
	catalog.URLs:     {"URLs such as https://127.0.0.1:2379, separated by commas", areEtcdURLs},
	catalog.List: {"a list with no stray quotes", func(s string) bool {
		_, err := csv.NewReader(strings.NewReader(s)).Read()
		return s == "" || err == nil
	}},
}

func isIPOrEmpty(value string) bool {
	return value == "" || net.ParseIP(strings.TrimSpace(value)) != nil
}

func areEtcdURLs(value string) bool {
	if value == "" || value == "*" {
		return true
	}
	for text := range strings.SplitSeq(value, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || !slices.Contains([]string{"http", "https", "unix", "unixs"}, u.Scheme) {
			return false
		}
		if strings.HasPrefix(u.Scheme, "http") && (u.Port() == "" || u.Path != "") {
			return false
		}
	}
	return true
}

var (
	auditModes = []string{"batch", "blocking", "blocking-strict"}

	kubernetesChoices = map[string][]string{
		"authentication-token-webhook-version": {"v1", "v1beta1"},
		"authorization-webhook-version":        {"v1", "v1beta1"},
		"oidc-signing-algs":                    {"RS256", "RS384", "RS512", "ES256", "ES384", "ES512", "PS256", "PS384", "PS512"},
		"audit-log-format":                     {"json", "legacy"},
		"audit-log-mode":                       auditModes,
		"audit-log-version":                    {"audit.k8s.io/v1"},
		"audit-webhook-mode":                   auditModes,
		"audit-webhook-version":                {"audit.k8s.io/v1"},
		"authorization-mode":                   {"Node", "RBAC", "Webhook", "ABAC", "AlwaysAllow", "AlwaysDeny"},
		"endpoint-reconciler-type":             {"lease", "master-count", "none"},
		"leader-elect-resource-lock":           {"leases"},
		"logging-format":                       {"text", "json"},
		"storage-backend":                      {"etcd3"},
		"storage-media-type":                   {"application/vnd.kubernetes.protobuf", "application/json", "application/yaml"},
		"tls-cipher-suites":                    cipherSuites(),
		"tls-min-version":                      {"VersionTLS10", "VersionTLS11", "VersionTLS12", "VersionTLS13"},
	}
	etcdChoices = map[string][]string{
		"auto-compaction-mode":  {"periodic", "revision"},
		"cipher-suites":         cipherSuites(),
		"initial-cluster-state": {"new", "existing"},
		"log-format":            {"json", "console"},
		"log-level":             {"debug", "info", "warn", "warning", "error", "dpanic", "panic", "fatal"},
		"logger":                {"zap"},
		"tls-max-version":       {"TLS1.2", "TLS1.3"},
		"tls-min-version":       {"TLS1.2", "TLS1.3"},
	}
)

func cipherSuites() []string {
	// These two are Go's former names, which the components still accept.
	names := []string{"TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305", "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"}
	for _, suite := range slices.Concat(tls.CipherSuites(), tls.InsecureCipherSuites()) {
		names = append(names, suite.Name)
	}
	return names
}

func (c *checker) checkValues() {
	for _, f := range c.arguments.flags {
		// The type of --cors is that of the listening URLs, but browsers' origins need no port.
		if form, ok := forms[f.Type]; ok && !f.opaque() && f.name != "cors" && !form.accepts(f.value) {
			c.reportValue(f, form.description)
		} else if last, set := c.arguments.last(f.name); set && last == f && !f.opaque() && f.Type != "" {
			c.checkChoice(f)
			c.checkMeaning(f)
		}
	}
}

func (c *checker) reportValue(f flag, want string) *result {
	return c.report(ruleFlagValue, Error, c.atValue(f), "--%s takes %s, not %+q", f.name, want, f.value).
		hint("correct the value")
}

func (c *checker) checkChoice(f flag) {
	choices := kubernetesChoices[f.name]
	if c.component == manifest.Etcd {
		choices = etcdChoices[f.name]
	}
	if choices == nil {
		return
	}
	for _, e := range c.arguments.entries(f.name) {
		if slices.Contains(choices, e.text) ||
			f.name == "log-level" && slices.Contains(choices, strings.ToLower(e.text)) {
			continue
		}
		r := c.report(ruleFlagValue, errorIf(c.isRead(f.name)), c.atEntry(e),
			"%+q is not a choice of --%s", e.text, f.name)
		r.hint("use one of %s", strings.Join(choices, ", "))
		if len(choices) > 10 {
			r.hint("`%s --help` lists the choices", c.component)
		}
		r.suggest("", e.text, choices)
	}
}

// isRead reports whether the feature that a flag tunes is on, since only then is its value checked.
func (c *checker) isRead(name string) bool {
	switch {
	case strings.HasPrefix(name, "audit-log-"):
		return c.arguments.has("audit-log-path")
	case strings.HasPrefix(name, "audit-webhook-"):
		return c.arguments.has("audit-webhook-config-file")
	case name == "authentication-token-webhook-version", name == "authorization-webhook-version":
		return c.arguments.has(strings.TrimSuffix(name, "version") + "config-file")
	case strings.HasPrefix(name, "leader-elect-"):
		return !c.isOff("leader-elect")
	}
	return true
}

func (c *checker) isOff(name string) bool {
	f, _ := c.arguments.last(name)
	return sameValue(catalog.Bool, f.value, "false")
}

var vmodule = regexp.MustCompile(`^([^=,]+=\d+)?(,([^=,]+=\d+)?)*$`)

// checkMeaning checks values that parse, but that the component's validation then refuses.
func (c *checker) checkMeaning(f flag) {
	version := c.target.version
	switch f.name {
	case "secure-port":
		lowest := int64(0) // turns serving off
		if c.component == manifest.APIServer {
			lowest = 1
		}
		if port, _ := strconv.ParseInt(f.value, 0, 64); port < lowest || port > 65535 {
			c.reportValue(f, fmt.Sprintf("a port from %d to 65535", lowest))
		}
	case "oidc-issuer-url":
		if u, err := url.Parse(f.value); err != nil || u.Scheme != "https" || u.User != nil || u.RawQuery+u.Fragment != "" {
			c.reportValue(f, "an https URL with no user, query or fragment")
		}
	case "service-account-jwks-uri":
		if u, err := url.Parse(f.value); err != nil || u.Scheme != "https" {
			c.reportValue(f, "an https URL")
		}
	case "vmodule":
		if !vmodule.MatchString(f.value) {
			c.reportValue(f, "a list such as httplog=3,cacher*=4")
		}
	case "show-hidden-metrics-for-version":
		if previous := fmt.Sprintf("%d.%d", version.Major, version.Minor-1); f.value != previous {
			c.reportValue(f, "only the previous minor, "+previous).
				hint("set it to %s if you need that release's hidden metrics, or delete it", previous)
		}
	case "emulated-version":
		const firstEmulable, furthestBack = 31, 3
		oldest := max(firstEmulable, version.Minor-furthestBack)
		emulated := c.file.EmulatedVersion()
		if !emulated.IsZero() && (emulated.Minor < oldest || emulated.MinorsAfter(version) > 0) {
			c.reportValue(f, fmt.Sprintf("1.%d to %s", oldest, version.Series()))
		}
	case "cloud-provider":
		const withoutProviders = 31
		if f.value != "external" && version.Minor >= withoutProviders {
			c.reportValue(f, `only "external" since 1.31`).hint("move to the provider's cloud controller manager first")
		}
	}
}
