package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/watch"
)

// describe tells the operator of every state that a step passes through.
func (p *planner) describe() {
	if p.resumed != nil {
		return
	}
	for _, t := range p.ahead() {
		note := func(format string, args ...any) { t.Notes = append(t.Notes, fmt.Sprintf(format, args...)) }
		if t.TakeSnapshot {
			note("an etcd snapshot is taken first")
		}
		if t.Action == ActionWrite {
			note("the pod is not affected, and is not waited for")
		}
		if !t.restartsPod() {
			continue
		}
		before := t.before(p.opts.ManifestsDir)
		if apiServer, ok := p.files.component(manifest.APIServer); ok && t.Component == manifest.Etcd {
			note("the API server is stopped first, by giving its manifest the label %s until etcd is back; %s", watch.InterimLabels()[0], p.describeDrain(apiServer, false))
		}
		if t.StandIn {
			note("the new API server is first proved as a second pod (%s, a link into /run), which takes new connections during the swap and is then removed", standInLink)
		}
		_, _, marks := interimFor("", before, t.after(p.opts.ManifestsDir))
		switch {
		case t.Action == ActionRestore:
			note("%s is moved aside while the data is replaced; if the run is interrupted then, etcd stays down until the same command is run again", t.File)
			note("the present data is kept inside etcd's data directory")
		case t.Before == nil:
		case marks:
			note("until the old pod has stopped, its manifest carries the label %s", watch.InterimLabels()[0])
		}
		if t.Component == manifest.APIServer && t.Before != nil {
			note("%s", p.describeDrain(before, t.StandIn))
		}
		if t.Component == manifest.ControllerManager && t.Before != nil {
			note("if it was the leader, its lease is freed once it has stopped")
		}
		if t.Component == manifest.APIServer && t.minors() > 0 && slices.Index(p.tasks, t) < len(p.tasks)-1 {
			note("once proved, it stays at %s even if a later step fails", t.Version.Series())
		}
	}
}

func (p *planner) describeDrain(apiServer manifest.File, standIn bool) string {
	drain, cut := drainTime(apiServer, p.alone() && !standIn, p.opts.Drain)
	switch {
	case !cut:
		return fmt.Sprintf("the old API server gets its full %s to shut down", gracePeriod(apiServer))
	case p.opts.Offline && p.opts.Drain == nil:
		return fmt.Sprintf("if it is the cluster's only API server, the old one is killed after a drain of %s", drain)
	}
	return fmt.Sprintf("the old API server is killed after a drain of %s", drain)
}

func indent(text string) string {
	return "  " + strings.ReplaceAll(strings.TrimRight(text, "\n"), "\n", "\n  ")
}
