package upgrade

import (
	"slices"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// wantHooks checks the hooks that the latest command has run.
func (n *simNode) wantHooks(want ...string) {
	var got []string
	for _, effect := range n.process.effects {
		if command, ok := strings.CutPrefix(effect, "hook "); ok {
			got = append(got, command)
		}
	}
	if !slices.Equal(got, want) {
		n.failf("the hooks were %q, want %q", got, want)
	}
}

func TestOnePairOfHooksBracketsTheRunAndItsRollback(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.command(with(to("1.33.5"), func(r *model.Request) { r.Etcd = version("3.5.33") }), balancerHooks)
		n.wantHooks(leaveBalancer, putBack)
		n.run(rollback)
		n.wantHooks(leaveBalancer, putBack)
		n.command(restart(manifest.Scheduler), balancerHooks)
		n.wantHooks()
		n.command(to("1.33.91", manifest.APIServer), balancerHooks)
		n.wantHooks(leaveBalancer, putBack)
	})
}

func TestAResumedRunUsesTheStoredHooks(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("starting kube-apiserver", n.killAtNextEffect)
		n.command(to("1.33.5"), balancerHooks)
		n.wantHooks(leaveBalancer)
		n.run(to("1.33.5"))
		n.wantHooks(leaveBalancer, putBack)
	})
}

func TestANodeThatStaysDownIsPutBackByItsRepair(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.editInPlace("stops kube-apiserver")
		if run := n.command(restart(manifest.APIServer), balancerHooks); run.Outcome != model.OutcomeFailed {
			n.failf("the run ends as %q", run.Outcome)
		}
		n.wantHooks(leaveBalancer)
		n.editInPlace("fine")
		n.run(restart(manifest.APIServer))
		n.wantHooks(leaveBalancer, putBack)
	})
}
