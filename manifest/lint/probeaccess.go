package lint

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
)

// anonymousProbes returns the probes that call the API server with no credentials.
func (c *checker) anonymousProbes() []probe {
	return slices.DeleteFunc(probesOf(c.file.Container()), func(p probe) bool {
		return p.HTTPGet == nil || p.HTTPGet.Scheme != corev1.URISchemeHTTPS ||
			slices.ContainsFunc(p.HTTPGet.HTTPHeaders, func(h corev1.HTTPHeader) bool {
				return strings.EqualFold(h.Name, "Authorization")
			})
	})
}

// healthPaths returns the paths that the component answers without credentials, the best for a probe first.
func (c *checker) healthPaths() []string {
	const schedulerHasLivez = 31
	switch {
	case c.component == manifest.Etcd:
		return []string{"/livez", "/readyz", "/health", "/metrics", "/version"}
	case c.component == manifest.APIServer:
		return []string{"/livez", "/readyz", "/healthz", "/version"}
	case c.component == manifest.Scheduler && c.target.version.Minor >= schedulerHasLivez:
		return []string{"/livez", "/readyz", "/healthz"}
	}
	return []string{"/healthz"}
}

func (c *checker) checkProbePaths() {
	const allowFlag = "authorization-always-allow-paths"
	if !c.target.covered || len(c.file.Pod.Spec.Containers) > 1 { // a sidecar may answer for the component
		return
	}
	for _, p := range probesOf(c.file.Container()) {
		if p.HTTPGet == nil {
			continue
		}
		at := c.container().field(p.name, "httpGet", "path").at
		path, _, _ := strings.Cut("/"+strings.TrimPrefix(p.HTTPGet.Path, "/"), "?")
		top, _, _ := strings.Cut(path[1:], "/")
		allowed := slices.ContainsFunc(c.arguments.entries(allowFlag), func(e entry) bool {
			prefix, isPrefix := strings.CutSuffix(e.text, "*")
			return e.text == path || isPrefix && strings.HasPrefix(path, prefix)
		})
		switch served := c.healthPaths(); {
		case allowed && path == "/metrics":
		case !slices.Contains(served, "/"+top):
			// Only a component that is newer than its tables may have gained the path.
			certain := p.severity() == Error && (c.component != manifest.ControllerManager || c.target.version.Minor <= 34)
			c.report(ruleProbeRefused, errorIf(certain), at,
				"%s has no health check at %s, so the %s fails", c.component, path, p.name).
				hint("use one of %s", strings.Join(served[:min(len(served), 3)], ", "))
		case c.arguments.has(allowFlag) && !allowed:
			c.report(ruleProbeRefused, Warning, at, "--%s does not list %s, so the %s needs a role", allowFlag, path, p.name).
				hint("add the path to that flag")
		}
	}
}

// checkProbeAccess looks for flags with which an API server refuses anonymous requests.
func (c *checker) checkProbeAccess() {
	probes := c.anonymousProbes()
	if len(probes) == 0 {
		return
	}
	first, modes := probes[0], c.arguments.entries("authorization-mode")
	anonymous, _ := c.arguments.last("anonymous-auth")
	mode, _ := c.arguments.last("authorization-mode")
	switch {
	case c.isOff("anonymous-auth"):
		// The flag and the field exclude each other.
		hint := "delete --anonymous-auth, and allow the probes' paths alone under anonymous.conditions in a file for " +
			"--authentication-config; or probe with tcpSocket"
		if f, given := c.arguments.last("authentication-config"); given {
			hint = "delete --anonymous-auth; anonymous.conditions in " + f.value + " can then allow the probes' paths alone"
		}
		c.report(ruleProbeRefused, first.severity(), c.at(anonymous),
			"the kubelet's probes are anonymous, so the %s gets 401 and fails", first.name).hint("%s", hint)
	case c.mayHave("authorization-config") || mode.opaque() || c.arguments.incomplete:
	case len(modes) == 0 && c.mayHave("authorization-mode"):
	case len(modes) == 0 || c.arguments.lists(mode.name, "AlwaysAllow"):
		if !c.mayHave("authentication-config") {
			at := cmp.Or(c.atFlag(mode.name), c.container().field("command").at)
			c.report(ruleProbeRefused, first.severity(), at,
				"the authorization mode AlwaysAllow turns anonymous requests off, so the %s gets 401 and fails", first.name).
				hint("set --authorization-mode=Node,RBAC")
		}
	case !slices.ContainsFunc(modes, func(e entry) bool { return mayAllowAnonymous(e.text) }):
		c.report(ruleProbeRefused, first.severity(), c.at(mode),
			"no authorizer allows the kubelet's probes, so the %s gets 403 and fails", first.name).hint("add RBAC")
	}
}

func mayAllowAnonymous(authorizer string) bool {
	return authorizer != "Node" && authorizer != "AlwaysDeny"
}
