package planner

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/catalog"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// firstEmulated is the oldest release that a newer binary can behave as.
var firstEmulated = manifest.Version{Major: 1, Minor: 31}

// withEmulation returns a manifest that has its new image with the --emulated-version that the request calls for.
func (p *planner) withEmulation(before, after manifest.File, version manifest.Version) (manifest.File, error) {
	from, emulated := p.version(before), before.EmulatedVersion()
	switch {
	case !after.Component().IsKubernetes() || from.IsZero() || version.IsZero():
		return after, nil
	case !emulated.IsZero() && version.MinorsAfter(emulated) <= 0 && version.MinorsAfter(from) < 0:
		return after.WithoutEmulation() // or it would hold the next upgrade back
	case !p.req.Reversible || version.MinorsAfter(from) <= 0 || !emulated.IsZero():
		return after, nil
	}
	if err := cannotEmulate(before, from, version); err != nil {
		p.findings.Add(lint.Error, model.RuleNotReversible, before.Component(),
			"%s %s cannot behave as %s: %v", before.Component(), version.Series(), from.Series(), err).AtImage(before).
			Hint("remove that cause, or upgrade without --reversible; the way back is then the snapshot")
	}
	after, err := after.WithFlag("emulated-version", from.Series())
	const forward = "emulation-forward-compatible"
	if release, _ := catalog.Nearest(after.Component(), version); err == nil && release.Has(catalog.Flags, forward) &&
		enabledAPI(before, "beta") != "" {
		return after.WithFlag(forward, "true") // a newer controller calls the stable version of a beta API
	}
	return after, err
}

// cannotEmulate says why upstream does not support a manifest's next minor behaving as its present one.
func cannotEmulate(file manifest.File, from, to manifest.Version) error {
	if from.MinorsAfter(firstEmulated) < 0 {
		return fmt.Errorf("no release can emulate one before %s", firstEmulated.Series())
	}
	if _, set := file.Flag("min-compatibility-version"); set {
		return errors.New("--min-compatibility-version is set, and decides by itself how objects are stored")
	}
	if api := enabledAPI(file, "alpha"); api != "" {
		return fmt.Errorf("--runtime-config enables %s, and alpha APIs are not emulated", api)
	}
	release, _ := catalog.Nearest(file.Component(), from)
	for _, name := range enabledIn(file, "feature-gates") {
		if gate, _ := release.Gate(name); gate.Stage == "ALPHA" || name == "AllAlpha" {
			return fmt.Errorf("the feature gate %s is alpha, and %s does not emulate alpha features", name, to.Series())
		}
	}
	return nil
}

// enabledAPI returns an entry of --runtime-config that turns on an API of a stage, or "".
func enabledAPI(file manifest.File, stage string) string {
	pattern := regexp.MustCompile(`^api/(all|` + stage + `)$|/v\d+` + stage)
	names := enabledIn(file, "runtime-config")
	if i := slices.IndexFunc(names, pattern.MatchString); i >= 0 {
		return names[i]
	}
	return ""
}

// enabledIn returns the names that a flag of the form NAME=true,OTHER=false turns on.
func enabledIn(file manifest.File, flag string) (names []string) {
	for entry := range strings.SplitSeq(strings.Join(argv.Resolve(file.Container()).Values(flag), ","), ",") {
		name, value, _ := strings.Cut(strings.ReplaceAll(entry, " ", ""), "=")
		if name != "" && (value == "" || strings.EqualFold(value, "true")) {
			names = append(names, strings.TrimPrefix(name, "kube:"))
		}
	}
	return names
}

