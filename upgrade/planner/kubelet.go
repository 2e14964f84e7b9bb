package planner

import (
	"cmp"
	"fmt"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/cluster/skew"
	"kubestep/internal/shell"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/upgrade/model"
)

// KubeletFacts are the facts for a restart of the kubelet.
type KubeletFacts struct {
	Binaries    node.KubeletBinaries
	BinariesErr error
	// PodsToEvict fails if a drain would lose something.
	PodsToEvict func() (int, error)
	// KubeletObstacles says what would keep a release's kubelet from starting. It is nil offline.
	KubeletObstacles func(manifest.Version) []lint.Finding
}

// restartKubelet plans the command `kubelet`: the drain, the restart, and the end of the cordon.
func (p *planner) restartKubelet() {
	b := p.facts.Binaries
	if err := p.facts.BinariesErr; err != nil {
		p.findings.Add(lint.Error, model.RuleKubeletUnusable, model.AboutKubelet, "%v", err).
			Hint("install the new kubelet, or name a copy with --binary; `systemctl cat kubelet` shows how it is started")
		return
	}
	if b.Installed && b.Running.Checksum == b.New.Checksum {
		version := b.New.Version.String()
		p.addStep(model.ActionKubelet, version, version).Result = model.Unchanged
		p.checkRunningKubelet()
		return
	}
	k := model.KubeletStep{Path: b.Path, Old: b.Running, New: b.New}
	repairs := b.Running.Path == ""
	if repairs && p.inventory != nil {
		k.Old.Version = p.inventory.Node(p.facts.NodeName).Kubelet
	}
	k.RestartsControlPlane = k.ChangesMinor() && p.facts.Manifests.HasControlPlane()
	p.checkNewKubelet()
	drains := k.ChangesMinor() && !p.req.NoDrain && !repairs
	if drains {
		p.drain()
	}
	step := p.addStep(model.ActionKubelet, k.Old.Version.String(), k.New.Version.String())
	step.Kubelet, step.Version, step.Repairs = k, k.New.Version, repairs
	// The containers outlive a kubelet that has been stopped, and the cluster may still rely on them.
	step.WasUp = !repairs || p.inventory != nil && (p.isUp(manifest.Etcd) || p.isUp(manifest.APIServer))
	if _, stacked := p.facts.Manifests.Component(manifest.Etcd); stacked && k.RestartsControlPlane && step.WasUp {
		p.findings = append(p.findings, etcd.CheckQuorum(p.facts.Etcd)...)
		p.wantSnapshot(step)
	}
	p.describeKubelet(step)
	if drains && p.inventory != nil && !p.inventory.Node(p.facts.NodeName).Cordoned {
		p.addStep(model.ActionUncordon, "", "")
	}
}

func (p *planner) isUp(component manifest.Component) bool {
	file, ok := p.facts.Manifests.Component(component)
	return ok && p.facts.Health[file.Name()].Up
}

// checkRunningKubelet refuses to call the job done while the node does not work with the kubelet that it runs.
func (p *planner) checkRunningKubelet() {
	version := p.facts.Binaries.New.Version
	refuse := func(format string, args ...any) {
		p.findings.Add(lint.Error, model.RuleKubeletNotReady, model.AboutKubelet,
			"the kubelet %s is running already, but %s", version, fmt.Sprintf(format, args...)).
			Hint("see `kubestep doctor` and `journalctl -u kubelet`; if the kubelet has just started, run this command again in a minute")
	}
	for _, file := range p.facts.Manifests {
		if health := p.facts.Health[file.Name()]; file.Component().IsControlPlane() && !health.Up {
			refuse("%s is down (%s)", file.Component(), health.Why)
		}
	}
	if p.inventory != nil { // otherwise checkNode refuses
		if own := p.inventory.Node(p.facts.NodeName); !own.Ready {
			refuse("the Node %s is not Ready", p.facts.NodeName)
		} else if own.Kubelet.Compare(version) != 0 {
			refuse("the Node %s still reports %s", p.facts.NodeName, own.Kubelet)
		}
	}
	for _, r := range slices.Backward(p.facts.Records) {
		if r.Kind != model.KindKubelet || r.Outcome == model.OutcomeRefused {
			continue
		}
		if r.Error != "" && !r.Unfinished() {
			p.findings.Add(lint.Warning, model.RuleKubeletRunFailed, model.AboutKubelet,
				"the kubelet %s is running, and its last restart, run %s, did not succeed", version, r.ID).Hint("%s", r.Hint)
		}
		return
	}
}

