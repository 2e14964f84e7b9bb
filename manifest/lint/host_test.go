package lint_test

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io/fs"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"kubestep/manifest/lint"
)

var today = time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC)

func newCertificate(t *testing.T, expiry time.Time) (certificate, key *fstest.MapFile) {
	t.Helper()
	private, template := newKey(t), &x509.Certificate{NotBefore: expiry.AddDate(-2, 0, 0), NotAfter: expiry}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	return textFile(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))), textFile(keyPEM(t, private))
}

func textFile(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }

func link(target string) *fstest.MapFile {
	return &fstest.MapFile{Data: []byte(target), Mode: fs.ModeSymlink}
}

// soundHost has every key and certificate that a manifest names.
func soundHost(t *testing.T, manifest []byte) fstest.MapFS {
	certificate, key := newCertificate(t, today.AddDate(1, 0, 0))
	host := fstest.MapFS{}
	for _, match := range regexp.MustCompile(`=/(\S+\.(crt|key|pub))`).FindAllStringSubmatch(string(manifest), -1) {
		if host[match[1]] = key; match[2] == "crt" {
			host[match[1]] = certificate
		}
	}
	return host
}

func TestHost(t *testing.T) {
	const pki, addFlag = "etc/kubernetes/pki/", "--allow-privileged=true"
	expired, expiredKey := newCertificate(t, today.AddDate(0, 0, -1))
	valid, _ := newCertificate(t, today.AddDate(1, 0, 0))
	const anonymous = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\nanonymous: {enabled: true, conditions: [{path: /livez}]}"
	for name, c := range map[string]struct {
		sample string
		edit   []string
		files  fstest.MapFS
		want   string
	}{
		"sound":   {apiSample, nil, nil, ""},
		"expired": {apiSample, nil, fstest.MapFS{pki + "apiserver.crt": expired, pki + "apiserver.key": expiredKey}, "error certificate-expired: 2026-05-31"},
		"expired, but starts": {
			apiSample, nil, fstest.MapFS{pki + "front-proxy-client.crt": expired, pki + "front-proxy-client.key": expiredKey}, "warning certificate-expired",
		},
		"one authority of two expired": {apiSample, nil, fstest.MapFS{pki + "ca.crt": textFile(string(expired.Data) + string(valid.Data))}, ""},
		"another key":                  {apiSample, nil, fstest.MapFS{pki + "apiserver.key": expiredKey}, "error certificate-invalid: is not the key of"},
		"expired in a kubeconfig": {
			schedulerSample, nil,
			fstest.MapFS{"etc/kubernetes/scheduler.conf": textFile("users: [{user: {client-certificate-data: " + base64.StdEncoding.EncodeToString(expired.Data) + "}}]")},
			"error certificate-expired",
		},
		"link within the mount": {apiSample, nil, fstest.MapFS{pki + "ca.crt": link("etcd/ca.crt")}, ""},
		"link out of the mount": {apiSample, nil, fstest.MapFS{pki + "ca.crt": link("../../../opt/ca.crt"), "opt/ca.crt": valid}, "error path-unmounted: /opt/ca.crt"},
		"file for a directory":  {apiSample, nil, fstest.MapFS{"etc/ca-certificates": valid}, "error hostpath-type: not a directory"},
		"absent directory":      {apiSample, []string{"type: DirectoryOrCreate", "type: Directory"}, nil, "error hostpath-type: does not exist"},
		"readiness not allowed": {
			apiSample, []string{addFlag, "--authentication-config=/" + pki + "authn"}, fstest.MapFS{pki + "authn": textFile(anonymous)},
			"warning probe-refused: /etc/kubernetes/pki/authn:3:1 anonymous requests for /readyz",
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := edited(t, c.sample, c.edit...)
			host := soundHost(t, file.Data)
			for name, content := range c.files {
				host[name] = content
			}
			expect(t, check(file, lint.Options{Host: host, Now: today}), c.want)
		})
	}
}

func TestEncryptionKeysAreNeverShown(t *testing.T) {
	file := edited(t, apiSample, "--allow-privileged=true", "--encryption-provider-config=/etc/kubernetes/pki/encryption")
	host := soundHost(t, file.Data)
	host["etc/kubernetes/pki/encryption"] = textFile("apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\n" +
		"resources: [{providers: [{aescbc: {keys: [{name: a, secrets: c2VjcmV0}]}}]}]")
	findings := check(file, lint.Options{Host: host, Now: today})
	expect(t, findings, "error config-field: did you mean secret?")
	if f := findings[0]; strings.Contains(f.Source+f.Message+f.Hint, "c2VjcmV0") {
		t.Errorf("the key is in %+v", f)
	}
}
