package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/standin"
)

// chooseStandIn marks the API server's steps, where a stand-in is asked for and can help.
func (p *planner) chooseStandIn() {
	for _, t := range p.tasks {
		switch {
		case !p.req.StandIn || !t.restartsPod():
		case t.Component == manifest.Etcd:
			p.findings.add(lint.Error, ruleStandInUnfit, t.Component, "no API server on this node can serve while its etcd restarts, so a stand-in cannot prevent that outage").
				hint("change etcd in a run of its own, without --stand-in")
		case t.Component != manifest.APIServer || t.Before == nil:
		case !t.WasUp && !p.opts.Offline:
			p.findings.add(lint.Info, ruleStandInUnfit, t.Component, "the API server is already down, so it is replaced without a stand-in")
		default:
			t.StandIn = true
		}
	}
}

func (s *Session) checkStandIn(p *planner) (found findings) {
	for _, t := range p.ahead() {
		if t.StandIn {
			before := t.before(s.opts.ManifestsDir)
			found = append(found, standin.Check(before, t.after(s.opts.ManifestsDir), s.node.StandInFacts(before))...)
		}
	}
	return found
}

// swapBehindStandIn proves the new API server as a second pod, and has that serve during the swap.
// A run that is picked up in the middle of the swap ends it without one.
func (r *runner) swapBehindStandIn(ctx context.Context, t *task) error {
	if t.Phase == notBegun || t.Phase == preparing {
		if err := r.advance(t, preparing); err != nil {
			return err
		}
		if err := r.raiseStandIn(ctx, t); err != nil {
			return err
		}
	}
	if err := r.replace(ctx, r.forwards(t)); err != nil {
		return err // the undo is made behind the stand-in too
	}
	r.dismissStandIn(ctx)
	return nil
}

func (r *runner) standInPath() string { return filepath.Join(r.outside.runDir, standInLink) }

func (r *runner) raiseStandIn(ctx context.Context, t *task) error {
	r.dismissStandIn(ctx)
	port, err := standin.FreePort()
	if err != nil {
		return err
	}
	file, err := standin.Manifest(t.after(r.ManifestsDir), r.path(standInLink), port)
	if err != nil {
		return err
	}
	o, err := r.look(ctx)
	if err != nil {
		return err
	}
	goal := r.goalFor(ctx, file)
	goal.Stale, goal.Since = exitedIDs(o, goal.Pod), time.Now()

	if err := disk.MakeDir(r.outside.fs, r.outside.runDir); err != nil {
		return err
	}
	if err := disk.Replace(r.outside.fs, r.standInPath(), file.Data, nil); err != nil {
		return err
	}
	if err := r.outside.fs.Symlink(r.standInPath(), file.Path); err != nil {
		return err
	}
	service, err := r.service()
	if err == nil {
		err = cmp.Or(r.outside.fs.Sync(r.ManifestsDir), service.Hold(ctx))
	}
	if err == nil {
		err = r.prove(ctx, t, file, goal, nil)
	}
	if err != nil {
		return err
	}
	if r.unsteer, err = r.node.Steer(ctx, t.before(r.ManifestsDir), file); err != nil {
		return fmt.Errorf("steering connections to the stand-in: %w", err)
	}
	r.events.activityf("new connections go to the stand-in")
	return nil
}

func (r *runner) service() (serviceHold, error) {
	return r.outside.service(cmp.Or(r.opts.Kubeconfig, cluster.AdminKubeconfig), cluster.ServerURL(r.files))
}

func (r *runner) releaseService(ctx context.Context, limit time.Duration) error {
	service, err := r.service()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return service.Release(ctx)
}

// sweep ends every run: one that died may have left a stand-in, or just its hold on the Service.
func (r *runner) sweep(ctx context.Context, clusterWorks bool) {
	r.dismissStandIn(ctx)
	if clusterWorks && r.api != nil {
		_ = r.releaseService(ctx, time.Second) // dismissStandIn has said so if there is one to release
	}
}

func (r *runner) stopSteering() {
	if r.unsteer != nil {
		r.unsteer()
		r.unsteer = nil
	}
}

// dismissStandIn clears away a stand-in, of this run or of one that died. Nothing here fails a run.
func (r *runner) dismissStandIn(ctx context.Context) {
	r.stopSteering()
	link := r.path(standInLink)
	if !exists(link) {
		return
	}
	r.events.activityf("removing the stand-in")
	file := manifest.Read(link)
	errs := []error{r.releaseService(ctx, 15*time.Second), disk.Delete(r.outside.fs, link), r.outside.fs.Remove(r.standInPath())}
	if file.Pod != nil && !exists(link) {
		_, err := r.awaitDeparture(ctx, departure{pod: file.PodID(), old: file})
		errs = append(errs, err)
	}
	for _, err := range slices.DeleteFunc(errs, func(err error) bool { return err == nil || ctx.Err() != nil }) {
		r.events.noticef("clearing the stand-in away: %v", err)
	}
}
