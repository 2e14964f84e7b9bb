package etcd

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"os"
	"regexp"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"kubestep/manifest"
)

// Authority identifies a CA by the SHA-256 of its public key, which renewing
// its certificate does not change. It is what kubeadm calls the CA cert hash.
type Authority string

// Authorities reads the CAs that this node's API server trusts for clients. They
// tell which cluster the node belongs to, even when nothing runs.
func Authorities(apiServer manifest.File) ([]Authority, error) {
	flag, _ := apiServer.Flag("client-ca-file")
	path, mounted := apiServer.HostPath(flag)
	if flag == "" || !mounted {
		return nil, fmt.Errorf("%s has no --client-ca-file on a hostPath volume", apiServer.Name())
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's CA: %w", err)
	}
	found := authoritiesIn(text)
	if len(found) == 0 {
		return nil, fmt.Errorf("reading the cluster's CA: %s holds no certificate", path)
	}
	return found, nil
}

// authoritiesIn finds certificates in a PEM file, or in an object stored as protobuf or JSON.
func authoritiesIn(data []byte) []Authority {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	var found []Authority
	for _, piece := range bytes.Split(data, []byte(begin))[1:] {
		body, _, _ := bytes.Cut(piece, []byte(end))
		block, _ := pem.Decode([]byte(begin + string(bytes.ReplaceAll(body, []byte(`\n`), []byte("\n"))) + end))
		if block == nil {
			continue
		}
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			sum := sha256.Sum256(certificate.RawSubjectPublicKeyInfo)
			found = appendNew(found, Authority("sha256:"+hex.EncodeToString(sum[:])))
		}
	}
	return found
}

// kubernetesObjects keeps the latest records that show which cluster the data belongs to and how old it is. Keys are
// not matched from their start, because --etcd-prefix can change it.
type kubernetesObjects struct {
	hasNamespace                                 bool
	rootCA, authentication, kubeadmConfig, lease []byte
}

func (o *kubernetesObjects) visit(key, record []byte) {
	switch {
	case bytes.HasSuffix(key, []byte("/namespaces/kube-system")):
		o.hasNamespace = true
	case bytes.HasSuffix(key, []byte("/configmaps/kube-system/kube-root-ca.crt")):
		o.rootCA = record
	case bytes.HasSuffix(key, []byte("/configmaps/kube-system/extension-apiserver-authentication")):
		o.authentication = record
	case bytes.HasSuffix(key, []byte("/configmaps/kube-system/kubeadm-config")):
		o.kubeadmConfig = record
	case bytes.Contains(key, []byte("/leases/kube-system/")) && storedValue(record) != nil:
		o.lease = record
	}
}

// recordedVersion finds the version in the text of the ClusterConfiguration.
var recordedVersion = regexp.MustCompile(`\nkubernetesVersion: "?([\w.+-]+)`)

func (o *kubernetesObjects) describe(info *Info) {
	if match := recordedVersion.FindSubmatch(storedValue(o.kubeadmConfig)); match != nil {
		info.KubernetesVersion, _ = manifest.ParseVersion(string(match[1]))
	}
	info.Kubernetes = o.hasNamespace
	info.Authorities = appendNew(authoritiesIn(storedValue(o.rootCA)), authoritiesIn(storedValue(o.authentication))...)
	if renewed := renewTime(storedValue(o.lease)); !renewed.IsZero() {
		info.Taken = renewed.UTC()
	}
}

// storedValue returns a record's value, or nil if the record is a deletion.
func storedValue(record []byte) []byte {
	const valueField = 5
	return bytesField(record, valueField)
}

func renewTime(stored []byte) time.Time {
	var envelope runtime.Unknown
	var lease coordinationv1.Lease
	stored, isProtobuf := bytes.CutPrefix(stored, []byte("k8s\x00"))
	decoded := isProtobuf && envelope.Unmarshal(stored) == nil && lease.Unmarshal(envelope.Raw) == nil
	if !decoded || lease.Spec.RenewTime == nil {
		return time.Time{}
	}
	return lease.Spec.RenewTime.Time
}
