package mask

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"kubestep/manifest"
)

const marker = "MARKER-s3cret"

func pod(container string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: c\n" + container + "    image: app:1\n"
}

// places are the ways in which people write a secret into a manifest.
var places = map[string]string{
	"plain":           pod("    env:\n    - name: A\n      value: " + marker + "\n"),
	"value first":     pod("    env:\n    - value: " + marker + "\n      name: A\n"),
	"quoted":          pod("    env:\n    - name: A\n      value: \"x\\\" " + marker + "\"\n"),
	"single quotes":   pod("    env:\n    - name: A\n      value: 'it''s " + marker + "'\n"),
	"flow":            pod("    env: [{name: A, value: " + marker + "}, {name: B, value: \"" + marker + "\"}]\n"),
	"block":           pod("    env:\n    - name: A\n      value: |\n        one\n\n        " + marker + "\n"),
	"folded quotes":   pod("    env:\n    - name: A\n      value: \"one\n        " + marker + "\"\n"),
	"next line":       pod("    env:\n    - name: A\n      value:\n        " + marker + "\n"),
	"alias":           pod("    workingDir: &a " + marker + "\n    env:\n    - name: A\n      value: *a\n"),
	"commented out":   pod("    # value: " + marker + "\n"),
	"flag":            pod("    args:\n    - --oidc-client-secret=" + marker + "\n"),
	"flag, two items": pod("    args:\n    - --password\n    - " + marker + "\n"),
	"script":          pod("    command: [sh, -c, 'app --token " + marker + "']\n"),
	"URL":             pod("    args:\n    - --proxy=http://me:" + marker + "@proxy\n"),
	"probe header":    pod("    livenessProbe:\n      httpGet:\n        port: 1\n        httpHeaders:\n        - name: Key\n          value: " + marker + "\n"),
	"does not parse":  pod("    env:\n\t- name: A\n      value: " + marker + "\n"),
	"JSON": `{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{
  "env": [{"name": "A", "value": "` + marker + `"}],
  "image": "app:1"
}]}}`,
}

func upgraded(text string) string { return strings.Replace(text, "app:1", "app:2", 1) }

func TestNoDiffShowsASecret(t *testing.T) {
	utf16 := func(text string) string {
		encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
	for name, text := range places {
		for saved, encode := range map[string]func(string) string{
			"LF": func(s string) string { return s }, "UTF-16": utf16,
			"CRLF": strings.NewReplacer("\n", "\r\n").Replace, "CR": strings.NewReplacer("\n", "\r").Replace,
		} {
			before, after := []byte(encode(text)), []byte(encode(upgraded(text)))
			a, b := Texts(before, after)
			for _, shown := range []string{Diff("p.yaml", before, after), Diff("p.yaml", nil, after), a + b} {
				if strings.Contains(shown, "s3cret") || !strings.Contains(shown, "app:2") {
					t.Errorf("%s, %s:\n%s", name, saved, shown)
				}
			}
		}
	}
}

func TestAChangedSecretShowsAsAChange(t *testing.T) {
	before := []byte(places["plain"])
	after := bytes.Replace(before, []byte("s3cret"), []byte("s4cret"), 1)
	if diff := Diff("p", before, after); !strings.Contains(diff, "-      value: *************\n+      value: *************\n") {
		t.Error(diff)
	}
	if a, b := Texts(before, after); a == b || strings.Contains(a+b, "cret") {
		t.Errorf("%s\n%s", a, b)
	}
}

func applyPatch(t rapid.TB, dir, before, patch string) string {
	path := filepath.Join(dir, "p.yaml")
	if err := os.WriteFile(path, []byte(before), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command("patch", "-p1", "--binary", "--fuzz=0", "--directory", dir)
	cmd.Stdin = strings.NewReader(patch)
	if output, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(output), "offset") {
		t.Fatalf("%v: %s\n%s", err, output, patch)
	}
	result, _ := os.ReadFile(path)
	return string(result)
}

func TestAPatchAppliesAndShowsNoSecret(t *testing.T) {
	dir := t.TempDir()
	for name, text := range places {
		for _, text := range []string{text, strings.ReplaceAll(text, "\n", "\r\n"), "\ufeff" + text} {
			patch, err := Patch("p.yaml", []byte(text), []byte(upgraded(text)))
			if err != nil || strings.Contains(patch, "s3cret") || applyPatch(t, dir, text, patch) != upgraded(text) {
				t.Errorf("%s: %v\n%s", name, err, patch)
			}
		}
	}
}

func TestAnyEditBesideASecretGivesAPatchThatApplies(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		var before, after string
		for i := range rapid.IntRange(1, 12).Draw(t, "lines") {
			line := fmt.Sprintf("line%d: x\n", i)
			switch rapid.IntRange(0, 4).Draw(t, "edit") {
			case 0:
				before += line
			case 1:
				after += line
			case 2:
				line = fmt.Sprintf("token: %s%d\n", marker, i)
				fallthrough
			default:
				before, after = before+line, after+line
			}
		}
		patch, err := Patch("p.yaml", []byte(before+"end\n"), []byte(after+"end\n"))
		if err != nil || strings.Contains(patch, marker) || patch != "" && applyPatch(t, dir, before+"end\n", patch) != after+"end\n" {
			t.Fatalf("%v\n%s", err, patch)
		}
	})
}

