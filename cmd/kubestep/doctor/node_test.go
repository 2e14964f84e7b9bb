package doctor

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/facts"
	"kubestep/watch"
)

// A testNode is a healthy kubeadm node, for a test to damage.
type testNode struct {
	Facts
	t     *testing.T
	files map[string]manifest.File
	pods  map[string]*watch.Pod
}

func newTestNode(t *testing.T) *testNode {
	s := &testNode{t: t, files: map[string]manifest.File{}, pods: map[string]*watch.Pod{}, Facts: Facts{
		Node: facts.Node{
			Name: "cp1", ImageIDs: map[manifest.Image]string{},
			Etcd: &etcd.Cluster{Members: []etcd.Member{{Name: "cp1", Health: etcd.Healthy}}},
		},
		Now: time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC), Dir: "/etc/kubernetes/manifests", Host: fstest.MapFS{},
		Modified: map[string]time.Time{}, Logs: map[string][]string{}, RuntimeEndpoint: "unix:///var/run/crio/crio.sock",
	}}
	stock, err := manifest.ReadDir("../../../testdata/manifests/kubeadm-1.34")
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range stock {
		s.write(file.Name(), string(file.Data))
		s.Modified[s.files[file.Name()].Path] = s.Now.AddDate(0, -1, 0)
		s.ImageIDs[file.Image()] = "id of " + string(file.Image())
		s.run(file.Pod.Name)
	}
	return s
}

func (s *testNode) write(name, text string) {
	s.files[name] = manifest.Parse(path.Join(s.Dir, name), []byte(text))
	s.Modified[s.files[name].Path] = s.Now.Add(-10 * time.Second)
}

func (s *testNode) file(pod string) manifest.File { return s.files[pod+".yaml"] }
func (s *testNode) remove(pod string)             { delete(s.files, pod+".yaml") }
func (s *testNode) stop(pod string)               { delete(s.pods, pod) }

func (s *testNode) edit(pod, from, to string) {
	s.t.Helper()
	text := string(s.file(pod).Data)
	if !strings.Contains(text, from) {
		s.t.Fatalf("%s has no %q", pod, from)
	}
	s.write(pod+".yaml", strings.Replace(text, from, to, 1))
}

// run adds a container, an hour old, as the pod's manifest has it now.
func (s *testNode) run(name string) {
	file := s.file(name)
	if s.pods[name] == nil {
		s.pods[name] = &watch.Pod{ID: file.PodID(), Live: true}
	}
	pod := s.pods[name]
	pod.Containers = append(pod.Containers, watch.Container{
		ID: fmt.Sprint(name, "-", len(pod.Containers)+1), Name: name, Running: true, Started: s.Now.Add(-time.Hour),
		Image: string(file.Image()), ImageID: s.ImageIDs[file.Image()], Args: file.Container().Command, LogPath: "/logs/" + name,
	})
}

// container returns a pod's latest.
func (s *testNode) container(pod string) *watch.Container {
	return &s.pods[pod].Containers[len(s.pods[pod].Containers)-1]
}

// crash replaces a pod with one that has logged some lines and exited.
func (s *testNode) crash(pod string, log ...string) {
	s.stop(pod)
	s.run(pod)
	c := s.container(pod)
	c.Running, c.Exited, c.ExitCode, s.Logs[c.ID] = false, true, 1, log
}

func (s *testNode) event(pod string, cause watch.Cause, text string, at time.Time) {
	s.Observed.Events = append(s.Observed.Events, watch.Event{At: at, Cause: cause, Pod: s.file(pod).PodID(), Text: text})
}

func (s *testNode) facts() Facts {
	f := s.Facts
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		f.Files = append(f.Files, s.files[name])
	}
	for _, name := range slices.Sorted(maps.Keys(s.pods)) {
		if f.Observed.Err == "" {
			f.Observed.Pods = append(f.Observed.Pods, *s.pods[name])
		}
	}
	f.Lint = append(f.Lint, lint.Check(f.Files, lint.Options{})...)
	return f
}
