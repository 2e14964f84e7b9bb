package rehearsal

import (
	"cmp"
	"maps"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	apiserver "k8s.io/apiserver/pkg/apis/apiserver/v1"
	apiserverv1beta1 "k8s.io/apiserver/pkg/apis/apiserver/v1beta1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"kubestep/node/rehearsal/isolation"
)

// asynchronous lists the flags for services that an API server starts without.
var asynchronous = map[string]string{
	"oidc-issuer-url":       "the OIDC issuer",
	"authentication-config": "any JWT issuer",
	"tracing-config-file":   "the tracing collector",
}

// substituteServices points an API server at the helper for the services that it cannot work without.
// A file that cannot be parsed stays as it is, for the program to refuse.
func (s *setup) substituteServices(p *program) {
	for _, flag := range slices.Sorted(maps.Keys(asynchronous)) {
		if p.flag(flag) != "" {
			s.leaveOut(p.file, flag, "%s was not rehearsed", asynchronous[flag])
		}
	}
	p.changeServers(func(name string, server *clientcmdapi.Cluster) bool {
		if address, err := url.Parse(server.Server); err != nil || address.Host == "" {
			return false
		}
		server.Server, server.ProxyURL = isolation.SubstituteWebhook, ""
		s.leaveOut(p.file, name, "the webhook in %s was not rehearsed", name)
		return true
	})
	s.substituteKMS(p)
	s.bypassEgressProxies(p)
}

// changeServers edits the clusters in the program's kubeconfig files. The function reports whether it changed one.
func (p *program) changeServers(change func(name string, server *clientcmdapi.Cluster) bool) {
	for _, name := range slices.Sorted(maps.Keys(p.Files)) {
		config, err := clientcmd.Load(p.Files[name])
		if err != nil {
			continue
		}
		changed := false
		for _, server := range config.Clusters {
			changed = change(name, server) || changed
		}
		if data, err := clientcmd.Write(*config); changed && err == nil {
			p.Files[name] = data
		}
	}
}

// bypassLoadBalancer leaves alone a kubeconfig that names this node's own API server, so that a mistake there shows.
func (s *setup) bypassLoadBalancer(p *program) {
	bound, _ := s.live.Flag("bind-address")
	boundIP, err := netip.ParseAddr(bound)
	boundToAll := err != nil || boundIP.IsUnspecified()
	p.changeServers(func(name string, server *clientcmdapi.Cluster) bool {
		address, err := url.Parse(server.Server)
		if err != nil || address.Scheme != "https" {
			return false
		}
		port := cmp.Or(address.Port(), "443")
		ownAddress := boundToAll && s.node.has(address.Hostname()) || address.Hostname() == bound
		if ownAddress && (port == securePort(s.live) || strings.HasSuffix(s.APIServer, ":"+port)) {
			return false
		}
		s.leaveOut(p.file, name, "the way to the API through %s was not rehearsed", address.Host)
		server.Server, server.ProxyURL = s.APIServer, ""
		server.TLSServerName = cmp.Or(server.TLSServerName, address.Hostname())
		return true
	})
}

const encryptionFlag = "encryption-provider-config"

func (p *program) kmsProviders() (all []*apiserver.KMSConfiguration) {
	data, _ := p.content(encryptionFlag)
	var config apiserver.EncryptionConfiguration
	_ = yaml.Unmarshal(data, &config) // the program refuses a file that cannot be parsed
	for _, resource := range config.Resources {
		for _, provider := range resource.Providers {
			if provider.KMS != nil {
				all = append(all, provider.KMS)
			}
		}
	}
	return all
}

func (p *program) usesKMSv1() bool {
	return slices.ContainsFunc(p.kmsProviders(), func(kms *apiserver.KMSConfiguration) bool { return kms.APIVersion != "v2" })
}

func (s *setup) substituteKMS(p *program) {
	for _, kms := range p.kmsProviders() {
		socket, isUnix := strings.CutPrefix(kms.Endpoint, "unix://")
		_, mounted := p.file.Mount(socket)
		abstract := strings.HasPrefix(socket, "/@")
		// A socket that no volume provides is out of the real pod's reach too.
		if !isUnix || !mounted && !abstract || slices.Contains(p.KMSEndpoints, kms.Endpoint) {
			continue
		}
		if !abstract {
			p.Files[socket] = nil
		}
		p.KMSEndpoints = append(p.KMSEndpoints, kms.Endpoint)
		s.leaveOut(p.file, encryptionFlag, "the KMS plugin at %s was not rehearsed", kms.Endpoint)
	}
}

// bypassEgressProxies keeps the proxy for "cluster", which an API server uses only to reach nodes and pods.
func (s *setup) bypassEgressProxies(p *program) {
	const flag = "egress-selector-config-file"
	data, name := p.content(flag)
	var config apiserverv1beta1.EgressSelectorConfiguration
	if data == nil || yaml.UnmarshalStrict(data, &config) != nil {
		return
	}
	s.leaveOut(p.file, flag, "the egress proxies were not rehearsed")
	for i, selection := range config.EgressSelections {
		if !strings.EqualFold(selection.Name, "cluster") {
			config.EgressSelections[i].Connection = apiserverv1beta1.Connection{ProxyProtocol: apiserverv1beta1.ProtocolDirect}
		}
	}
	if data, err := yaml.Marshal(config); err == nil {
		p.Files[name] = data
	}
}