func TestNoPatchIsMadeIfItWouldShowASecretThatStays(t *testing.T) {
	oneLine := strings.ReplaceAll(places["JSON"], "\n", "")
	for _, text := range []string{oneLine, strings.ReplaceAll(places["plain"], "\n", "\r")} {
		if patch, err := Patch("p.yaml", []byte(text), []byte(upgraded(text))); err == nil {
			t.Error(patch)
		}
	}
}

func TestAwkwardNamesAreQuoted(t *testing.T) {
	want := "--- \"a/my pod\"\n+++ \"b/my pod\"\n@@ -1,2 +1,2 @@\n a\n-b\n\\ No newline at end of file\n+c\n\\ No newline at end of file\n"
	if got := Diff("my pod", []byte("a\nb"), []byte("a\nc")); got != want {
		t.Errorf("got %q", got)
	}
}

func TestText(t *testing.T) {
	m := For(manifest.Parse("p.yaml", []byte(pod("    env: [{name: A, value: "+marker+"}, {name: B, value: 'true'}, {name: C, value: /var/lib/etcd}]\n"))))
	for text, want := range map[string]string{
		`invalid argument "` + marker + `" for "--v"`:             `invalid argument "*************" for "--v"`,
		"&Container{Env:[]EnvVar{{Name:X,Value:1,ValueFrom:nil}}": "&Container{Env:[]EnvVar{{Name:X,Value:*,ValueFrom:nil}}",
		`curl -H "Authorization: Bearer abc" https://me:pw@lb/x`:  `curl -H "Authorization: Bearer ***" https://me:**@lb/x`,
		`{"secret":"abc"} and c2VjcmV0c2VjcmV0c2VjcQ==`:           `{"secret":"***"} and ************************`,
		"--enable-bootstrap-token-auth=true in /var/lib/etcd":     "--enable-bootstrap-token-auth=true in /var/lib/etcd",
		"--token-auth-file=/etc/tokens.csv":                       "--token-auth-file=/etc/tokens.csv",
	} {
		if got := m.Text(text); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAnEncryptionConfigurationShowsNoKeyEvenInAMistypedField(t *testing.T) {
	const text = "kind: EncryptionConfiguration\nkeys:\n- name: key1\n  secrt: c2VjcmV0c2VjcmV0c2VjcmV0c2VjcmV0\n"
	got := strings.Join(Masker{}.Document([]byte(text)), "\n")
	if want := strings.Replace(text, strings.Repeat("c2VjcmV0", 4), strings.Repeat("*", 32), 1); got != want {
		t.Error(got)
	}
}

func TestOnlyKnownKindsOfFileAreShown(t *testing.T) {
	for text, want := range map[string]bool{
		"kind: Policy\n": true, `{"kind": "KubeSchedulerConfiguration"}`: true,
		"kind: Config\nusers: []\n": false, "token,user,uid\n": false, "-----BEGIN PRIVATE KEY-----\n": false,
	} {
		if Shown([]byte(text)) != want {
			t.Errorf("%q: want %t", text, want)
		}
	}
}