func (p *planner) checkNewKubelet() {
	b := p.facts.Binaries
	p.findings = append(p.findings, b.Obstacles...)
	switch {
	case b.TrialErr != nil:
		p.findings.Add(lint.Error, model.RuleKubeletRejects, model.AboutKubelet,
			"the new kubelet could not be tried with this node's configuration: %v", b.TrialErr).
			Hint("check its flags and configuration by hand, and pass --skip-check %s", model.RuleKubeletRejects)
	case b.Rejection != "" && len(b.Obstacles) == 0:
		p.findings.Add(lint.Error, model.RuleKubeletRejects, model.AboutKubelet,
			"the kubelet %s refuses this node's flags or configuration: %s", b.New.Version, b.Rejection).
			Hint("correct that; `systemctl cat kubelet` names the files")
	}
	members := p.skewCluster()
	own := skew.Member{Component: skew.Kubelet, Node: p.facts.NodeName, Version: b.New.Version}
	members.Members = append(members.Members, own)
	for _, standing := range members.Judge() {
		if standing.Member == own && (standing.Verdict == skew.TooNew || standing.Verdict == skew.TooOld) {
			p.findings.Add(lint.Error, standing.Rule, model.AboutKubelet,
				"the new kubelet is %s, and the API servers allow %s", b.New.Version, standing.Allowed).
				Hint("upgrade every API server first, and commit a reversible upgrade; see `kubestep status`")
		}
	}
}

func (p *planner) drain() {
	step := p.addStep(model.ActionDrain, "", "")
	step.Drain = p.req.Drain
	if p.inventory == nil {
		return // checkNode refuses that
	}
	if !p.facts.Manifests.HasControlPlane() && p.opts.Kubeconfig == "" {
		p.findings.Add(lint.Error, model.RuleDrainBlocked, model.AboutKubelet,
			"a new minor of the kubelet needs a drain, and a worker's own credentials cannot evict pods").
			Hint("pass an administrator's --kubeconfig, or drain the node yourself and pass --no-drain")
		return
	}
	pods, err := p.facts.PodsToEvict()
	if err != nil {
		p.findings.Add(lint.Error, model.RuleDrainBlocked, model.AboutKubelet, "the node cannot be drained: %v", err).
			Hint("move those pods yourself; or pass --delete-emptydir-data for pods with emptyDir volumes, " +
				"and --delete-unmanaged-pods for pods with no controller")
	}
	step.Notes = []string{fmt.Sprintf("the node is cordoned, and its pods (%d) are evicted as their disruption budgets allow; "+
		"static pods and those of DaemonSets stay", pods)}
	if p.inventory.Node(p.facts.NodeName).Cordoned {
		step.Notes = append(step.Notes, "the node is cordoned already, and stays so afterwards")
	}
	if len(p.inventory.Nodes) == 1 {
		step.Notes = append(step.Notes, "there is no other node, so the pods are down until the end; --no-drain leaves them running")
	}
}

func (p *planner) describeKubelet(step *model.StepState) {
	k := step.Kubelet
	note := func(format string, args ...any) { step.Notes = append(step.Notes, fmt.Sprintf(format, args...)) }
	if step.Repairs {
		note("no kubelet is running, so there is no drain and no way back")
	} else {
		note("the running binary is kept with the run, and goes back to %s if the new one fails", k.Path)
	}
	if !p.facts.Binaries.Installed {
		note("%s is copied to %s", k.New.Path, k.Path)
	}
	if k.RestartsControlPlane {
		note("a kubelet of another minor restarts every static pod at once, so this node serves no API for a while")
	}
	if _, stacked := p.facts.Manifests.Component(manifest.Etcd); k.RestartsControlPlane && stacked && len(p.facts.Etcd.Members) > 1 {
		note("if this member is etcd's leader, it first hands that over")
	}
}

// warnOfTheKubelet says in the plan of a minor what will keep that minor's kubelet from starting, while there is time.
func (p *planner) warnOfTheKubelet() {
	i := slices.IndexFunc(p.steps, func(s *model.StepState) bool { return s.Component == manifest.APIServer && s.ImageMinors() > 0 })
	if i < 0 || p.facts.KubeletObstacles == nil {
		return
	}
	for _, f := range p.facts.KubeletObstacles(cmp.Or(p.req.To, p.steps[i].Version)) {
		f.Severity = lint.Warning
		p.findings = append(p.findings, f)
	}
}

// refuseKubeletRollback names the command that goes back, which has its own checks and its own drain.
func (p *planner) refuseKubeletRollback(r *model.Record, step *model.StepState) {
	finding := p.findings.Add(lint.Error, model.RuleRollbackTarget, model.AboutKubelet,
		"run %s restarted the kubelet, and `kubestep rollback` does not undo that once the run has ended", r.ID)
	if finding.Hint("name an earlier binary to `kubestep kubelet --binary`"); step.Kubelet.Old.Path != "" {
		finding.Hint("to go back to %s, run\n  %s", step.From,
			shell.Join("kubestep", "kubelet", "--binary", r.KeptPath(step, model.KeptKubelet)))
	}
}
