package planner

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/upgrade/model"
)

// recordVersions brings kubeadm-config up to date, if this is the last node to move.
func (p *planner) recordVersions() {
	if p.inventory == nil || p.inventory.Config == nil {
		return
	}
	config, members := p.inventory.Config, p.plannedEtcd()
	apiServer, _ := p.manifests.Component(manifest.APIServer)
	var changes []kubeadm.Change
	set := func(field kubeadm.Field, to string) {
		change, _ := config.Change(field, to)
		for _, step := range p.steps {
			if i := slices.IndexFunc(step.Changes, func(c kubeadm.Change) bool { return c.Field == field }); i >= 0 {
				change.From = step.Changes[i].To
			}
		}
		if change.From != to {
			changes = append(changes, change)
		}
	}

	moved := func(is func(manifest.Component) bool) bool {
		return slices.ContainsFunc(p.steps, func(step *model.StepState) bool { return is(step.Component) })
	}
	version := p.nodeVersion()
	if moved(manifest.Component.IsKubernetes) && !version.IsZero() && !apiServer.Emulates() &&
		p.inventory.LastToReach(p.facts.NodeName, manifest.APIServer, version) {
		set(kubeadm.KubernetesVersion, kubeadm.FormatVersion(version))
		if p.req.Repository != "" && p.everywhere(apiServer.Image()) {
			set(kubeadm.ImageRepository, apiServer.Image().Repository())
		}
	}
	file, _ := p.manifests.Component(manifest.Etcd)
	isEtcd := func(c manifest.Component) bool { return c == manifest.Etcd }
	kubernetes := config.Version()
	if len(changes) > 0 && changes[0].Field == kubeadm.KubernetesVersion {
		kubernetes = version
	}
	ownPin := len(changes) > 0 && p.pinnedEtcd(config.Get(kubeadm.EtcdImageTag))
	commitsEtcd := p.req.Kind == model.KindCommit && !p.facts.Etcd.Downgrade.IsZero()
	uncommitted := !members.Downgrade.IsZero() && !commitsEtcd
	if (moved(isEtcd) || ownPin || commitsEtcd) && !uncommitted && members.After(file.Version()).AllRun(file.Version()) {
		repository := file.Image().Repository()
		ownRepository := repository != cmp.Or(p.req.Repository, config.Repository(manifest.APIServer))
		tag := ""
		if ownRepository || !kubeadmTag.MatchString(file.Image().Tag()) ||
			etcd.NewerThanKubeadms(kubernetes, file.Version()) {
			tag = file.Image().Tag()
		}
		set(kubeadm.EtcdImageTag, tag)
		if repository != config.Repository(manifest.Etcd) {
			set(kubeadm.EtcdImageRepository, repository)
		}
	}
	p.changeConfig(changes)
}

// kubeadmTag matches the tags that kubeadm derives for etcd.
var kubeadmTag = regexp.MustCompile(`^\d+\.\d+\.\d+-\d+$`)

// pinnedEtcd reports whether a run on this node wrote that tag into kubeadm-config.
func (p *planner) pinnedEtcd(tag string) bool {
	wrote := func(c kubeadm.Change) bool { return c.Field == kubeadm.EtcdImageTag && c.To == tag }
	return tag != "" && slices.ContainsFunc(p.facts.Records, func(r *model.Record) bool {
		return r.HasStep(func(s *model.StepState) bool { return slices.ContainsFunc(s.Changes, wrote) })
	})
}

// everywhere reports whether the other nodes' API servers come from an image's repository.
func (p *planner) everywhere(image manifest.Image) bool {
	return !slices.ContainsFunc(p.inventory.Of(manifest.APIServer), func(i cluster.Instance) bool {
		return i.Node != p.facts.NodeName && i.Image.Repository() != image.Repository()
	})
}

func (p *planner) changeConfig(changes []kubeadm.Change) {
	if len(changes) == 0 {
		return
	}
	step := p.addStep(model.ActionKubeadmConfig, changes[0].From, changes[0].To)
	step.Changes = changes
	for _, c := range changes {
		note := fmt.Sprintf("%s: %s -> %s", c.Field, cmp.Or(c.From, "unset"), cmp.Or(c.To, "unset"))
		switch {
		case c.Field == kubeadm.EtcdImageTag && c.To == "":
			note += ", so that kubeadm chooses etcd's version again"
		case c.Field == kubeadm.EtcdImageTag:
			note += "; kubeadm needs it for a node that joins, and does not upgrade etcd while it is set"
		}
		step.Notes = append(step.Notes, note)
	}
}
