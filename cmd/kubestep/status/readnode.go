package status

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node"
	"kubestep/watch"
)

// ReadNode looks at this machine. It gives nil if the directory shows no control plane.
func ReadNode(ctx context.Context, manifestsDir string) (*NodeFacts, error) {
	// Off the node there is no such directory, and without root nothing in it can be read.
	files, _ := manifest.ReadDir(manifestsDir)
	if !slices.ContainsFunc(files, func(f manifest.File) bool { return f.Component().IsControlPlane() }) {
		return nil, nil
	}
	n, err := node.Open()
	if err != nil {
		return nil, err
	}
	defer n.Close()
	facts := &NodeFacts{
		Name: n.Config.NodeName, Files: files, Members: cluster.LocalMembers(n.Config.NodeName, files),
		Certificates: cluster.Certificates(filepath.Join(manifestsDir, "..")),
	}
	// A copy of the manifests says nothing about this machine's containers or its etcd.
	if !SameFile(manifestsDir, n.Config.StaticPodPath) {
		return facts, nil
	}
	if facts.Running, err = readRunning(ctx, n, files); err != nil {
		facts.Findings = append(facts.Findings, NotChecked("the container runtime", err))
	}
	facts.Etcd = ReadEtcd(ctx, files)
	return facts, nil
}

// NotChecked warns that a part of this node could not be read.
func NotChecked(what string, err error) lint.Finding {
	return lint.Finding{
		Rule: ruleNotChecked, Severity: lint.Warning, Component: "kubestep",
		Message: fmt.Sprintf("%s could not be read: %v", what, err), Hint: `run "kubestep doctor" as root`,
	}
}

// SameFile reports whether two paths lead to one file or directory.
func SameFile(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}

func readRunning(ctx context.Context, n *node.Node, files []manifest.File) (map[manifest.Component]Running, error) {
	observed := n.Observe(ctx)
	if observed.Err != "" {
		return nil, errors.New(observed.Err)
	}
	running := map[manifest.Component]Running{}
	for _, component := range manifest.Components() {
		file, err := manifest.Find(files, component)
		if err != nil {
			continue
		}
		container, up := observed.Running(file.PodID(), file.Container().Name)
		if !up {
			continue
		}
		id, err := n.ImageID(ctx, file.Image())
		if err != nil {
			return nil, err
		}
		goal := watch.NewGoal(file, map[manifest.Image]string{file.Image(): id})
		r := Running{Version: file.Version(), Differs: goal.Containers[file.ContainerIndex()].Differs(container)}
		if container.ImageID != id { // otherwise the runtime may know the same image by another name
			r.Version = manifest.Image(container.Image).Version()
		}
		running[component] = r
	}
	return running, nil
}

// ReadEtcd asks the etcd that a node's manifests run or, failing that, point the API server at.
func ReadEtcd(ctx context.Context, files []manifest.File) *etcd.Cluster {
	var access etcd.Access
	file, err := manifest.Find(files, manifest.Etcd)
	if err == nil {
		access, err = etcd.Local(file)
	} else if file, err = manifest.Find(files, manifest.APIServer); err == nil {
		access, err = etcd.External(file)
	}
	if err != nil {
		return &etcd.Cluster{Problem: err.Error()}
	}
	members, _ := etcd.Inspect(ctx, access) // the Cluster holds the reason
	return &members
}
