package planner

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/facts"
	"kubestep/upgrade/model"
)

func fileAt(component manifest.Component, tag string) manifest.File {
	return manifest.Parse(string(component)+".yaml", fmt.Appendf(nil, `apiVersion: v1
kind: Pod
metadata: {name: %[1]s, namespace: kube-system}
spec:
  containers:
  - name: %[1]s
    image: registry.k8s.io/%[1]s:%[2]s
    command: [%[1]s]
`, component, tag))
}

// allowed states the skew policy again, in another way than package skew does.
func allowed(minors map[skew.Member]int) bool {
	for server, at := range minors {
		for other, minor := range minors {
			lag := at - minor
			switch {
			case server.Component != manifest.APIServer:
			case other.Component == manifest.APIServer && lag > 1, other.Component == skew.Kubelet && (lag < 0 || lag > 3):
				return false
			case other.Component == manifest.APIServer || other.Component == skew.Kubelet:
			case (other.Node == server.Node || !other.LocalOnly) && (lag < 0 || lag > 1):
				return false
			}
		}
	}
	return true
}

func TestNoPlanPassesThroughAForbiddenState(t *testing.T) {
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		minors := map[skew.Member]int{}
		f := &Facts{NodeName: "cp0", Inventory: &cluster.Inventory{Live: true}, Health: map[string]facts.Health{}}
		localOnly := rapid.Bool().Draw(t, "localOnly")
		for n := range rapid.IntRange(1, 3).Draw(t, "nodes") {
			node, server := fmt.Sprint("cp", n), rapid.IntRange(32, 33).Draw(t, "server")
			kubelet := rapid.IntRange(30, 32).Draw(t, "kubelet")
			minors[skew.Member{Component: skew.Kubelet, Node: node}] = kubelet
			f.Inventory.Nodes = append(f.Inventory.Nodes,
				cluster.Node{Name: node, ControlPlane: true, Kubelet: manifest.Version{Major: 1, Minor: kubelet}})
			for _, component := range manifest.Components()[1:] {
				m, minor := skew.Member{Component: component, Node: node}, server
				if component != manifest.APIServer {
					if m.LocalOnly = localOnly; !localOnly || rapid.Bool().Draw(t, "behind") {
						minor = 32
					}
				}
				minors[m] = minor
				m.Version = manifest.Version{Major: 1, Minor: minor}
				f.Inventory.Instances = append(f.Inventory.Instances, cluster.Instance{Member: m})
				if n == 0 {
					file := fileAt(component, "v"+m.Version.String())
					f.Manifests, f.Members = f.Manifests.With(file), append(f.Members, m)
					f.Health[file.Name()] = facts.Health{Up: true, Current: true}
				}
			}
		}
		to := manifest.Version{Major: 1, Minor: rapid.IntRange(31, 35).Draw(t, "to"), Patch: 1}
		req := model.Request{Kind: model.KindUpgrade, To: to}
		req.Components = rapid.SliceOfNDistinct(rapid.SampledFrom(manifest.Components()[1:]), 0, 2, rapid.ID).Draw(t, "components")
		plan, err := Make(f, req, model.Options{})
		if err != nil || !allowed(minors) {
			t.Fatalf("the cluster is out of range to begin with, or %v", err)
		}

		safe := true
		for _, step := range plan.Record.Steps {
			m := skew.Member{Component: step.Component, Node: "cp0", LocalOnly: localOnly && step.Component != manifest.APIServer}
			jump := step.Version.Minor - minors[m]
			minors[m] = step.Version.Minor
			safe = safe && allowed(minors) && (m.Component != manifest.APIServer || jump*jump <= 1)
		}
		refused := slices.ContainsFunc(plan.Findings, func(f lint.Finding) bool {
			return f.Severity == lint.Error && strings.HasPrefix(string(f.Rule), "skew-")
		})
		if len(plan.Record.Steps) > 0 && refused == safe {
			t.Fatalf("safe: %v, but the findings are %+v", safe, plan.Findings)
		}
		if !refused {
			accepted++
		}
	})
	if accepted == 0 {
		t.Error("no plan was accepted, so nothing was shown")
	}
}
