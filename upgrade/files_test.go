package upgrade

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func TestAFileIsChangedForEveryPodThatNamesIt(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.want(n.run(n.applyFile("new")), model.OutcomeDone, model.Done, model.Done)
		n.want(n.run(n.applyFile("new")), model.OutcomeDone, model.Unchanged, model.Unchanged)
		n.want(n.run(rollback), model.OutcomeDone, model.Done, model.Done)
		n.wantText(n.fileText(n.sharedFile()), "good")
		if n.run(rollback).plan.Changes() {
			n.failf("a second rollback has work to do")
		}
	})
}

func TestAFileThatOnePodFailsOnIsUndoneForAll(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.want(n.run(n.applyFile("stops kube-controller-manager")), model.OutcomeUndone, model.RolledBack, model.RolledBack)
		n.wantText(string(n.kubelet.serving(manifest.APIServer).loaded[n.sharedFile()]), "good")
		n.wantAtRest(startTags)
	})
}

func TestAPodThatFailsOnFilesEditedInPlaceIsBroughtBack(t *testing.T) {
	for name, req := range map[string]model.Request{"restart": restart(manifest.APIServer), "upgrade": to("1.33.5", manifest.APIServer)} {
		for _, alreadyDown := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", already down: ", alreadyDown), func(t *testing.T) {
				simulate(t, func(n *simNode) {
					n.run(restart(manifest.Scheduler))
					n.editInPlace("stops kube-apiserver")
					if alreadyDown {
						n.do(func() { n.inject(apiServerExits, "") })
						n.pass(time.Minute)
					}
					run := n.run(req)
					n.want(run, model.OutcomeUndone, model.RolledBack)
					n.wantText(run.Hint, "your version is "+n.sharedFile()+".kubestep-2")
					n.wantText(n.fileText(n.sharedFile()+".kubestep-2"), "stops")
					n.wantAtRest(startTags)
				})
			})
		}
	}
}

func TestAnOldCopyIsNotPutBackOverFilesThatThePodRunsWith(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.run(restart(manifest.Scheduler))
		n.editInPlace("newer")
		n.do(func() { n.inject(apiServerExits, "") })
		n.pass(time.Minute)
		n.want(n.run(to("1.33.91", manifest.APIServer)), model.OutcomeUndone, model.RolledBack)
		n.wantText(n.fileText(n.sharedFile()), "newer")
	})
}

func TestFilesThatWereNotTheCauseGetTheirPlaceAgain(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.run(restart(manifest.Scheduler))
		n.editInPlace("newer")
		n.images["k8s.io/kube-apiserver:v1.33.91"] = true
		n.replaceInManifest(manifest.APIServer, "v1.33.4", "v1.33.91")
		n.pass(time.Minute)
		run := n.run(restart(manifest.APIServer))
		n.want(run, model.OutcomeFailed, model.Failed)
		n.wantText(n.fileText(n.sharedFile()), "newer")
		n.wantText(run.Hint, "kubestep apply "+n.stateDir+"/known-good/kube-apiserver.yaml")
		n.want(n.run(apply(n.fileText(n.stateDir+"/known-good/kube-apiserver.yaml"))), model.OutcomeDone, model.Done)
	})
}

func TestWithNoGoodCopyARestartNeedsARehearsalThatPasses(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.editInPlace("stops kube-apiserver")
		n.rehearse = exits("kube-apiserver.yaml", "stops", "Error: loading audit policy file: unsupported level")
		n.wantRefused(n.run(restart(manifest.APIServer)), "image-rejects")
		n.rehearse = exits("etcd.yaml", "", "Error: it needs something that is out of reach")
		n.wantRefused(n.run(restart(manifest.APIServer)), model.RuleFileNoCopy)
		n.editInPlace("fine")
		n.rehearse = nil
		n.want(n.run(restart(manifest.APIServer)), model.OutcomeDone, model.Done)
	})
}

func TestAReplacedKeyOutlivesTheHistory(t *testing.T) {
	simulate(t, func(n *simNode) {
		for _, text := range []string{"secret: one", "secret: two", "secret: three"} {
			n.want(n.command(n.applyFile(text), model.Options{Keep: 1}), model.OutcomeDone, model.Done, model.Done)
		}
		n.wantText(n.fileText(filepath.Join(n.stateDir, "replaced-keys", model.Checksum([]byte("secret: one"))[:12]+"-a")), "secret: one")
	})
}

func TestAnEditOfAFileDuringTheRunIsKept(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("is shutting down", func() { n.editInPlace("mine") })
		n.wantText(n.run(n.applyFile("new")).Error, "someone else changed "+n.sharedFile())
		n.wantText(n.fileText(n.sharedFile()), "mine")
		n.wantAtRest(startTags)
	})
}

func TestAFileThatNoPodNamesIsRefused(t *testing.T) {
	simulate(t, func(n *simNode) {
		run := n.run(model.Request{Kind: model.KindApply, Files: map[string][]byte{n.root + "/scheduler.cnof": {}}})
		n.wantText(refusalOf(run.plan, model.RuleFileNotNamed).Hint, "did you mean "+n.root+"/scheduler.conf?")
	})
}

func TestTheHintOfARollbackNamesAManifestThatWorked(t *testing.T) {
	simulate(t, func(n *simNode) {
		good := n.text(manifest.Scheduler)
		n.images["k8s.io/kube-scheduler:v1.33.91"] = true
		n.replaceInManifest(manifest.Scheduler, "v1.33.4", "v1.33.91")
		n.pass(time.Minute)
		n.want(n.run(apply(good)), model.OutcomeDone, model.Done)
		n.loseManifest(manifest.Scheduler)
		hint := strings.Fields(refusalOf(n.run(rollback).plan, model.RuleRollbackEdits).Hint)
		if named := hint[len(hint)-1]; n.fileText(named) != good {
			n.failf("the hint names %s", named)
		}
	})
}

func TestALargerQuotaCuresNoSpace(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.do(func() { n.noSpace = true })
		n.wantText(refusalOf(n.run(to("1.33.5")).plan, cluster.RuleUnreachable).Hint, "NOSPACE")
		n.wantRefused(n.run(restart(manifest.Etcd)), "etcd-alarm")
		larger := strings.Replace(n.text(manifest.Etcd), "--name=cp1", "--name=cp1, --quota-backend-bytes=4294967296", 1)
		n.want(n.run(apply(larger)), model.OutcomeDone, model.Done)
		n.want(n.run(to("1.33.5", manifest.Scheduler)), model.OutcomeDone, model.Done)
	})
}