// checkEmulation keeps a run from ending another node's way back unasked, and says where this node's ends.
func (p *planner) checkEmulation() {
	for _, step := range p.unstarted() {
		if step.Action != model.ActionSwap || !step.Component.IsKubernetes() {
			continue
		}
		if step.ImageMinors() > 0 && step.After.Emulates() {
			p.checkEmulatingStep(step)
		}
		if step.Component != manifest.APIServer {
			continue
		}
		switch emulating := p.otherAPIServer(skew.Member.Emulates); {
		case step.Minors() <= 0:
		case step.ImageMinors() == 0:
			severity, hint := lint.Error, "run `kubestep commit`, which checks that every node is ready for that"
			if p.req.Kind == model.KindCommit {
				severity = lint.Warning
				hint = "afterwards, the only way back is the snapshot taken before the step, which loses every later write"
			}
			p.findings.Add(severity, model.RuleCommitFinal, step.Component,
				"this is the point of no return: from this step on, the cluster stores objects that %s may be unable to read",
				step.Before.EmulatedVersion().Series()).Hint("%s", hint)
		case emulating != nil:
			p.findings.Add(lint.Error, model.RuleUncommitted, step.Component,
				"the upgrade on %s is reversible, and an API server that behaves as %s here would commit it",
				emulating.Node, step.Version.Series()).AtImage(step.Before).
				Hint("pass --reversible here too, and run `kubestep commit` on each node when you are ready")
		}
		// What counts is the newest minor that has stored objects, on whichever node.
		newer := p.otherAPIServer(func(m skew.Member) bool { return m.Version.ActingAs(m.Emulated).MinorsAfter(step.ActsAs()) > 0 })
		switch {
		case newer == nil || step.Minors() != 0:
		case step.ImageMinors() > 0:
			p.findings.Add(lint.Error, model.RuleNotReversible, step.Component,
				"the API server on %s already behaves as %s, so the cluster cannot go back", newer.Node, newer.Version.Series()).
				Hint("upgrade this node without --reversible")
		case step.ImageMinors() < 0:
			p.refuseDowngrade(step, newer.Version, step.Version)
		}
	}
	if p.req.Reversible && p.resumed == nil {
		p.checkNotCommittedHere()
	}
}

func (p *planner) checkEmulatingStep(step *model.StepState) {
	if step.Before.Emulates() {
		p.findings.Add(lint.Error, model.RuleUncommitted, step.Component,
			"%s behaves as %s because of --emulated-version, and would still do so at %s",
			step.Component, step.ActsAs().Series(), step.Version).AtImage(step.Before).
			Hint("first run `kubestep commit` on every control-plane node")
		return
	}
	committed, err := step.After.WithoutEmulation()
	if err != nil {
		return
	}
	lintOf := func(file manifest.File) []lint.Finding {
		return lint.Check(p.manifests.With(file), lintAt(step.Component, step.Version))
	}
	now := lintOf(step.After)
	for _, f := range lintOf(committed) {
		if f.Severity == lint.Error && f.File == step.File && !slices.Contains(now, f) {
			f.Severity, f.Message = lint.Warning, "`kubestep commit` will be refused until this is changed: "+f.Message
			p.findings = append(p.findings, f)
		}
	}
}

// checkNotCommittedHere is for an upgrade that was begun without --reversible.
func (p *planner) checkNotCommittedHere() {
	apiServer, _ := p.manifests.Component(manifest.APIServer)
	for _, step := range p.unstarted() {
		if step.After.Emulates() && !apiServer.Emulates() && apiServer.Version().MinorsAfter(step.ActsAs()) > 0 {
			p.findings.Add(lint.Error, model.RuleNotReversible, manifest.APIServer,
				"the API server already behaves as %s, so the cluster cannot go back", apiServer.Version().Series()).
				Hint("finish the upgrade without --reversible")
		}
	}
}

func (p *planner) otherAPIServer(matches func(skew.Member) bool) *skew.Member {
	for _, m := range p.skewCluster().Members {
		if m.Component == manifest.APIServer && m.Node != p.facts.NodeName && !m.Version.IsZero() && matches(m) {
			return &m
		}
	}
	return nil
}

// refuseUncommitted is for what would take the rest of the cluster ahead of the release that it behaves as.
func (p *planner) refuseUncommitted(what string) {
	var nodes []string
	for _, m := range p.skewCluster().Members {
		if m.Emulates() && !slices.Contains(nodes, m.Node) {
			nodes = append(nodes, m.Node)
		}
	}
	if len(nodes) > 0 {
		p.findings.Add(lint.Error, model.RuleUncommitted, model.AboutKubestep,
			"the upgrade has not been committed on %s, and %s would be newer than the API server's --emulated-version",
			cluster.NodeList(nodes), what).
			Hint("first run `kubestep commit` there, or go back with `kubestep rollback`")
	}
}
