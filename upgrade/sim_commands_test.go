package upgrade

import (
	"slices"
	"strings"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

func (n *simNode) want(run result, outcome model.Outcome, results ...model.Result) {
	n.t.Helper()
	var got []model.Result
	for _, step := range run.Steps {
		got = append(got, step.Result)
	}
	if run.Outcome != outcome || !slices.Equal(got, results) {
		n.failf("got %s %v, want %s %v", run.Outcome, got, outcome, results)
	}
}

func (n *simNode) wantText(text, part string) {
	n.t.Helper()
	if !strings.Contains(text, part) {
		n.failf("%q does not say %q", text, part)
	}
}

// when has something happen at the first event that says a text.
func (n *simNode) when(text string, do func()) {
	n.onEvent = func(e model.Event) {
		if strings.Contains(e.Text, text) {
			n.onEvent = nil
			do()
		}
	}
}

func (n *simNode) replaceInManifest(component manifest.Component, from, to string) {
	n.handEdit(component, []byte(strings.Replace(n.text(component), from, to, 1)))
}

// killAtNextEffect has the process die as it next tries to change anything.
func (n *simNode) killAtNextEffect() { n.killAfterEffects(0) }

func (n *simNode) killAfterEffects(count int) {
	n.do(func() {
		n.process.faults = append(n.process.faults, fault{kind: sigkill, at: len(n.process.effects) + count + 1})
	})
}

// refusalOf returns a plan's error of some rule, or the zero Finding.
func refusalOf(plan *Plan, rule lint.Rule) lint.Finding {
	for _, f := range plan.Findings {
		if f.Rule == rule && f.Severity == lint.Error {
			return f
		}
	}
	return lint.Finding{}
}

func (n *simNode) wantRefused(run result, rule lint.Rule) {
	n.t.Helper()
	if refusalOf(run.plan, rule).Rule == "" {
		n.failf("want it refused with %s", rule)
	}
}

var (
	rollback = model.Request{Kind: model.KindRollback}
	commit   = model.Request{Kind: model.KindCommit}
	settling = model.Options{Settle: 20 * time.Second}
)

func to(text string, components ...manifest.Component) model.Request {
	return model.Request{Kind: model.KindUpgrade, To: version(text), Components: components}
}

// reversibleMinor takes etcd along.
func reversibleMinor() model.Request {
	return with(to("1.34.3"), func(r *model.Request) { r.Etcd, r.Reversible = version("3.6.12"), true })
}

func restoreWithManifests(snapshot string) model.Request {
	return with(restore(snapshot), func(r *model.Request) { r.Restore.WithManifests = true })
}

func etcdTo(text string) model.Request {
	return model.Request{Kind: model.KindUpgrade, Etcd: version(text)}
}

func restart(component manifest.Component) model.Request {
	return model.Request{Kind: model.KindRestart, Components: []manifest.Component{component}}
}

func restore(snapshot string) model.Request {
	return model.Request{Kind: model.KindRestore, Path: snapshot}
}

func apply(text string) model.Request {
	return model.Request{Kind: model.KindApply, Path: "given.yaml", Content: []byte(text)}
}

// with returns a request after a change to it.
func with(req model.Request, change func(*model.Request)) model.Request {
	change(&req)
	return req
}

// withImage upgrades to a version, but for one component.
func withImage(target string, component manifest.Component, tag string) model.Request {
	req := to(target)
	req.Images = map[manifest.Component]manifest.Image{component: manifest.Image("k8s.io/" + string(component) + ":" + tag)}
	return req
}

// plainText returns a manifest without any interim label.
func (n *simNode) plainText(component manifest.Component) string {
	plain, _ := model.WithoutInterimLabel(readSimManifest([]byte(n.text(component))).file)
	return string(plain.Data)
}

// loseManifest deletes a manifest by hand, lets its pod stop, and returns what it held.
func (n *simNode) loseManifest(component manifest.Component) string {
	text := n.plainText(component)
	n.do(func() {
		n.tracef("*** the manifest of %s is lost", component)
		n.removedByHand = true
		n.disk.take(n.path(component))
	})
	n.pass(time.Minute)
	return text
}
