package upgrade

import (
	"fmt"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func etcdAuto(target string) model.Request {
	return with(to(target, manifest.APIServer), func(r *model.Request) { r.EtcdAuto = true })
}

func TestEtcdAutoTakesTheNextPatchAndStopsTheAPIServerOnce(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.run(etcdTo("3.5.21"))
		n.notInRegistry, n.trace = []manifest.Image{"k8s.io/etcd:3.6.11-0"}, nil
		n.want(n.run(etcdAuto("1.34.3")), model.OutcomeDone, model.Done, model.Done, model.Done, model.Done)
		n.wantAtRest("3.6.12-0 v1.34.3 v1.33.4 v1.33.4")
		if starts := strings.Count(strings.Join(n.trace, "\n"), "starting kube-apiserver"); starts != 1 {
			n.failf("the API server was started %d times", starts)
		}
	})
}

func TestEtcdAutoStagesWhatALaterRunNeeds(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.run(etcdTo("3.5.21"))
		n.addPeers("3.5.21")
		for _, patch := range []int{5, 11, 12, 13, 14} {
			n.notInRegistry = append(n.notInRegistry, manifest.Image(fmt.Sprintf("k8s.io/etcd:3.6.%d-0", patch)))
		}
		n.wantRefused(n.run(etcdAuto("1.34.3")), model.RuleImagePull)

		n.notInRegistry = nil
		run := n.run(etcdAuto("1.34.3"))
		n.wantText(run.plan.EtcdRoute.String(), "3.5.32, then 3.6.11")
		n.wantAtRest("3.5.32-0 v1.34.3 v1.33.4 v1.33.4")
		if !n.images["k8s.io/etcd:3.6.11-0"] {
			n.failf("the image for the next run was not pulled")
		}
	})
}

func TestEtcdAutoKeepsTheStyleOfTheTag(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.run(model.Request{Kind: model.KindUpgrade, Images: map[manifest.Component]manifest.Image{manifest.Etcd: "k8s.io/etcd:v3.5.26"}})
		n.run(etcdAuto("1.34.3"))
		n.wantAtRest("v3.6.11 v1.34.3 v1.33.4 v1.33.4")
		n.wantText(n.config.Etcd.Local.ImageTag, "v3.6.11") // kubeadm would derive another
	})
}

func TestEtcdIsPinnedOnlyWhileItIsAheadOfKubeadm(t *testing.T) {
	simulate(t, func(n *simNode) {
		for _, step := range []struct {
			request model.Request
			pin     string
		}{{to("1.33.5"), "3.5.32-0"}, {etcdTo("3.5.33"), ""}, {etcdTo("3.6.12"), "3.6.12-0"}, {to("1.33.6"), "3.6.12-0"}, {to("1.34.3"), ""}} {
			if n.run(step.request); n.config.Etcd.Local.ImageTag != step.pin {
				n.failf("the pin is %q, want %q", n.config.Etcd.Local.ImageTag, step.pin)
			}
		}
	})
}
