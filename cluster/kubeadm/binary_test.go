package kubeadm

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kubestep/manifest"
)

func v(text string) manifest.Version {
	version, err := manifest.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return version
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPickForFinish(t *testing.T) {
	binaries := []Binary{{"/a", v("1.31.2")}, {"/b", v("1.34.3")}, {"/c", v("1.34.0")}}
	if got, err := PickForFinish(binaries, v("1.34.1")); got.Path != "/b" || err != nil {
		t.Errorf("got %v, %v, want the newest of the minor", got, err)
	}
	for version, want := range map[string]string{
		"1.33.4": "kubeadm 1.33 is needed, but /a is 1.31.2 and /b is 1.34.3",
		"1.31.2": "would overwrite the static pod manifests",
	} {
		_, err := PickForFinish(binaries, v(version))
		if unusable, ok := errors.AsType[*UnusableError](err); !ok || !strings.Contains(unusable.Finding().Message, want) {
			t.Errorf("%s: got %v, want %q", version, err, want)
		}
	}
}

func TestFormatVersion(t *testing.T) {
	if got := FormatVersion(v("1.34.0_vendor.1")); got != "v1.34.0+vendor.1" {
		t.Errorf("got %s", got)
	}
}

func TestTheLogHasNoFlagsOrOutput(t *testing.T) {
	var log bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))

	path := filepath.Join(t.TempDir(), "kubeadm")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\necho secret output; exit 1\n"), 0o755))
	_, _ = Binary{path, v("1.34.3")}.Finish(t.Context(), FinishOptions{Version: v("1.34.3"), Kubeconfig: "/secret.conf"})
	if got := log.String(); !strings.Contains(got, `kubeadm upgrade node" duration=`) ||
		!strings.Contains(got, `error="exit status 1"`) || strings.Contains(got, "secret") {
		t.Errorf("the log is:\n%s", got)
	}
}

func TestFailureCarriesCommandAndOutput(t *testing.T) {
	path := filepath.Join(t.TempDir(), "kubeadm")
	must(t, os.WriteFile(path, []byte("#!/bin/sh\necho 'no such cluster' >&2; exit 1\n"), 0o755))
	binary := Binary{path, v("1.34.3")}
	_, err := binary.Finish(t.Context(), FinishOptions{Version: v("1.34.3"), Apply: true})
	if _, ok := errors.AsType[*CommandError](err); !ok || !strings.Contains(err.Error(), "upgrade apply v1.34.3 --yes") || !strings.HasSuffix(err.Error(), "no such cluster") {
		t.Errorf("got %v", err)
	}
	_, err = binary.Finish(t.Context(), FinishOptions{Version: v("1.33.4")})
	if _, ok := errors.AsType[*UnusableError](err); !ok {
		t.Errorf("kubeadm of another minor was run: %v", err)
	}
}

func TestWarnings(t *testing.T) {
	got := Warnings(`[upgrade] Reading configuration
W0101 08:00:00.000000    1234 postupgrade.go:116] Using temporary directory /etc/kubernetes/tmp
	[WARNING Swap]: swap is supported for cgroup v2 only
[upgrade/addon] WARNING: something is old
W0101 08:00:01.000000    1234 postupgrade.go:116] Using temporary directory /etc/kubernetes/tmp
`)
	want := []string{"swap is supported for cgroup v2 only", "something is old"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
