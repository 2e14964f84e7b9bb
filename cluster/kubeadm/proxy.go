package kubeadm

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
)

// Proxy describes the cluster's kube-proxy DaemonSet.
type Proxy struct {
	Image manifest.Image
	Env   []corev1.EnvVar
	// Edited says that something other than kubeadm has changed the DaemonSet or its ConfigMap. kubeadm would replace both.
	Edited bool
}

// HasVersionTag is false for an image whose newer form cannot be worked out.
func (p Proxy) HasVersionTag() bool { return !p.Image.Pinned() && !p.Image.Version().IsZero() }

// environmentFor returns kubeadm's environment. kubeadm copies its own HTTP_PROXY and the like into kube-proxy, with any
// password in them. So it gets those that kube-proxy already has, and not the operator's.
func environmentFor(proxy *Proxy, own []string) []string {
	isCopied := func(name string) bool { return strings.HasSuffix(strings.ToLower(name), "_proxy") }
	if proxy == nil || proxy.Edited {
		return own // kubeadm leaves kube-proxy alone
	}
	environment := slices.DeleteFunc(slices.Clone(own), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return isCopied(name)
	})
	for _, variable := range proxy.Env {
		if isCopied(variable.Name) {
			environment = append(environment, variable.Name+"="+variable.Value)
		}
	}
	return environment
}
