package status

import (
	"context"
	"fmt"
	"slices"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/node/facts"
	"kubestep/node/kubelet"
)

// ReadNode reads the state of this machine. It returns nil if the directory has no control-plane manifest.
func ReadNode(ctx context.Context, manifestsDir string, overrides kubelet.Overrides) (*NodeFacts, error) {
	// Off the node there is no such directory, and without root nothing in it can be read.
	files, _ := manifest.ReadDir(manifestsDir)
	if !slices.ContainsFunc(files, func(f manifest.File) bool { return f.Component().IsControlPlane() }) {
		return nil, nil
	}
	n, err := node.Open(overrides)
	if err != nil {
		return nil, err
	}
	defer n.Close()
	if wrong := n.CheckDetection(ctx, files); len(wrong) > 0 {
		return nil, fmt.Errorf("%s; %s", wrong[0].Message, wrong[0].Hint)
	}
	found := facts.Read(manifestsDir, files, n.Config)
	if found.KubeletReadsFiles {
		found.ListPods(ctx, n)
		found.ReadEtcd(ctx, files, etcd.Inspect)
	}
	return &NodeFacts{Node: *found}, nil
}

// NotChecked warns that a part of this node could not be read.
func NotChecked(what string, err error) lint.Finding {
	return lint.Finding{
		Rule: ruleNotChecked, Severity: lint.Warning, Component: "kubestep",
		Message: fmt.Sprintf("%s could not be read: %v", what, err), Hint: `run "kubestep doctor" as root`,
	}
}
