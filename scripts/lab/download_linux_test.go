package lab_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kubestep/internal/labtest"
)

// releases is laid out as the official download site is. Each program's content is its own path.
func releases(w http.ResponseWriter, r *http.Request) {
	if program, ok := strings.CutSuffix(r.URL.Path, ".sha256"); ok {
		fmt.Fprintf(w, "%x", sha256.Sum256([]byte(program)))
		return
	}
	fmt.Fprint(w, r.URL.Path)
}

func download(t *testing.T, site http.HandlerFunc) (string, error) {
	t.Helper()
	server := httptest.NewServer(site)
	defer server.Close()
	t.Setenv("LAB_HOME", t.TempDir())
	t.Setenv("LAB_KUBE_URL", server.URL)
	output, err := exec.Command("./lab", "binaries", "kube").CombinedOutput()
	return string(output), err
}

func TestDownloadsEveryRelease(t *testing.T) {
	if output, err := download(t, releases); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, version := range labtest.KubeVersions() {
		got, err := os.ReadFile(labtest.Kube(t, version, "kubelet"))
		if want := "/v" + version + "/bin/linux/amd64/kubelet"; string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestRefusesAWrongChecksum(t *testing.T) {
	output, err := download(t, func(w http.ResponseWriter, r *http.Request) {
		releases(w, r)
		if strings.HasSuffix(r.URL.Path, "/kubectl") {
			fmt.Fprint(w, "damaged")
		}
	})
	if err == nil || !strings.Contains(output, "kubectl does not match its checksum") {
		t.Errorf("got %v\n%s", err, output)
	}
	if _, err := os.Stat(filepath.Join(labtest.Home(), "kube", labtest.KubeVersions()[0])); err == nil {
		t.Error("the damaged release was put to use")
	}
}
