package model

import (
	"fmt"
	"testing"
	"time"

	"kubestep/manifest"
)

func TestShutdownTimeout(t *testing.T) {
	for _, tc := range []struct {
		component     manifest.Component
		flags         string
		onlyAPIServer bool
		override      *time.Duration
		killEarly     bool
	}{
		{manifest.APIServer, "", true, nil, true},
		{manifest.APIServer, "--audit-log-path=/a, ", true, nil, true},
		{manifest.APIServer, "", false, nil, false},
		{manifest.APIServer, "--shutdown-delay-duration=10s, ", true, nil, false},
		{manifest.APIServer, "--audit-log-mode=batch, ", true, nil, false},
		{manifest.APIServer, "--audit-webhook-config-file=/a, ", true, nil, false},
		{manifest.APIServer, "--audit-webhook-config-file=/a, --audit-webhook-mode=blocking, ", true, nil, true},
		{manifest.APIServer, "--shutdown-delay-duration=10s, ", false, new(DefaultShutdownTimeout), true},
		{manifest.Etcd, "", true, new(DefaultShutdownTimeout), false},
		{manifest.ControllerManager, "", true, new(DefaultShutdownTimeout), false},
	} {
		file := manifest.Parse("f", fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: %[1]s, namespace: kube-system}
spec:
  containers:
  - name: %[1]s
    image: registry.k8s.io/%[1]s:v1.34.0
    command: [%[1]s, %[2]s--v=2]
`, tc.component, tc.flags))
		if file.Component() != tc.component {
			t.Fatalf("%+v: the manifest is not that component's: %v", tc, file.Err)
		}
		timeout, killEarly := ShutdownTimeout(file, tc.onlyAPIServer, tc.override)
		if killEarly != tc.killEarly || killEarly && timeout != DefaultShutdownTimeout {
			t.Errorf("%+v: got %s, %v", tc, timeout, killEarly)
		}
	}
}
