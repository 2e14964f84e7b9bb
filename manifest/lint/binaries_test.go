//go:build integration

package lint_test

import (
	"bufio"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/internal/labtest"
)

// pastChecks is what each program logs once it has accepted its whole configuration.
var pastChecks = regexp.MustCompile(`Using reconciler|Serving securely on|serving client traffic|starting etcd server`)

// An error must mean that the program does not start, and no error that it does.
func TestErrorsAreWhatTheBinariesRefuse(t *testing.T) {
	noCluster := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(noCluster.Close)
	for _, c := range slices.Concat(labCases, startUpCases) {
		t.Run(c.name(), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			started, log := c.start(t, dir, c.arguments(t, dir, noCluster.URL))
			if wantError := regexp.MustCompile(`(?m)^error`).MatchString(c.want); started == wantError {
				t.Errorf("lint says %q, but started is %t:\n%s", c.want, started, log[max(0, len(log)-1500):])
			}
		})
	}
}

func (c flagCase) start(t *testing.T, dir string, args []string) (started bool, log string) {
	var program string
	var local []string
	if c.component == etcd {
		program = labtest.Etcd(t, c.version)
		local = []string{"--listen-peer-urls=unix://peer:0", "--listen-client-urls=unix://client:0", "--advertise-client-urls=unix://client:0"}
	} else {
		program = labtest.Kube(t, c.version, string(c.component))
		local = []string{"--bind-address=127.0.0.1", "--permit-port-sharing", "--secure-port=" + freePort(t), "--cert-dir=" + dir}
	}
	if c.component == api {
		local = append(local, "--advertise-address=192.0.2.1")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append(local, args...)...)
	cmd.Dir, cmd.Env = dir, []string{}
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	var output strings.Builder
	for lines := bufio.NewScanner(stderr); !started && lines.Scan(); {
		output.WriteString(lines.Text() + "\n")
		started = pastChecks.MatchString(lines.Text())
	}
	if ctx.Err() != nil {
		t.Errorf("%s neither started nor exited", program)
	}
	cancel()
	_ = cmd.Wait() // it was refused or killed
	return started, output.String()
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}
