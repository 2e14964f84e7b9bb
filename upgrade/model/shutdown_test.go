package model

import (
	"fmt"
	"testing"
	"time"

	"kubestep/manifest"
)

func TestShutdownTimeout(t *testing.T) {
	for _, tc := range []struct {
		component manifest.Component
		flags     string
		override  *time.Duration
		killEarly bool
	}{
		{manifest.APIServer, "", nil, true},
		{manifest.APIServer, "--audit-log-path=/a, ", nil, true},
		{manifest.APIServer, "--shutdown-delay-duration=0s, --shutdown-send-retry-after=false, ", nil, true},
		{manifest.APIServer, "--shutdown-delay-duration=10s, ", nil, false},
		{manifest.APIServer, "--audit-log-mode=batch, ", nil, false},
		{manifest.APIServer, "--audit-webhook-config-file=/a, ", nil, false},
		{manifest.APIServer, "--audit-webhook-config-file=/a, --audit-webhook-mode=blocking, ", nil, true},
		{manifest.APIServer, "--shutdown-delay-duration=10s, ", new(DefaultShutdownTimeout), true},
		{manifest.Etcd, "", new(DefaultShutdownTimeout), false},
		{manifest.ControllerManager, "", new(DefaultShutdownTimeout), false},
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
		timeout, killEarly := ShutdownTimeout(file, tc.override)
		if killEarly != tc.killEarly || killEarly && timeout != DefaultShutdownTimeout {
			t.Errorf("%+v: got %s, %v", tc, timeout, killEarly)
		}
	}
}
