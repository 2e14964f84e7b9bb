package manifest_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"kubestep/manifest"
)

const (
	oldImage = "registry.k8s.io/kube-scheduler:v1.34.0"
	newImage = "registry.k8s.io/kube-scheduler:v1.34.3"

	header    = "apiVersion: v1\nkind: Pod\nmetadata:\n  name: kube-scheduler\n"
	scheduler = header + "spec:\n  containers:\n  - command: [kube-scheduler, --v=2]\n    image: IMAGE\n"
)

// spellings are ways to write one pod. IMAGE marks the only bytes that a change of image may touch.
var spellings = map[string]string{
	"plain":            scheduler,
	"CRLF":             strings.ReplaceAll(scheduler, "\n", "\r\n"),
	"byte order mark":  "\ufeff" + scheduler,
	"no final newline": strings.TrimSpace(scheduler),
	"quotes":           strings.Replace(scheduler, "IMAGE", "'IMAGE'  # "+oldImage, 1),
	"block":            strings.Replace(scheduler, "IMAGE", ">-\n      IMAGE", 1),
	"decoys":           "---\n# image: " + oldImage + "\n" + scheduler + "status:\n  containerStatuses:\n  - image: " + oldImage + "\n---\nimage: x\n",
	"duplicate key":    strings.Replace(scheduler, "    image:", "    image: "+oldImage+"\n    image:", 1),
	"sidecar first":    strings.Replace(scheduler, "  - command", "  - {command: [sleep], image: '"+oldImage+"'}\n  - command", 1),
	"args only":        strings.Replace(scheduler, "command: [kube-scheduler, ", "args: [", 1),
	"labelled":         strings.Replace(scheduler, "  name:", "  labels:\n    tier: é\n  name:", 1),
	"JSON": "{\n\t\"apiVersion\": \"v1\", \"kind\": \"Pod\", \"metadata\": {\"name\": \"kube-scheduler\", \"annotations\": {\"a\": \"\\ud83d\\ude00 a\\/b\"}},\n" +
		"\t\"spec\": {\"containers\": [{\"command\": [\"kube-scheduler\", \"--v=2\"], \"image\": \"IMAGE\"}]}\n}",
}

func spell(text, image string) []byte { return []byte(strings.Replace(text, "IMAGE", image, 1)) }

func inUTF16(order binary.AppendByteOrder, text []byte) []byte {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + string(text))) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

func TestSpellingsAreReadAlike(t *testing.T) {
	for name, text := range spellings {
		file := manifest.Parse("pod", spell(text, oldImage))
		if level, _ := file.Flag("v"); file.Component() != manifest.Scheduler || file.Version().String() != "1.34.0" || level != "2" {
			t.Errorf("%s: got %q %s with --v=%s, %v", name, file.Component(), file.Version(), level, file.Err)
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a0: &a0 [" + strings.Repeat("x", 1000) + "]\n"
	for i := range 9 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for _, c := range []struct{ text, want string }{
		{"# nothing\n", "empty"},
		{"apiVersion: apps/v1\nkind: Deployment", "not a pod"},
		{strings.Replace(scheduler, "kind", "Kind", 1), "not a pod"},
		{scheduler + strings.Repeat("#", 10<<20), "10 MiB"},
		{scheduler + bomb, "aliases"},
		{scheduler + "a: " + strings.Repeat("[", 100_000), "depth"},
		{"\x7fELF" + strings.Repeat("\x00\xff", 100), "control characters"},
	} {
		if file := manifest.Parse("pod", []byte(c.text)); file.Pod != nil || !strings.Contains(file.Err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", file.Err, c.want)
		}
	}
}

func TestReadDirSeesWhatTheKubeletSees(t *testing.T) {
	dir := t.TempDir()
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := errors.Join(
		os.WriteFile(in(".hidden"), spell(scheduler, oldImage), 0o600), os.WriteFile(in("a.yaml.bak"), spell(scheduler, newImage), 0o600),
		os.Symlink(".hidden", in("a.yaml")), os.Mkdir(in("directory"), 0o700), syscall.Mkfifo(in("fifo"), 0o600),
	); err != nil {
		t.Fatal(err)
	}
	files, err := manifest.ReadDir(dir)
	var names []string
	for _, file := range files {
		names = append(names, file.Name())
	}
	if err != nil || !slices.Equal(names, []string{"a.yaml", "a.yaml.bak", "fifo"}) {
		t.Fatalf("got %q, %v", names, err)
	}
	if files[0].Image() != oldImage || !errors.Is(files[2].Err, manifest.ErrUnreadable) {
		t.Errorf("the link has the image %q, and the FIFO the error %v", files[0].Image(), files[2].Err)
	}
	if used, err := manifest.Find(files, manifest.Scheduler); err != nil || used.Name() != "a.yaml.bak" {
		t.Errorf("found %s, %v; want the file that sorts last", used.Name(), err)
	}
	if _, err := manifest.Find(files, manifest.Etcd); !errors.Is(err, manifest.NotFoundError{Component: manifest.Etcd}) {
		t.Errorf("got %v", err)
	}
}

func TestEmulatedVersion(t *testing.T) {
	for _, flags := range []string{
		"--emulated-version=1.33",
		"'--emulated-version=other=1.1,kube=1.33'",
		"--emulated-version=kube=1.33, --emulated-version=other=1.1",
	} {
		file := manifest.Parse("pod", []byte(strings.Replace(scheduler, "--v=2", flags, 1)))
		if got := file.EmulatedVersion(); got.String() != "1.33.0" {
			t.Errorf("%s: got %s", flags, got)
		}
	}
}

func TestHostPath(t *testing.T) {
	file := manifest.Parse("pod", []byte(scheduler+`    volumeMounts:
    - {name: host, mountPath: /etc/}
    - {name: host, mountPath: /etc/pki, subPath: keys}
    - {name: empty, mountPath: /etc/tmp}
  volumes: [{name: host, hostPath: {path: /srv}}, {name: empty, emptyDir: {}}]
`))
	for path, want := range map[string]string{"/etc/a": "/srv/a", "etc/pki/a": "/srv/keys/a", "/etc/pkix": "/srv/pkix", "/etc/tmp/a": "", "/etc/../var": ""} {
		if got, _ := file.HostPath(path); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}
