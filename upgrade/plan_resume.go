package upgrade

import (
	"slices"

	"kubestep/manifest/lint"
)

// resume picks up an unfinished run if the request is the one that began it.
func (p *planner) resume() bool {
	last := unfinished(p.records)
	if last == nil || !last.begun() && last.Request != p.req.identity() {
		return false
	}
	restoring := slices.ContainsFunc(last.Tasks, func(t *task) bool { return t.Action == ActionRestore && t.inFlight() })
	rollsBack := p.req.Kind == KindRollback && (p.req.Run == "" && last.Kind != KindRollback || p.req.Run == last.ID)
	displaced := last.displaced(p.files)
	switch {
	case displaced != "":
		p.findings.add(lint.Warning, ruleRunUnfinished, aboutKubestep, "run %s is unfinished, but %s has changed since, so this plan starts from what is on disk", last.ID, displaced)
		return false
	case last.Request == p.req.identity(), restoring && rollsBack:
		p.resumed, p.tasks, p.abort = last, last.Tasks, last.Request != p.req.identity()
		return true
	case restoring:
		p.findings.add(lint.Error, ruleNodeUnusable, aboutKubestep, "run %s is in the middle of restoring etcd", last.ID).
			hint("undo it with `kubestep rollback`, or finish it with\n  %s", last.Command)
		return true
	case !rollsBack:
		p.findings.add(lint.Error, ruleRunUnfinished, aboutKubestep, "run %s by %s is unfinished", last.ID, last.Who).
			hint("undo it with `kubestep rollback`, or finish it with\n  %s", last.Command)
	}
	return false
}

// displaced names a manifest that is not as an unfinished run can have left it, or gives "".
func (r *record) displaced(files directory) string {
	possible := map[string][][]byte{}
	for _, t := range r.Tasks {
		switch {
		case t.File == "":
		case t.inFlight() && t.Action == ActionRestore:
			possible[t.File] = [][]byte{t.Before, t.After, nil} // it is moved aside for a while
		case t.inFlight(), t.Result == Failed:
			possible[t.File] = [][]byte{t.Before, t.After}
		case t.Result == Done:
			possible[t.File] = [][]byte{t.After}
		case possible[t.File] == nil:
			possible[t.File] = [][]byte{t.Before}
		}
	}
	for _, t := range r.Tasks {
		file, _ := files.named(t.File)
		if t.File != "" && !slices.ContainsFunc(possible[t.File], func(data []byte) bool { return sameContent(data, file.Data) }) {
			return t.File
		}
	}
	return ""
}
