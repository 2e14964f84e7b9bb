package upgrade

import (
	"slices"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/rehearsal"
	"kubestep/node/rehearsal/isolation"
	"kubestep/upgrade/model"
)

// exits has the program of a manifest fail a rehearsal if its image or one of its files contains a text.
func exits(name, text, log string) func(isolation.Spec) (*isolation.Failure, string) {
	return func(spec isolation.Spec) (*isolation.Failure, string) {
		for _, p := range spec.Programs {
			all := p.Container.Image
			for _, data := range p.Files {
				all += string(data)
			}
			if p.Name == name && strings.Contains(all, text) {
				return &isolation.Failure{Name: name, Exited: true, Log: []string{log}}, ""
			}
		}
		return nil, ""
	}
}

func TestAFailedRehearsalRefusesTheWholePlan(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.rehearse = exits("kube-scheduler.yaml", "1.33.5", "Error: no")
		n.wantRefused(n.run(to("1.33.5")), rehearsal.RuleImageRejects)
		n.wantAtRest(startTags)
		n.want(n.command(to("1.33.5", manifest.Scheduler), model.Options{NoRehearsal: true}), model.OutcomeDone, model.Done)
	})
}

func TestASkippedErrorDoesNotHideAFailedRehearsal(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.rehearse = exits("kube-scheduler.yaml", "1.33.5", "Error: no")
		text := strings.NewReplacer("1.33.4", "1.33.5", "[kube-scheduler, ", "[kube-scheduler, --leader-elect-renew-deadline=1h, ").
			Replace(n.plainText(manifest.Scheduler))
		n.wantRefused(n.run(apply(text)), "flag-conflict")
		n.wantRefused(n.command(apply(text), model.Options{Skip: []lint.Rule{"flag-conflict"}}), rehearsal.RuleImageRejects)
	})
}

func TestTheDryRunPaysForTheRehearsal(t *testing.T) {
	simulate(t, func(n *simNode) {
		var rehearsed [][]string
		n.rehearse = func(spec isolation.Spec) (*isolation.Failure, string) {
			var images []string
			for _, p := range spec.Programs {
				images = append(images, manifest.Image(p.Container.Image).Tag())
			}
			rehearsed = append(rehearsed, images)
			return nil, ""
		}
		n.command(to("1.33.5"), model.Options{DryRun: true, Pull: true})
		run := n.run(to("1.33.5"))
		if len(rehearsed) != 1 || !slices.Equal(rehearsed[0][1:], []string{"v1.33.5", "v1.33.5", "v1.33.5"}) ||
			run.plan.Rehearsal.Result != rehearsal.Remembered {
			n.failf("rehearsed %q, and the run's result is %q", rehearsed, run.plan.Rehearsal.Result)
		}
	})
}

func TestOnlyARepairGoesOnWithoutItsRehearsal(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.rehearse = func(isolation.Spec) (*isolation.Failure, string) { return nil, "there is no memory" }
		n.wantRefused(n.run(restart(manifest.Scheduler)), model.RuleImageNotTried)

		good := n.loseManifest(manifest.Scheduler)
		n.want(n.run(apply(good)), model.OutcomeDone, model.Done)
	})
}
