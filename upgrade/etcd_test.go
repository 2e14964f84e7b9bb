package upgrade

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// These tests lead up to one way of losing etcd's data or its quorum. The simulated node fails a test in which
// that happens, so each asserts only what the operator is told.

func TestAResumedEtcdStep(t *testing.T) {
	interrupt := func(n *simNode) {
		n.addPeers("3.5.32")
		n.when("stopping kube-apiserver", n.killAtNextEffect)
		n.run(etcdTo("3.6.12"))
		n.pass(2 * time.Minute)
	}
	t.Run("is refused while the quorum needs the member", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			interrupt(n)
			n.do(func() { n.inject(peerFails, "") })
			n.wantRefused(n.run(etcdTo("3.6.12")), "etcd-quorum")
		})
	})
	t.Run("takes a new snapshot", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			interrupt(n)
			revision := n.acknowledged
			run := n.run(etcdTo("3.6.12"))
			n.want(run, model.OutcomeDone, model.Done)
			if got := n.dataAt(run.Steps[0].Snapshot).revision; got < revision {
				n.failf("the snapshot is at revision %d, and the step was resumed at %d", got, revision)
			}
		})
	})
}

func TestAPeerThatFailsWhileTheAPIServerShutsDown(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addPeers("3.5.32")
		n.when("stopping kube-apiserver", func() { n.do(func() { n.inject(peerFails, "") }) })
		run := n.run(etcdTo("3.6.12"))
		n.want(run, model.OutcomeUnfinished, model.Planned)
		n.wantText(run.Error, "[etcd-quorum]")
		n.pass(time.Minute)
		n.wantServing()

		n.repairPeers()
		n.want(n.run(etcdTo("3.6.12")), model.OutcomeDone, model.Done)
		n.wantAtRest("3.6.12-0 v1.33.4 v1.33.4 v1.33.4")
	})
}

func TestEtcdIsUndoneBeforeTheAPIServerThatNeedsIt(t *testing.T) {
	simulate(t, func(n *simNode) {
		start := time.Now()
		run := n.run(with(to("1.33.5", manifest.APIServer), func(r *model.Request) { r.Etcd = version("3.5.95") }))
		n.want(run, model.OutcomeUndone, model.RolledBack, model.RolledBack, model.Skipped)
		n.wantAtRest(startTags)
		if took := time.Since(start); took > time.Minute { // on the simulation's clock
			n.failf("the run took %s", took)
		}
	})
}

func TestEtcdIsNeverPutBackPastThePointOfNoReturn(t *testing.T) {
	simulate(t, func(n *simNode) {
		run := n.command(etcdTo("3.6.92"), settling)
		n.want(run, model.OutcomeFailed, model.Failed, model.Skipped)
		n.wantText(run.Hint, "kubestep etcd restore "+run.Steps[0].Snapshot)
		n.wantText(n.tags(), "3.6.92-0")

		n.wantText(refusalOf(n.run(rollback).plan, "etcd-downgrade").Hint, run.Steps[0].Snapshot)

		n.want(n.run(restore(run.Steps[0].Snapshot)), model.OutcomeDone, model.Done, model.Done, model.Done)
		n.wantAtRest(startTags)
	})
}

func TestEtcdPastThePointOfNoReturnMayExitOnce(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.when("settling", func() { n.do(func() { n.inject(etcdExits, "") }) })
		n.want(n.command(etcdTo("3.6.12"), settling), model.OutcomeDone, model.Done, model.Done)
		n.wantAtRest("3.6.12-0 v1.33.4 v1.33.4 v1.33.4")
	})
}

func TestAnUndoDoesNotStopAMemberOfAClusterThatItCannotSee(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addPeers("3.5.32")
		n.when("starting etcd", func() { n.do(func() { n.etcdUnreadable = true }) })
		run := n.command(etcdTo("3.5.93"), model.Options{Timeout: 10 * time.Second})
		n.want(run, model.OutcomeFailed, model.Failed)
		n.wantText(run.Error, "etcd's members cannot be listed")
	})
}

func TestAMinorGetsASnapshotWhenEtcdIsOnlyRestarted(t *testing.T) {
	simulate(t, func(n *simNode) {
		labelled, _ := model.WithInterimLabel(readSimManifest([]byte(n.text(manifest.Etcd))).file, "kubestep/interim")
		n.handEdit(manifest.Etcd, labelled.Data)
		n.pass(time.Minute)
		run := n.run(with(to("1.34.3"), func(r *model.Request) { r.Etcd = version("3.5.32") }))
		if run.Outcome != model.OutcomeDone || run.Steps[0].Action != model.ActionRestart || run.Steps[1].Snapshot == "" {
			n.failf("want a restart of etcd, and a snapshot before the API server's step; got %+v", run.Describe())
		}
	})
}

