package kubelet

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	kubeconfig "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// nodeName returns the name that the kubelet appends to the names of its static pods.
// The client certificate is preferred to the host name, which may have changed since the kubelet started.
// It is preferred to --hostname-override only if an in-tree cloud provider names the node.
func (c Config) nodeName() (string, error) {
	name := strings.TrimSpace(c.launch.flagOr("hostname-override", ""))
	if cloud := c.launch.flagOr("cloud-provider", ""); name == "" || (cloud != "" && cloud != "external") {
		name = cmp.Or(c.certifiedName(), name)
	}
	if name == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return "", fmt.Errorf("finding the node's name: %w", err)
		}
		name = hostname
	}
	return strings.ToLower(strings.TrimSpace(name)), nil
}

// certifiedName is empty when there is no readable node certificate, as on a standalone kubelet.
func (c Config) certifiedName() string {
	dir := cmp.Or(c.launch.pathFlag("cert-dir"), "/var/lib/kubelet/pki")
	rotated := filepath.Join(dir, "kubelet-client-current.pem")
	return cmp.Or(nodeInCertificate(c.kubeconfigCertificate()), nodeInCertificate(c.readOrNil(rotated)))
}

func (c Config) kubeconfigCertificate() []byte {
	var config kubeconfig.Config
	if yaml.Unmarshal(c.readOrNil(c.Kubeconfig), &config) != nil {
		return nil
	}
	var user string
	for _, context := range config.Contexts {
		if context.Name == config.CurrentContext {
			user = context.Context.AuthInfo
		}
	}
	for _, entry := range config.AuthInfos {
		if entry.Name != user {
			continue
		}
		if data := entry.AuthInfo.ClientCertificateData; len(data) > 0 {
			return data
		}
		return c.readOrNil(resolve(filepath.Dir(c.Kubeconfig), entry.AuthInfo.ClientCertificate))
	}
	return nil
}

func (c Config) readOrNil(path string) []byte {
	data, _ := os.ReadFile(c.launch.root.path(path))
	return data
}

func nodeInCertificate(text []byte) string {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		// The rotated file holds the private key too.
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			if name, ok := strings.CutPrefix(certificate.Subject.CommonName, "system:node:"); ok {
				return name
			}
		}
	}
	return ""
}
