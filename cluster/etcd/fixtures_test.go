package etcd

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
)

// pod builds a manifest. mounts maps paths in the container to the host's.
func pod(t testing.TB, program string, args []string, mounts map[string]string, env ...corev1.EnvVar) manifest.File {
	t.Helper()
	var p corev1.Pod
	p.APIVersion, p.Kind, p.Name = "v1", "Pod", program
	container := corev1.Container{Name: program, Image: "registry.k8s.io/" + program, Command: append([]string{program}, args...), Env: env}
	for inside, host := range mounts {
		name := fmt.Sprint("v", len(p.Spec.Volumes))
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: inside})
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: host}}})
	}
	p.Spec.Containers = []corev1.Container{container}
	return manifest.Parse(program+".yaml", must(json.Marshal(p)))
}

type authority struct {
	key         *ecdsa.PrivateKey
	certificate *x509.Certificate
	pem         []byte
}

func newCA(t testing.TB) authority {
	t.Helper()
	return authority{key: must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}.renewed()
}

// renewed returns a new certificate for the same key.
func (a authority) renewed() authority {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, a.key.Public(), a.key))
	return authority{a.key, must(x509.ParseCertificate(der)), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})}
}

func writeFile(t testing.TB, path string, data []byte) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(t, os.WriteFile(path, data, 0o600))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// v parses a version; "" is the unknown one.
func v(text string) manifest.Version {
	if text == "" {
		return manifest.Version{}
	}
	return must(manifest.ParseVersion(text))
}
