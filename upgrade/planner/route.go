package planner

import (
	"fmt"
	"slices"
	"strings"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/catalog"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// Hop is one minor release on the way to a distant target.
type Hop struct {
	// Series is the minor, such as "1.33".
	Series string `json:"series"`
	// Findings are what would stand in its way.
	Findings []lint.Finding `json:"findings"`
	// Notes say what else has to happen before the next hop.
	Notes []string `json:"notes"`
}

// tooFar refuses hops that skip a minor, and lays out the route that does not.
func (p *planner) tooFar(hops []manifest.Version) bool {
	lead := slices.IndexFunc(p.facts.Members, func(m skew.Member) bool { return m.Component.IsKubernetes() })
	if lead < 0 || p.req.To.IsZero() || !p.selected(p.facts.Members[lead].Component) {
		return false
	}
	file, _ := p.facts.Manifests.Component(p.facts.Members[lead].Component)
	from := p.version(file)
	var moves []skew.Move
	for _, version := range hops {
		moves = append(moves, skew.Move{Node: p.facts.NodeName, Component: manifest.APIServer, To: version})
	}
	apiServer := skew.Member{Node: p.facts.NodeName, Component: manifest.APIServer, Version: from}
	skipped := skew.Cluster{Members: []skew.Member{apiServer}}.Walk(moves...)
	if from.IsZero() || len(skipped) == 0 {
		return false
	}
	refusal := p.findings.Append(skipped[0].Finding).AtImage(file)

	newest := slices.MaxFunc(catalog.Versions(manifest.APIServer), manifest.Version.Compare)
	if p.req.To.MinorsAfter(newest) > 1 {
		refusal.Hint("check --to: kubestep knows of no Kubernetes %s; the next minor for this node is %d.%d",
			p.req.To.Series(), from.Major, from.Minor+1)
	} else if distance := p.req.To.MinorsAfter(from); distance > 1 && from.Major == p.req.To.Major {
		var via []string
		for _, hop := range p.layRoute(from)[:distance-1] {
			via = append(via, "--via "+hop.Series+".PATCH")
		}
		if p.onlyAPIServer() {
			refusal.Hint("go one minor at a time, or, with a single control-plane node, go through every minor with\n  %s --to %s",
				strings.Join(via, " "), p.req.To)
		}
	}
	return true
}

func (p *planner) layRoute(from manifest.Version) []Hop {
	members := p.skewCluster()
	etcdFile, _ := p.facts.Manifests.Component(manifest.Etcd)
	seen := map[lint.Finding]bool{}
	for minor := from.Minor + 1; minor <= p.req.To.Minor; minor++ {
		version := manifest.Version{Major: from.Major, Minor: minor}
		if minor == p.req.To.Minor {
			version = p.req.To
		}
		opts := lint.Options{Kubernetes: version, Host: p.facts.Host, Now: p.facts.Now}
		found := lint.Check(p.facts.Manifests, opts)
		if !p.req.EtcdAuto {
			found = append(found, etcd.Behind(version, etcdFile.Version())...)
		}
		var moves []skew.Move
		for _, component := range manifest.Components() {
			for _, m := range members.Members {
				if m.Component == component && component.IsKubernetes() {
					moves = append(moves, skew.Move{Node: m.Node, Component: component, To: version})
				}
			}
		}
		for _, violation := range members.Walk(moves...) {
			found = append(found, violation.Finding)
		}
		members = members.After(moves...)

		hop := Hop{Series: version.Series(), Findings: []lint.Finding{}, Notes: p.hopNotes(version)}
		for _, f := range model.Findings(found).Sorted() {
			if !seen[f] {
				seen[f], hop.Findings = true, append(hop.Findings, f)
			}
		}
		p.route = append(p.route, hop)
	}
	return p.route
}

func (p *planner) hopNotes(version manifest.Version) []string {
	finish := fmt.Sprintf("run `kubestep finish` with kubeadm %s; later kubeadm versions do not include its migrations",
		version.Series())
	if p.inventory == nil {
		return []string{"upgrade every control-plane node", finish, "keep each kubelet within three minors"}
	}
	var nodes []string
	for _, node := range p.inventory.ControlPlane() {
		nodes = append(nodes, node.Name)
	}
	return []string{"upgrade the control plane on " + cluster.NodeList(nodes), finish}
}
