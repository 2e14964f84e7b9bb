package planner

import (
	"cmp"
	"fmt"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// EtcdRoute is what --etcd auto comes to for the whole cluster.
type EtcdRoute struct {
	Releases etcd.Route
	// Steps are this node's moves along it. Later are the last of those, which wait for other members, and so are
	// checked now and left for another run.
	Steps, Later []*model.StepState
}

// followEtcdRoute takes the local member as far as the others allow.
func (p *planner) followEtcdRoute(file manifest.File) {
	apiServer, _ := p.manifests.Component(manifest.APIServer)
	route, err := etcd.PlanRoute(cmp.Or(p.req.To, apiServer.Version()), p.facts.Etcd, etcd.Images{
		Nodes:       func(version manifest.Version) int { return p.nodesWith(p.derivedImage(file, version)) },
		Unavailable: p.facts.UnavailableEtcd,
	})
	if err != nil {
		p.findings.Add(lint.Error, model.RuleTagNotVersion, manifest.Etcd, "%v", err).AtImage(file).
			Hint("pass --etcd VERSION")
		return
	}
	now, later := route.Split(p.facts.Etcd)
	if len(now) == 0 {
		p.retag(file, manifest.Version{}, true)
	}
	p.etcdRoute = EtcdRoute{Releases: route, Steps: p.moveEtcd(now)}

	future := newPlanner(p.facts, p.req, p.opts)
	future.manifests = p.manifests
	p.etcdRoute.Later = future.moveEtcd(later)
	p.etcdRoute.Steps = append(p.etcdRoute.Steps, p.etcdRoute.Later...)
	future.checkManifests()
	for _, f := range future.findings {
		if f.Severity == lint.Error && f.File == file.Name() {
			p.findings = append(p.findings, f)
		}
	}
	p.describeEtcdRoute(route, later)
}

// moveEtcd adds a step for each release, and returns those steps.
func (p *planner) moveEtcd(releases etcd.Route) []*model.StepState {
	first := len(p.steps)
	for _, version := range releases {
		file, _ := p.manifests.Component(manifest.Etcd)
		p.retag(file, version, true)
	}
	return slices.Clone(p.steps[first:])
}

// nodesWith counts the control-plane nodes that have an image. The others' are known from their Node objects.
func (p *planner) nodesWith(image manifest.Image) (count int) {
	if p.opts.Offline {
		return 0
	}
	if p.facts.HasImage(image) {
		count++
	}
	if p.inventory != nil {
		for _, node := range p.inventory.ControlPlane() {
			if node.Name != p.facts.NodeName && slices.Contains(node.Images, image) {
				count++
			}
		}
	}
	return count
}

func (p *planner) describeEtcdRoute(route, later etcd.Route) {
	if len(route) == 0 || len(p.facts.Etcd.Members) < 2 {
		return
	}
	hint := "run the same command on each of the other control-plane nodes"
	if len(later) > 0 {
		hint += fmt.Sprintf(", and then here again: this member goes to %s only after them", later)
	}
	p.findings.Add(lint.Info, model.RuleEtcdRoute, manifest.Etcd, "every member goes to etcd %s", route).Hint("%s", hint)
}