func TestAnotherDataDirectory(t *testing.T) {
	pointAt := func(n *simNode, text, dir string) result {
		return n.run(apply(strings.Replace(text, n.dataDir()+`"`, dir+`"`, 1)))
	}
	copyData := func(n *simNode) string {
		dir := n.dataDir() + "-copy"
		n.do(func() { n.putData(databaseIn(dir), *n.dataAt(databaseIn(n.dataDir()))) })
		return dir
	}
	t.Run("is refused if it is empty", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			n.wantRefused(pointAt(n, n.text(manifest.Etcd), n.dataDir()+"-typo"), "etcd-data-directory")
		})
	})
	t.Run("is refused if it is empty and the manifest was lost", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			n.wantRefused(pointAt(n, n.loseManifest(manifest.Etcd), n.dataDir()+"-typo"), "etcd-data-directory")
		})
	})
	t.Run("is refused if it was copied while etcd ran", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			n.wantRefused(pointAt(n, n.text(manifest.Etcd), copyData(n)), "etcd-data-directory")
		})
	})
	t.Run("is refused if it is an old copy and the manifest was lost", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			dir := copyData(n)
			n.pass(time.Minute)
			n.wantRefused(pointAt(n, n.loseManifest(manifest.Etcd), dir), "etcd-data-directory")
		})
	})
	t.Run("is refused if the data was moved from there and the manifest was lost", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			text := n.loseManifest(manifest.Etcd)
			n.want(pointAt(n, text, copyData(n)), model.OutcomeDone, model.Done)
			n.pass(time.Minute)
			n.loseManifest(manifest.Etcd)
			n.wantRefused(n.run(apply(text)), "etcd-data-directory")
		})
	})
	t.Run("is used if it was copied while etcd was stopped", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			text := n.loseManifest(manifest.Etcd)
			n.want(pointAt(n, text, copyData(n)), model.OutcomeDone, model.Done)
			n.wantText(n.text(manifest.Etcd), "etcd-copy")
		})
	})
	t.Run("is used if it is the running member's, renamed, and is then not given up", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			dir := n.dataDir() + "-moved"
			n.do(func() {
				n.disk.put(databaseIn(dir), []byte("db"), 0o600).etcd = n.disk.take(databaseIn(n.dataDir())).etcd
			})
			n.want(pointAt(n, n.text(manifest.Etcd), dir), model.OutcomeDone, model.Done)
			n.wantRefused(n.run(rollback), "etcd-data-directory")
			n.wantAtRest(startTags)
		})
	})
}

func TestRollbackDeletesAControlPlaneManifestOnlyWithConsent(t *testing.T) {
	for _, component := range manifest.Components() {
		t.Run(string(component), func(t *testing.T) {
			simulate(t, func(n *simNode) {
				n.want(n.run(apply(n.loseManifest(component))), model.OutcomeDone, model.Done)
				n.wantRefused(n.run(rollback), model.RuleComponentRemoval)
				n.command(rollback, model.Options{Skip: []lint.Rule{model.RuleComponentRemoval}})
				if n.text(component) != "" {
					n.failf("the manifest is still there")
				}
			})
		})
	}
}

func TestRemovingEtcdNeedsAQuorumWithoutIt(t *testing.T) {
	simulate(t, func(n *simNode) {
		n.addPeers("3.5.32")
		n.want(n.run(apply(n.loseManifest(manifest.Etcd))), model.OutcomeDone, model.Done)
		n.do(func() { n.inject(peerFails, "") })
		n.wantRefused(n.command(rollback, model.Options{Skip: []lint.Rule{model.RuleComponentRemoval}}), "etcd-quorum")
	})
}

// snapshotToRestore upgrades etcd, and returns the snapshot from before.
func (n *simNode) snapshotToRestore() string { return n.run(etcdTo("3.6.12")).Steps[0].Snapshot }

