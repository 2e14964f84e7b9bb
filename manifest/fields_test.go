package manifest_test

import (
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/merge"
)

func TestWithChangesKeepsEveryOtherByte(t *testing.T) {
	const (
		before = `apiVersion: v1
kind: Pod
metadata:
  creationTimestamp: null
  name: etcd # ours
spec:
  containers:
  - command:
    - etcd
    - --old=1
    - '--kept=1' # why
    livenessProbe:
      httpGet: {port: 2381}
    name: etcd
    # last
`
		after = `apiVersion: v1
kind: Pod
metadata:
  name: etcd # ours
spec:
  containers:
  - command:
    - etcd
    - '--kept=1' # why
    - --new=1
    livenessProbe:
      httpGet: {port: probe-port, "scheme": "HTTP"}
    name: etcd
    ports:
    - containerPort: 2381
      name: probe-port
    # last
`
	)
	fields := func(text string) *merge.Value {
		v, err := manifest.Parse("etcd.yaml", []byte(text)).Fields()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
	changes := merge.Diff(fields(before), fields(after))
	for name, saved := range map[string]func(string) string{
		"as it is": func(text string) string { return text },
		"CRLF":     func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	} {
		got, err := manifest.Parse("etcd.yaml", []byte(saved(before))).WithChanges(changes)
		if err != nil || string(got.Data) != saved(after) {
			t.Errorf("%s: got %v\n%s", name, err, got.Data)
		}
	}
	got, err := manifest.Parse("etcd.json", fields(before).JSON()).WithChanges(changes)
	if err != nil || len(merge.Diff(fields(string(got.Data)), fields(after))) > 0 {
		t.Errorf("JSON: got %v\n%s", err, got.Data)
	}
}
