package kubelet

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// files maps paths on a node to their contents. "-> TARGET" is a symbolic link.
type files map[string]string

func newNode(t *testing.T, layers ...files) filesystem {
	t.Helper()
	all := files{"/proc/self": "-> 1", "/proc/1/status": "NSpid:\t1\n"}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	root := filesystem(t.TempDir())
	for name, content := range all {
		path := root.path(name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			check(t, os.Symlink(target, path))
		} else {
			check(t, os.WriteFile(path, []byte(content), 0o700))
		}
	}
	return root
}

// running is root's kubelet process. The higher its id, the earlier it started.
func running(pid int, args ...string) files {
	dir := fmt.Sprint("/proc/", pid)
	return files{
		dir + "/cmdline": strings.Join(append([]string{"/usr/bin/kubelet"}, args...), "\x00") + "\x00",
		dir + "/status":  fmt.Sprintf("Uid:\t0\t0\t0\t0\nNSpid:\t%d\n", pid),
		dir + "/stat":    fmt.Sprintf("%d (a) name) S%s %d%s", pid, strings.Repeat(" 0", 18), 1000-pid, strings.Repeat(" 0", 30)),
		dir + "/exe":     "-> /usr/bin/kubelet (deleted)",
		dir + "/cwd":     "-> /",
	}
}

// certificate is a key and then its certificate, in one file.
func certificate(t *testing.T, commonName string) string {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	check(t, err)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	check(t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})) +
		string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
