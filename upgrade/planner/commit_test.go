package planner

import (
	"testing"

	"kubestep/cluster/skew"
	"kubestep/manifest"
)

func TestACommitDoesNotRelyOnAnotherNodesMirrorPod(t *testing.T) {
	older, newer := manifest.Version{Major: 1, Minor: 33}, manifest.Version{Major: 1, Minor: 34}
	for behind, wantRefused := range map[skew.Member]bool{
		{Node: "cp2", Component: manifest.APIServer, Version: older}: true,
		{Node: "cp1", Component: manifest.Scheduler, Version: older}: true,
		{Node: "cp2", Component: manifest.Scheduler, Version: older}: false,
	} {
		p := &planner{facts: &Facts{NodeName: "cp1"}}
		p.checkAllUpgraded(skew.Cluster{Members: []skew.Member{behind}}, newer)
		if refused := len(p.findings) > 0; refused != wantRefused {
			t.Errorf("%s on %s is behind, and the findings are %v", behind.Component, behind.Node, p.findings)
		}
	}
}
