package lint

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

const (
	ruleProbeAddress Rule = "probe-address"
	ruleProbeRefused Rule = "probe-refused"
)

type probe struct {
	*corev1.Probe
	name string
}

// severity returns Error for the probes whose failure gets the container killed.
func (p probe) severity() Severity { return errorIf(p.name != "readinessProbe") }

func probesOf(container corev1.Container) []probe {
	all := []probe{
		{container.StartupProbe, "startupProbe"},
		{container.LivenessProbe, "livenessProbe"},
		{container.ReadinessProbe, "readinessProbe"},
	}
	return slices.DeleteFunc(all, func(p probe) bool { return p.Probe == nil })
}

// A listener is an address that the component serves. A nil ip stands for every address, or one not known.
type listener struct {
	ip   net.IP
	port int
	tls  bool
}

// listeners returns the addresses that the component serves, or false if the manifest does not show them.
func (c *checker) listeners() ([]listener, bool) {
	if c.component == manifest.Etcd {
		return c.etcdListeners()
	}
	port, given := c.arguments.last("secure-port")
	if !given {
		known, _ := c.target.Flag("secure-port")
		port.value = known.Default
	}
	number, err := strconv.ParseInt(port.value, 0, 32)
	address, _ := c.arguments.last("bind-address")
	known := err == nil && (given || !c.mayHave("secure-port"))
	return []listener{{ip: specificIP(address.value), port: int(number), tls: true}}, known
}

func (c *checker) etcdListeners() ([]listener, bool) {
	var listeners []listener
	for _, name := range []string{"listen-metrics-urls", "listen-client-http-urls", "listen-client-urls"} {
		f, given := c.arguments.last(name)
		if f.opaque() || !given && c.mayHave(term(name)) || !areEtcdURLs(f.value) {
			return nil, false
		}
		if !given {
			known, _ := c.target.Flag(name)
			f.value = known.Default
		}
		for text := range strings.SplitSeq(f.value, ",") {
			if u, err := url.Parse(strings.TrimSpace(text)); err == nil && u.Port() != "" {
				port, _ := strconv.Atoi(u.Port())
				listeners = append(listeners, listener{specificIP(u.Hostname()), port, u.Scheme == "https"})
			}
		}
	}
	return listeners, true
}

func specificIP(text string) net.IP {
	if ip := net.ParseIP(strings.TrimSpace(text)); !ip.IsUnspecified() {
		return ip
	}
	return nil
}

func (c *checker) checkProbes() {
	if listeners, ok := c.listeners(); ok {
		for _, p := range probesOf(c.file.Container()) {
			c.checkProbeAddress(p, listeners)
		}
	}
	c.checkProbePaths()
	if c.component == manifest.APIServer {
		c.checkProbeAccess()
	}
}

func (c *checker) checkProbeAddress(p probe, listeners []listener) {
	var host string
	var target intstr.IntOrString
	where := c.container().field(p.name)
	switch {
	case p.HTTPGet != nil:
		host, target, where = p.HTTPGet.Host, p.HTTPGet.Port, where.field("httpGet")
	case p.TCPSocket != nil:
		host, target, where = p.TCPSocket.Host, p.TCPSocket.Port, where.field("tcpSocket")
	default:
		return
	}
	port := c.portNumber(target)
	if port == 0 {
		c.report(ruleProbeAddress, p.severity(), where.field("port").at,
			"the %s asks for the port %q, which the container's ports do not name", p.name, target.String()).
			hint("give the port's number")
		return
	}
	onPort := slices.DeleteFunc(slices.Clone(listeners), func(l listener) bool { return l.port != port })
	usesTLS := p.HTTPGet != nil && p.HTTPGet.Scheme == corev1.URISchemeHTTPS
	ip := specificIP(host)
	reachable := slices.IndexFunc(onPort, func(l listener) bool {
		if host == "" { // the pod's address
			return !l.ip.IsLoopback()
		}
		return l.ip == nil || ip == nil || l.ip.Equal(ip)
	})
	switch {
	case len(onPort) == 0:
		// A sidecar may answer for the component, and releases before the catalog had a second, insecure port.
		hasSidecar := len(c.file.Pod.Spec.Containers)+len(c.file.Pod.Spec.InitContainers) > 1
		if !hasSidecar && (c.target.covered || usesTLS) {
			c.report(ruleProbeAddress, p.severity(), where.field("port").at,
				"the %s asks port %d, but %s listens on %s", p.name, port, c.component, portsOf(listeners)).
				hint("make the probe, the container's ports and the flag agree")
		}
	case reachable < 0:
		c.report(ruleProbeAddress, p.severity(), where.field("host").at, "the %s asks %s, but %s listens only on %s",
			p.name, cmp.Or(host, "the pod's address"), c.component, onPort[0].ip).
			hint("set the probe's host to %s", onPort[0].ip)
	case p.HTTPGet == nil:
	case onPort[reachable].tls != usesTLS:
		scheme := corev1.URISchemeHTTPS
		if usesTLS {
			scheme = corev1.URISchemeHTTP
		}
		c.report(ruleProbeAddress, p.severity(), where.field("scheme").at,
			"port %d speaks %s, and the %s does not", port, scheme, p.name).
			hint("set scheme: %s", scheme)
	case c.component == manifest.Etcd && onPort[reachable].tls && c.needsClientCertificate():
		c.report(ruleProbeRefused, p.severity(), where.field("port").at,
			"etcd wants a client certificate on port %d, and the %s has none", port, p.name).
			hint("probe an http address given in --listen-metrics-urls")
	}
}

func (c *checker) needsClientCertificate() bool {
	f, _ := c.arguments.last("client-cert-auth")
	return sameValue(catalog.Bool, f.value, "true") || c.arguments.has("trusted-ca-file")
}

func (c *checker) portNumber(target intstr.IntOrString) int {
	for _, port := range c.file.Container().Ports {
		if target.Type == intstr.String && port.Name == target.StrVal {
			return int(port.ContainerPort)
		}
	}
	return target.IntValue()
}

func portsOf(listeners []listener) string {
	var ports []string
	for _, l := range listeners {
		ports = append(ports, fmt.Sprint(l.port))
	}
	return strings.Join(slices.Compact(ports), " and ")
}
