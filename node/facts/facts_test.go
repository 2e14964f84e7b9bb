package facts

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/node/kubelet"
	"kubestep/watch"
)

const stockDir = "../../testdata/manifests/kubeadm-1.34"

// stock returns the manifests of etcd, the API server, the controller manager and the scheduler.
func stock(t *testing.T) []manifest.File {
	files, err := manifest.ReadDir(stockDir)
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func pod(path, image string) manifest.File {
	const text = "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: ns}\nspec: {containers: [{name: c, image: %q}]}"
	return manifest.Parse(path, fmt.Appendf(nil, text, image))
}

func TestRead(t *testing.T) {
	target, _ := filepath.Abs(stockDir)
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	for staticPodPath, want := range map[string]bool{stockDir: true, link: true, t.TempDir(): false, "": false} {
		n := Read(stockDir, stock(t), kubelet.Config{NodeName: "cp1", StaticPodPath: staticPodPath})
		if n.KubeletReadsFiles != want || n.Name != "cp1" || len(n.Members) != 4 || n.Members[0].Node != "cp1" {
			t.Errorf("with staticPodPath %q: got %v, %q and %v", staticPodPath, n.KubeletReadsFiles, n.Name, n.Members)
		}
	}
}

// fakeRuntime has the image "present", and fails for every name that starts with "fails".
type fakeRuntime struct {
	err    string
	probed []string
}

func (r *fakeRuntime) Observe(_ context.Context, probed ...manifest.File) watch.Observation {
	for _, file := range probed {
		r.probed = append(r.probed, file.Path)
	}
	return watch.Observation{Err: r.err}
}

func (r *fakeRuntime) ImageID(_ context.Context, image manifest.Image) (string, error) {
	if strings.HasPrefix(string(image), "fails") {
		return "", errors.New("no answer")
	}
	return map[manifest.Image]string{"present": "id"}[image], nil
}

func TestReadPods(t *testing.T) {
	type ids = map[manifest.Image]string
	for name, test := range map[string]struct {
		image, observeErr string
		want              ids
		wantErr           string
	}{
		"a missing image":             {image: "absent", want: ids{"absent": "", "present": "id"}},
		"a malformed name":            {image: "fails::", want: ids{"fails::": "", "present": "id"}},
		"a runtime that fails":        {image: "fails", want: ids{"fails": ""}, wantErr: "no answer"},
		"a runtime that is down":      {image: "absent", observeErr: "refused", want: ids{}, wantErr: "refused"},
		"one image in both manifests": {image: "present", want: ids{"present": "id"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := Node{Files: []manifest.File{pod("a", test.image), manifest.Parse("b", []byte("[")), pod("c", "present")}}
			expect := func(read func(context.Context, Runtime), probed ...string) {
				t.Helper()
				runtime := &fakeRuntime{err: test.observeErr}
				read(t.Context(), runtime)
				if !cmp.Equal(n.ImageIDs, test.want) || n.Observed.Err != test.wantErr || !slices.Equal(runtime.probed, probed) {
					t.Errorf("got the images %v and the error %q, and probed %v", n.ImageIDs, n.Observed.Err, runtime.probed)
				}
			}
			expect(n.ReadPods, "c", "a")
			expect(n.ListPods)
		})
	}
}

func TestReadEtcd(t *testing.T) {
	for name, test := range map[string]struct {
		files           []manifest.File
		asked, external bool
	}{
		"stacked":                 {stock(t), true, false},
		"external":                {stock(t)[1:], true, true},
		"no manifest that has it": {stock(t)[2:], false, false},
	} {
		var n Node
		n.ReadEtcd(t.Context(), test.files, func(context.Context, etcd.Access) (etcd.Cluster, error) {
			return etcd.Cluster{Problem: "asked"}, errors.New("asked")
		})
		if n.Etcd.Problem == "" || (n.Etcd.Problem == "asked") != test.asked || n.ExternalEtcd != test.external {
			t.Errorf("%s: got the problem %q, and external is %v", name, n.Etcd.Problem, n.ExternalEtcd)
		}
	}
}

func TestHealth(t *testing.T) {
	type containers = []watch.Container
	healthy := watch.Container{ID: "new", Name: "c", Running: true, Probed: true, Image: "present", ImageID: "id"}
	failing, other := healthy, healthy
	failing.ProbeErr, other.Image, other.ImageID = "refused", "other", "other"
	crashed := func(id string) watch.Container { return watch.Container{ID: id, Name: "c", Exited: true, ExitCode: 1} }
	file := pod("p.yaml", "present")
	for name, test := range map[string]struct {
		file       manifest.File
		containers containers
		want       Health
	}{
		"healthy":                {file, containers{healthy}, Health{Up: true, Current: true}},
		"healthy after crashes":  {file, containers{crashed("1"), crashed("2"), healthy}, Health{Up: true, Current: true}},
		"failing its probes":     {file, containers{failing}, Health{Why: "refused"}},
		"running another image":  {file, containers{other}, Health{Up: true, Why: "container c runs other, not present"}},
		"down":                   {file, containers{crashed("1")}, Health{Why: "it is not running"}},
		"down without its image": {pod("p.yaml", "absent"), nil, Health{Why: "it is not running", NeverRan: true}},
		"a broken manifest":      {manifest.Parse("p.yaml", []byte("[")), nil, Health{Why: "its manifest cannot be parsed"}},
	} {
		n := Node{ImageIDs: map[manifest.Image]string{"present": "id"}, Observed: watch.Observation{
			Pods:   []watch.Pod{{ID: "ns/p", Containers: test.containers}},
			Events: []watch.Event{{Cause: watch.Rejected, Pod: "ns/p"}}, // an old event says nothing about health now
		}}
		if got := n.Health(test.file); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}