func TestARestoreThatHasServedIsFinal(t *testing.T) {
	for _, kind := range []faultKind{apiServerExits, etcdExits} {
		t.Run(string(kind), func(t *testing.T) {
			simulate(t, func(n *simNode) {
				req := restore(n.snapshotToRestore())
				n.when("settling", func() { n.do(func() { n.inject(kind, "") }) })
				n.want(n.command(req, settling), model.OutcomeDone, model.Done, model.Done, model.Done)
				n.wantAtRest(startTags)
			})
		})
	}
}

func TestAnInterruptedRestore(t *testing.T) {
	interruptAt := func(n *simNode, cue string) model.Request {
		req := restore(n.snapshotToRestore())
		n.when(cue, n.killAtNextEffect)
		n.run(req)
		return req
	}
	t.Run("can be rolled back", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			interruptAt(n, "starting etcd")
			if !n.run(to("1.33.5")).plan.Refused() {
				n.failf("an upgrade was let in")
			}
			if run := n.run(rollback); run.Outcome != model.OutcomeUndone || run.Error != "" {
				n.failf("got %+v", run.Summary)
			}
			n.wantAtRest("3.6.12-0 v1.33.4 v1.33.4 v1.33.4")
		})
	})
	t.Run("cannot be rolled back once clients have written", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			req := interruptAt(n, "starting etcd")
			n.pass(time.Minute)
			n.wantRefused(n.run(rollback), model.RuleRollbackTarget)
			n.want(n.run(req), model.OutcomeDone, model.Done, model.Done, model.Done)
		})
	})
	t.Run("is resumed after an edit of another manifest", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			req := interruptAt(n, "replacing etcd's data")
			n.replaceInManifest(manifest.Scheduler, "spec:", "# mine\nspec:")
			n.wantText(refusalOf(n.run(to("1.33.5")).plan, model.RuleNodeUnusable).Message, ".kubestep-parked-etcd.yaml")
			n.want(n.run(req), model.OutcomeDone, model.Done, model.Done, model.Skipped)
			n.wantText(n.text(manifest.Scheduler), "# mine")
		})
	})
	t.Run("keeps what etcd created when someone started it between the renames", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			req := restore(n.snapshotToRestore())
			n.when("replacing etcd's data", func() { n.killAfterEffects(1) })
			n.run(req)
			if disk.Exists(databaseIn(n.dataDir())) {
				n.failf("the run did not die between the renames")
			}
			n.do(func() {
				n.putData(databaseIn(n.dataDir()), simData{version: version("3.6.0"), revision: 5, hasWrites: true})
			})
			n.want(n.run(req), model.OutcomeDone, model.Done, model.Done, model.Done)
			if kept, _ := filepath.Glob(filepath.Join(n.dataDir(), "*", "*member*", "db")); len(kept) != 2 {
				n.failf("want the old data and the unexpected data kept; got %v", kept)
			}
			n.wantAtRest(startTags)
		})
	})
}

func TestPruning(t *testing.T) {
	keepOne := model.Options{Keep: 1}
	wantRuns := func(n *simNode, want ...string) {
		var ids []string
		for _, run := range n.history() {
			ids = append(ids, run.ID)
		}
		if !slices.Equal(ids, want) {
			n.failf("kept %v, want %v", ids, want)
		}
	}
	t.Run("keeps the last good run", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			bad := to("1.33.91", manifest.Scheduler)
			for _, req := range []model.Request{
				to("1.33.5", manifest.Scheduler), to("1.33.6", manifest.Scheduler), bad, restart(manifest.Scheduler), bad,
			} {
				n.command(req, model.Options{Keep: 2})
			}
			wantRuns(n, "2", "4", "5")
			// The last run left nothing, which is no reason to undo the one before.
			n.want(n.run(rollback), model.OutcomeDone)
			n.wantAtRest("3.5.32-0 v1.33.4 v1.33.4 v1.33.6")
		})
	})
	t.Run("keeps a minor until the next one succeeds", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			for _, target := range []string{"1.34.3", "1.34.5", "1.35.91", "1.34.6"} {
				n.command(to(target), keepOne)
			}
			wantRuns(n, "1", "4")
			n.command(to("1.35.1"), keepOne)
			wantRuns(n, "5")
		})
	})
	t.Run("keeps the snapshot that a run restores", func(t *testing.T) {
		simulate(t, func(n *simNode) {
			snapshot := n.run(etcdTo("3.5.33")).Steps[0].Snapshot
			n.run(to("1.33.5", manifest.Scheduler))
			n.command(restore(snapshot), keepOne)
			wantRuns(n, "1", "2", "3")
			_, err := os.Stat(snapshot)
			n.must(err)
		})
	})
}
