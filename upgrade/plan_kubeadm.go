package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func (p *planner) addKubeadmTask(action Action, from, to string) *task {
	t := &task{Step: Step{Component: manifest.Component(action), From: from, To: to, Result: Planned, Action: action}}
	p.tasks = append(p.tasks, t)
	return t
}

// nodeVersion returns the release that all of the node's Kubernetes components share, or the zero Version.
func (p *planner) nodeVersion() manifest.Version {
	var shared manifest.Version
	for _, component := range manifest.Components() {
		file, ok := p.state.component(component)
		if !ok || !component.IsKubernetes() {
			continue
		}
		version := file.Version()
		for _, t := range p.tasks {
			if t.File == file.Name() {
				version = t.Version
			}
		}
		if version.IsZero() || !shared.IsZero() && version.Compare(shared) != 0 {
			return manifest.Version{}
		}
		shared = cmp.Or(shared, version)
	}
	return shared
}

// recordVersions brings kubeadm-config up to date, if this is the last node to move.
func (p *planner) recordVersions() {
	if p.inventory == nil || p.inventory.Config == nil {
		return
	}
	config := p.inventory.Config
	var changes []kubeadm.Change
	set := func(field kubeadm.Field, to string) {
		change, _ := config.Change(field, to)
		for _, t := range p.tasks {
			if i := slices.IndexFunc(t.Changes, func(c kubeadm.Change) bool { return c.Field == field }); i >= 0 {
				change.From = t.Changes[i].To
			}
		}
		if change.From != to {
			changes = append(changes, change)
		}
	}

	moved := func(is func(manifest.Component) bool) bool {
		return slices.ContainsFunc(p.tasks, func(t *task) bool { return is(t.Component) })
	}
	version := p.nodeVersion()
	if moved(manifest.Component.IsKubernetes) && !version.IsZero() && p.inventory.LastToReach(p.node, manifest.APIServer, version) {
		set(kubeadm.KubernetesVersion, kubeadm.FormatVersion(version))
		if apiServer, _ := p.state.component(manifest.APIServer); p.req.Repository != "" && p.everywhere(apiServer.Image()) {
			set(kubeadm.ImageRepository, apiServer.Image().Repository())
		}
	}
	file, _ := p.state.component(manifest.Etcd)
	if moved(func(c manifest.Component) bool { return c == manifest.Etcd }) && p.etcd.After(file.Version()).AllRun(file.Version()) {
		set(kubeadm.EtcdImageTag, file.Image().Tag())
		if repository := file.Image().Repository(); repository != config.Repository(manifest.Etcd) {
			set(kubeadm.EtcdImageRepository, repository)
		}
	}
	p.changeConfig(changes)
}

// everywhere reports whether the other nodes' API servers come from an image's repository.
func (p *planner) everywhere(image manifest.Image) bool {
	return !slices.ContainsFunc(p.inventory.Of(manifest.APIServer), func(i cluster.Instance) bool {
		return i.Node != p.node && i.Image.Repository() != image.Repository()
	})
}

func (p *planner) changeConfig(changes []kubeadm.Change) {
	if len(changes) == 0 {
		return
	}
	t := p.addKubeadmTask(ActionKubeadmConfig, changes[0].From, changes[0].To)
	t.Changes = changes
	for _, c := range changes {
		t.Notes = append(t.Notes, fmt.Sprintf("%s: %s -> %s", c.Field, cmp.Or(c.From, "unset"), cmp.Or(c.To, "unset")))
	}
}

// pickKubeadm returns the kubeadm for the first of the versions that has one, or adds a finding.
func (p *planner) pickKubeadm(pick func([]kubeadm.Binary, manifest.Version) (kubeadm.Binary, error), versions ...manifest.Version) kubeadm.Binary {
	var first error
	for _, version := range versions {
		binary, err := pick(p.kubeadms, version)
		if err == nil || p.opts.Offline {
			return binary
		}
		first = cmp.Or(first, p.kubeadmErr, err)
	}
	if unusable, ok := errors.AsType[*kubeadm.UnusableError](first); ok {
		p.findings = append(p.findings, unusable.Finding())
	} else {
		p.findings.add(lint.Error, ruleNodeUnusable, aboutKubeadm, "%v", first).hint("name a working kubeadm with --kubeadm")
	}
	return kubeadm.Binary{}
}

func (p *planner) finishAt(version manifest.Version) {
	t := p.addKubeadmTask(ActionFinish, "", kubeadm.FormatVersion(version))
	t.Version, t.Patches, t.Kubeadm = version, p.req.Patches, p.pickKubeadm(kubeadm.PickForFinish, version)
	t.Notes = []string{fmt.Sprintf("kubeadm %s upgrades the add-ons, the kubelet's configuration and RBAC; rollback does not undo that", version.Series())}
}

// finish plans the command of that name.
func (p *planner) finish() {
	if _, ok := p.find(manifest.APIServer, lint.Error); !ok {
		return
	}
	version := p.nodeVersion()
	if version.IsZero() {
		p.findings.add(lint.Error, ruleFinishEarly, aboutKubeadm, "this node's components are not all at one known version").
			hint("run `kubestep upgrade --to VERSION` first; `kubestep status` shows where they stand")
		return
	}
	if inv := p.inventory; inv != nil && inv.Config != nil && inv.Config.Version().Compare(version) == 0 &&
		slices.ContainsFunc(inv.Nodes, func(n cluster.Node) bool { return n.Name == p.node && n.Finished.Compare(version) == 0 }) {
		p.addKubeadmTask(ActionFinish, kubeadm.FormatVersion(version), kubeadm.FormatVersion(version)).Result = Unchanged
		return
	}
	p.finishAt(version)
}

// renewCerts returns the task that renews the certificates, if the request asks for one.
func (p *planner) renewCerts() *task {
	if !p.req.RenewCerts {
		return nil
	}
	apiServer, _ := p.files.component(manifest.APIServer)
	t := p.addKubeadmTask(ActionRenewCerts, "", "")
	t.Kubeadm = p.pickKubeadm(kubeadm.Pick, cmp.Or(p.req.To, p.version(apiServer)), p.version(apiServer))
	t.Notes = []string{"kubeadm renews this node's certificates and kubeconfig files; rollback does not undo that"}
	return t
}

// restartFor has the components that stay as they are pick up renewed certificates.
// So that a second run changes nothing, fresh ones are renewed only along with an upgrade.
func (p *planner) restartFor(renewal *task) {
	if renewal == nil {
		return
	}
	moves := slices.ContainsFunc(p.tasks, func(t *task) bool { return t.Action == ActionSwap })
	if !moves && !p.opts.Offline && len(cluster.CertificateFindings(p.certificates, p.now, false)) == len(cluster.CertificateFindings(p.certificates, p.now, true)) {
		renewal.Result, renewal.Notes = Unchanged, nil
		p.findings.add(lint.Info, ruleCertsFresh, aboutKubeadm, "no certificate is near its end and no version changes, so none is renewed")
		return
	}
	for _, t := range p.tasks {
		if t.Action == ActionNone && t.Component.IsKubernetes() && !p.restarts(t.File) {
			t.Action, t.Result, t.Notes = ActionRestart, Planned, []string{"it restarts to pick up the renewed certificates"}
		}
	}
}
