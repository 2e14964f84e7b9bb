package upgrade

import (
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

const allCertificates = "[controller-manager.conf pki/apiserver.crt scheduler.conf]"

func TestWhichCertificatesARequestRenews(t *testing.T) {
	byDefault := func(r *model.Request) { r.RenewByDefault = true }
	asked := func(r *model.Request) { r.RenewByDefault, r.RenewCerts = true, true }
	for name, tc := range map[string]struct {
		req      model.Request
		lifetime time.Duration
		want     string
		steps    int
	}{
		"an upgrade":                    {with(to("1.33.5"), byDefault), 300 * day, allCertificates, 5},
		"declined":                      {to("1.33.5"), 30 * day, "[]", 4},
		"one component":                 {with(to("1.33.5", manifest.APIServer), byDefault), 300 * day, "[pki/apiserver.crt]", 2},
		"one component, asked":          {with(to("1.33.5", manifest.APIServer), asked), 300 * day, allCertificates, 4},
		"etcd":                          {with(etcdTo("3.5.33"), byDefault), 300 * day, "[]", 1},
		"etcd, asked":                   {with(etcdTo("3.5.33"), asked), 300 * day, allCertificates, 5},
		"no new version":                {with(to("1.33.4"), byDefault), 30 * day, "[]", 0},
		"no new version, expired":       {with(to("1.33.4"), byDefault), -day, allCertificates, 4},
		"no new version, asked":         {with(to("1.33.4"), asked), 300 * day, "[]", 0},
		"no new version, asked and due": {with(to("1.33.4"), asked), 30 * day, allCertificates, 4},
		"alone":                         {model.Request{Kind: model.KindRenewCerts}, 300 * day, allCertificates, 4},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(n *simNode) {
				n.addCertificates(tc.lifetime)
				run := n.run(tc.req)
				done := slices.DeleteFunc(run.Describe(), func(s model.Step) bool {
					return s.Result != model.Done || s.Component == manifest.Component(model.ActionKubeadmConfig) && tc.req.To.IsZero()
				})
				if got := fmt.Sprint(n.renewed()); run.Outcome != model.OutcomeDone || got != tc.want || len(done) != tc.steps {
					n.failf("it ends as %q after %d steps, and has renewed %s", run.Outcome, len(done), got)
				}
				if tc.req.Kind == model.KindUpgrade && n.run(tc.req).plan.Changes() {
					n.failf("a second run still has work to do")
				}
			})
		})
	}
}

func TestARenewalNeverShortensACertificate(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addCertificates(3000 * day)
		n.want(n.run(model.Request{Kind: model.KindRenewCerts}), model.OutcomeDone, model.Unchanged)
	})
}

func TestAnExternalCAIsNamedWithTheDateOfExpiry(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addCertificates(300 * day)
		n.do(func() { n.disk.take(filepath.Join(n.root, "pki/ca.key")) })
		n.wantRefused(n.run(model.Request{Kind: model.KindRenewCerts}), model.RuleCannotRenew)
		run := n.run(with(to("1.33.5"), func(r *model.Request) { r.RenewByDefault = true }))
		n.want(run, model.OutcomeDone, model.Done, model.Done, model.Done, model.Done)
		n.wantText(fmt.Sprint(run.plan.Findings), "the CA is external: the node has no pki/ca.key; the first expires on 2000-10-27")
	})
}

func TestTheSameCommandLoadsCertificatesThatAFailedRunRenewed(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addCertificates(300 * day)
		req := with(to("1.33.5", manifest.APIServer), func(r *model.Request) { r.RenewCerts, r.StandIn = true, true })
		n.when("starting kube-controller-manager", func() { n.replaceInManifest(manifest.Scheduler, "spec:", "# mine\nspec:") })
		n.want(n.run(req), model.OutcomeFailed, model.Done, model.Done, model.Done, model.Skipped)
		n.want(n.run(req), model.OutcomeDone, model.Unchanged, model.Unchanged, model.Done)
		if n.run(req).plan.Changes() {
			n.failf("a third run still has work to do")
		}
	})
}

func TestAnUndoKeepsRenewedCertificatesAndTheRunKeepsTheOldOnes(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addCertificates(30 * day)
		old := n.fileText(filepath.Join(n.root, "pki/apiserver.crt"))
		run := n.run(with(to("1.33.91"), func(r *model.Request) { r.RenewByDefault = true }))
		n.wantText(fmt.Sprint(run.Outcome, n.renewed()), "undone"+allCertificates)
		n.wantText(n.fileText(run.KeptPath(run.Steps[0], "pki/apiserver.crt")), old)
	})
}
