package upgrade

import (
	"strings"
	"testing"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// A refusal is a state that raises a rule, and what its hint says to do about it.
type refusal struct {
	rule lint.Rule
	// raise sets the node up, and returns the command that is refused.
	raise func(*simNode) model.Request
	// hint is part of the hint. follow does as it says, and may change the command, which must then succeed.
	hint   string
	follow func(*simNode, *model.Request, *model.Options)
}

// first follows a hint that names another command to run first.
func first(commands ...model.Request) func(*simNode, *model.Request, *model.Options) {
	return func(n *simNode, _ *model.Request, _ *model.Options) {
		for _, command := range commands {
			if run := n.run(command); run.Outcome != model.OutcomeDone {
				n.failf("the command that the hint names ends as %q", run.Outcome)
			}
		}
	}
}

// instead follows a hint that names a better command.
func instead(command model.Request) func(*simNode, *model.Request, *model.Options) {
	return func(_ *simNode, req *model.Request, _ *model.Options) { *req = command }
}

func skipping(rule lint.Rule) func(*simNode, *model.Request, *model.Options) {
	return func(_ *simNode, _ *model.Request, opts *model.Options) { opts.Skip = []lint.Rule{rule} }
}

// byHand follows a hint that has the operator repair something outside kubestep.
func byHand(repair func(*simNode)) func(*simNode, *model.Request, *model.Options) {
	return func(n *simNode, _ *model.Request, _ *model.Options) { repair(n) }
}

// after returns a state in which some commands have been run.
func after(refused model.Request, earlier ...model.Request) func(*simNode) model.Request {
	return func(n *simNode) model.Request {
		first(earlier...)(n, nil, nil)
		return refused
	}
}

// given returns a state that something else has brought about.
func given(refused model.Request, state func(*simNode)) func(*simNode) model.Request {
	return func(n *simNode) model.Request {
		state(n)
		return refused
	}
}

func onePeerDown(n *simNode) {
	n.addPeers("3.5.32")
	n.do(func() { n.peers[0].down = true })
}

func raiseQuota(n *simNode) {
	n.run(apply(strings.Replace(n.text(manifest.Etcd), "--name=cp1", "--name=cp1, --quota-backend-bytes=4000000000", 1)))
}

func schedulerImage(image manifest.Image) model.Request {
	return model.Request{Kind: model.KindUpgrade, Images: map[manifest.Component]manifest.Image{manifest.Scheduler: image}}
}

var (
	patch          = to("1.33.5", manifest.Scheduler)
	pinnedByDigest = manifest.Image("k8s.io/kube-scheduler:v1.33.4@sha256:" + strings.Repeat("0", 64))
)

var refusals = []refusal{
	{"kubelet-down", given(patch, func(n *simNode) { n.kubeletDown = "it is stopped" }),
		"kubelet", byHand(func(n *simNode) { n.kubeletDown = "" })},
	{"run-unfinished", given(patch, func(n *simNode) {
		n.when("starting kube-apiserver", n.killAtNextEffect)
		n.command(to("1.33.6"), settling)
		n.pass(time.Minute)
	}), "undo it with `kubestep rollback`", first(rollback)},
	{"component-missing", given(restart(manifest.Scheduler), func(n *simNode) { n.run(patch); n.loseManifest(manifest.Scheduler) }),
		"kubestep apply ", byHand(func(n *simNode) { n.run(apply(string(n.history()[0].Steps[0].After.Data))) })},
	{"downgrade-minor", after(rollback, to("1.34.3")), "--allow-minor-downgrade", skipping("downgrade-minor")},
	{"component-removal", given(rollback, func(n *simNode) { n.run(apply(n.loseManifest(manifest.Scheduler))) }),
		"--allow-component-removal", skipping("component-removal")},
	{"via-several-nodes", given(with(to("1.34.3"), func(r *model.Request) { r.Via = []manifest.Version{version("1.33.5")} }), func(n *simNode) { n.addPeers("3.5.32") }),
		"take every node to 1.33.5", instead(to("1.33.5"))},
	{"finish-too-early", after(model.Request{Kind: model.KindFinish}, patch), "kubestep upgrade --to", first(to("1.33.5"))},
	{"image-tag-not-version", after(patch, schedulerImage("k8s.io/kube-scheduler:stable")),
		"--image kube-scheduler=", instead(schedulerImage("k8s.io/kube-scheduler:v1.33.5"))},
	{"image-pinned", after(patch, schedulerImage(pinnedByDigest)), "to drop the pin", instead(schedulerImage("k8s.io/kube-scheduler:v1.33.5"))},
	{"image-pull", given(patch, func(n *simNode) { n.notInRegistry = []manifest.Image{"k8s.io/kube-scheduler:v1.33.5"} }),
		"load the image", byHand(func(n *simNode) { n.images["k8s.io/kube-scheduler:v1.33.5"] = true })},
	{"rollback-target", after(model.Request{Kind: model.KindRollback, Run: "7"}, patch),
		"kubestep history", instead(model.Request{Kind: model.KindRollback, Run: "1"})},
	{"rollback-conflict", after(model.Request{Kind: model.KindRollback, Run: "1"}, patch, to("1.33.6", manifest.Scheduler)),
		"the manifest that worked before the run", func(n *simNode, req *model.Request, _ *model.Options) {
			*req = apply(string(n.history()[0].Steps[0].Before.Data))
		}},
	{"stand-in-unfit", just(withStandIn(etcdTo("3.5.33"))), "without --stand-in", instead(etcdTo("3.5.33"))},
	{"manifest-changed", func(n *simNode) model.Request {
		return with(restart(manifest.Scheduler), func(r *model.Request) { r.Kind, r.Content = model.KindEdit, []byte("# a\n"+n.text(manifest.Scheduler)) })
	}, "edit it again", func(n *simNode, req *model.Request, _ *model.Options) { req.Base = []byte(n.text(manifest.Scheduler)) }},

	{"skew-skipped-minor", just(to("1.35.0")), "one minor at a time", first(to("1.34.3"))},
	{"skew-controller", just(to("1.34.3", manifest.Scheduler)), "first upgrade", first(to("1.34.3", manifest.APIServer))},
	{"apiserver-unhealthy", given(to("1.33.5"), onePeerDown), "on that node", byHand((*simNode).repairPeers)},
	{"cluster-unreachable", given(patch, func(n *simNode) { n.do(func() { n.noSpace = true }) }),
		"a larger --quota-backend-bytes", byHand(raiseQuota)},

	{"etcd-alarm", given(etcdTo("3.5.33"), func(n *simNode) { n.do(func() { n.noSpace = true }) }),
		"a larger --quota-backend-bytes", byHand(raiseQuota)},
	{"etcd-quorum", given(etcdTo("3.5.33"), onePeerDown), "bring the other members back", byHand((*simNode).repairPeers)},
	{"etcd-minimum-patch", after(etcdTo("3.6.12"), etcdTo("3.5.21")), "kubestep upgrade --etcd 3.5.32`", first(etcdTo("3.5.32"))},
	{"etcd-minor-skipped", just(etcdTo("3.7.4")), "bring every member to 3.6 first", first(etcdTo("3.6.12"))},
	{"etcd-downgrade", func(n *simNode) model.Request {
		n.run(etcdTo("3.6.12"))
		n.do(func() { n.images["k8s.io/etcd:3.6.91-0"] = true })
		n.replaceInManifest(manifest.Etcd, "3.6.12", "3.6.91")
		n.pass(time.Minute)
		return etcdTo("3.5.32")
	}, "kubestep etcd restore ",
		func(n *simNode, req *model.Request, _ *model.Options) {
			*req = with(restore(n.history()[0].Steps[0].Snapshot), func(r *model.Request) { r.Etcd = version("3.5.32") })
		}},
	{"etcd-snapshot-invalid", after(restore("/no/such/file"), etcdTo("3.5.33")), "`kubestep history` shows",
		func(n *simNode, req *model.Request, _ *model.Options) {
			*req = restore(n.history()[0].Steps[0].Snapshot)
		}},
	{"etcd-restore-version", func(n *simNode) model.Request {
		return with(restore(n.run(etcdTo("3.6.12")).Steps[0].Snapshot), func(r *model.Request) { r.Etcd = version("3.7.4") })
	}, "with an etcd 3.5 image", func(_ *simNode, req *model.Request, _ *model.Options) { req.Etcd = version("3.5.32") }},
	{"etcd-data-directory", func(n *simNode) model.Request {
		return apply(strings.Replace(n.text(manifest.Etcd), "/etcd\"", "/ectd\"", 1))
	}, "for a typo", func(n *simNode, req *model.Request, _ *model.Options) { *req = apply(n.text(manifest.Etcd)) }},
}

// TestEveryHintLeadsToSuccess shows that no check blocks the change that mends what it reports.
func TestEveryHintLeadsToSuccess(t *testing.T) {
	for _, r := range refusals {
		t.Run(string(r.rule), func(t *testing.T) {
			t.Parallel()
			simulate(t, func(n *simNode) {
				req, opts := r.raise(n), model.Options{}
				refused := n.run(req)
				n.wantRefused(refused, r.rule)
				n.wantText(refusalOf(refused.plan, r.rule).Hint, r.hint)
				r.follow(n, &req, &opts)
				if run := n.command(req, opts); run.Outcome != model.OutcomeDone {
					n.failf("after following the hint, it ends as %q: %v", run.Outcome, run.plan.Findings)
				}
			})
		})
	}
}
