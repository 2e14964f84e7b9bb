package editcheck

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"net/url"
	"slices"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// A Node is the control plane of one node, at one moment.
type Node map[manifest.Component]Side

// LostTrust refuses a plan after which one of the node's components would reject another that it accepted before.
func LostTrust(before, after Node) (findings []lint.Finding) {
	known := before.distrust()
	for _, d := range after.distrust() {
		if !slices.ContainsFunc(known, func(k distrust) bool { return k.message == d.message }) {
			findings = append(findings, d.finding(after[d.component], lint.Error)...)
		}
	}
	return findings
}

type distrust struct {
	component manifest.Component
	loss
}

// signedBy ignores dates, which lint checks. It gives the benefit of the doubt where either side is not known.
func signedBy(chain, authorities []*x509.Certificate) bool {
	return len(chain) == 0 || len(authorities) == 0 || slices.ContainsFunc(chain, func(c *x509.Certificate) bool {
		return slices.ContainsFunc(authorities, func(ca *x509.Certificate) bool {
			return c.Equal(ca) || c.CheckSignatureFrom(ca) == nil
		})
	})
}

// kubeconfig returns the client certificate, the CAs and the server's address that a component's --kubeconfig holds.
func (s Side) kubeconfig() (client, authorities []*x509.Certificate, address url.URL) {
	data, _ := s.content("kubeconfig")
	config, err := clientcmd.Load(data)
	if err != nil || config.Contexts[config.CurrentContext] == nil {
		return nil, nil, address
	}
	current := config.Contexts[config.CurrentContext]
	if user := config.AuthInfos[current.AuthInfo]; user != nil {
		client, _ = cert.ParseCertsPEM(user.ClientCertificateData)
	}
	if server := config.Clusters[current.Cluster]; server != nil {
		authorities, _ = cert.ParseCertsPEM(server.CertificateAuthorityData)
		_ = address.UnmarshalBinary([]byte(server.Server)) // the rehearsal reports one that does not parse
	}
	return client, authorities, address
}

func (n Node) distrust() (all []distrust) {
	const apiServer, manager, member = manifest.APIServer, manifest.ControllerManager, manifest.Etcd
	server := n[apiServer]
	require := func(holds bool, component manifest.Component, flag, message string) {
		if !holds {
			all = append(all, distrust{component, loss{rule: RuleRejectsClients, flag: flag, message: message,
				procedure: "have the other side trust both the old and the new first, and then make this change"}})
		}
	}
	serving, clientCAs := server.certificates("tls-cert-file"), server.certificates("client-ca-file")
	for _, component := range []manifest.Component{manager, manifest.Scheduler} {
		client, authorities, address := n[component].kubeconfig()
		// On another port, the address is that of a proxy on the node.
		isDirect := cluster.IsLoopback(address.Hostname()) && address.Port() == cmp.Or(server.flag("secure-port"), "6443")
		if bound := server.flag("bind-address"); isDirect && !isWildcard(bound) && !cluster.IsLoopback(bound) {
			all = append(all, distrust{apiServer, loss{rule: RuleRejectsClients, flag: "bind-address",
				message:   fmt.Sprintf("%s connects to %s, where the API server would not listen", component, address.Host),
				procedure: "first point the kubeconfig files of this node's components and kubelet at " + bound}})
		}
		require(signedBy(client, clientCAs), apiServer, "client-ca-file",
			fmt.Sprintf("the API server would reject the certificate of %s", component))
		require(signedBy(serving, authorities), apiServer, "tls-cert-file",
			fmt.Sprintf("%s would reject the API server's certificate", component))
	}
	require(signedBy(serving, n[manager].certificates("root-ca-file")), manager, "root-ca-file",
		"pods would reject the API server's certificate")
	require(signedBy(n[manager].certificates("cluster-signing-cert-file"), clientCAs), manager, "cluster-signing-cert-file",
		"the API server would reject each kubelet's next certificate")

	proxy, allowed := server.certificates("proxy-client-cert-file"), server.list("requestheader-allowed-names")
	isAllowed := len(proxy) == 0 || len(allowed) == 0 || slices.Contains(allowed, proxy[0].Subject.CommonName)
	require(isAllowed && signedBy(proxy, server.certificates("requestheader-client-ca-file")), apiServer, "requestheader-",
		"extension API servers, such as metrics-server, would reject the API server")

	require(signedBy(server.certificates("etcd-certfile"), n[member].certificates("trusted-ca-file")),
		apiServer, "etcd-certfile",
		"etcd would reject the API server's certificate")
	require(signedBy(n[member].certificates("cert-file"), server.certificates("etcd-cafile")), apiServer, "etcd-cafile",
		"the API server would reject etcd's certificate")
	require(signedBy(n[member].certificates("peer-cert-file"), n[member].certificates("peer-trusted-ca-file")), member,
		"peer-cert-file", "etcd's other members would reject this one's certificate")

	accepted, known := server.acceptedKeys()
	for _, signer := range []distrust{
		{apiServer, loss{flag: signingKeyFlag}}, {manager, loss{flag: "service-account-private-key-file"}},
	} {
		if known && len(missing(n[signer.component].keyIn(signer.flag), accepted)) > 0 {
			signer.rule, signer.procedure = RuleRejectsTokens, "first add the key to the API server with --"+keysFlag
			signer.message = fmt.Sprintf("%s would sign tokens with a key that the API server does not accept",
				signer.component)
			all = append(all, signer)
		}
	}
	return all
}
