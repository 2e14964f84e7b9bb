package manifest_test

import (
	"strings"
	"testing"

	"kubestep/manifest"
)

func TestWithFlag(t *testing.T) {
	const head = "apiVersion: v1\nkind: Pod\nmetadata: {name: kube-scheduler}\nspec:\n  containers:\n  - name: kube-scheduler\n    image: kube-scheduler:v1.34.3\n"
	for _, c := range []struct{ name, before, after, problem string }{
		{name: "block", before: "    command:\n    - kube-scheduler\n    - --v=2 # why\n    tty: true\n",
			after: "    command:\n    - kube-scheduler\n    - --v=2 # why\n    - --emulated-version=1.33\n    tty: true\n"},
		{name: "flow", before: "    command: [kube-scheduler, --v=2]\n",
			after: "    command: [kube-scheduler, --v=2, \"--emulated-version=1.33\"]\n"},
		{name: "args", before: "    command: [kube-scheduler]\n    args:\n      - --v\n      - '2'\n",
			after: "    command: [kube-scheduler]\n    args:\n      - --v\n      - '2'\n      - --emulated-version=1.33\n"},
		{name: "script", before: "    command: [sh, -c, exec kube-scheduler --v=2]\n", problem: "shell script"},
		{name: "after two dashes", before: "    command: [kube-scheduler, --v=2, --]\n", problem: "no effect"},
	} {
		for _, lineEnd := range []string{"\n", "\r\n"} {
			text := func(rest string) string { return strings.ReplaceAll(head+rest, "\n", lineEnd) }
			got, err := manifest.Parse("a.yaml", []byte(text(c.before))).WithFlag("emulated-version", "1.33")
			if c.problem != "" {
				if err == nil || !strings.Contains(err.Error(), c.problem) {
					t.Errorf("%s: got %v, want an error about %q", c.name, err, c.problem)
				}
				continue
			}
			if err != nil || string(got.Data) != text(c.after) || !got.Emulates() {
				t.Errorf("%s: got %q, %v", c.name, got.Data, err)
			}
			if back, err := got.WithoutEmulation(); err != nil || string(back.Data) != text(c.before) {
				t.Errorf("%s: without the flag again, got %q, %v", c.name, back.Data, err)
			}
		}
	}
}

func TestWithoutEmulationRemovesEveryForm(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, command: [kube-apiserver, %--v=2]}]}}"
	flags := "--emulated_version, '1.33', --emulation-forward-compatible, --emulated-version=kube=1.33, "
	got, err := manifest.Parse("a.yaml", []byte("---\n"+strings.Replace(pod, "%", flags, 1))).WithoutEmulation()
	if want := "---\n" + strings.Replace(pod, "%", "", 1); err != nil || string(got.Data) != want {
		t.Errorf("got %s, %v", got.Data, err)
	}
}
