package status

import (
	"errors"
	"fmt"
	"slices"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/watch"
)

const (
	ruleNotAsOnDisk lint.Rule = "node-not-as-on-disk"
	ruleUnfinished  lint.Rule = "node-run-unfinished"
	ruleNotChecked  lint.Rule = "node-not-checked"
)

// NodeReport is the part of a Report that is about this node.
type NodeReport struct {
	Name         string                `json:"name"`
	Pods         []StaticPod           `json:"pods"`
	Unfinished   *UnfinishedRun        `json:"unfinishedRun,omitempty"`
	Certificates []cluster.Certificate `json:"certificates,omitempty"`
}

// StaticPod compares one manifest with what runs.
type StaticPod struct {
	Component manifest.Component `json:"component"`
	Disk      manifest.Version   `json:"disk"`
	Running   manifest.Version   `json:"running"`
	// Down says that the runtime has no running container for it.
	Down bool `json:"down,omitempty"`
	// Differs says how the running container is not what the manifest asks for.
	Differs string `json:"differs,omitempty"`
}

func (b *builder) thisNode() {
	if b.NodeErr != nil {
		b.add(NotChecked("this node", b.NodeErr))
	}
	node := b.Node
	if node == nil {
		return
	}
	if b.Inventory != nil {
		if unknown := b.inv.NodeFindings(node.Name); len(unknown) > 0 {
			unknown[0].Severity = lint.Warning
			unknown[0].Message += ", so this machine's manifests are left out"
			b.add(unknown...)
			b.Node = nil
			return
		}
	}
	b.report.Node = &NodeReport{Name: node.Name, Unfinished: node.Unfinished, Certificates: node.Certificates}
	for _, m := range node.Members {
		pod := StaticPod{Component: m.Component, Disk: m.Version}
		if node.runtimeAnswered() {
			node.describeContainer(&pod)
		} else {
			for _, instance := range b.inv.Of(m.Component) {
				if instance.Node == node.Name {
					pod.Running = instance.Version
				}
			}
		}
		b.report.Node.Pods = append(b.report.Node.Pods, pod)
		b.compare(pod)

		// A component that is down counts with its version on disk, which it will have when it starts.
		if !pod.Running.IsZero() {
			m.Version = pod.Running
		}
		b.inv.Override(m)
	}
	if node.Unfinished != nil {
		b.add(node.Unfinished.Finding())
	}
	b.add(unusableFiles(node.Files)...)
	if node.Etcd != nil {
		b.add(EtcdFindings(*node.Etcd)...)
	}
	b.add(cluster.CertificateFindings(node.Certificates, b.Now)...)
	if node.Observed.Err != "" {
		b.add(NotChecked("the container runtime", errors.New(node.Observed.Err)))
	}
	b.add(node.Findings...)
}

// describeContainer fills in what the runtime says of a component's main container.
func (n *NodeFacts) describeContainer(pod *StaticPod) {
	file, err := manifest.Find(n.Files, pod.Component)
	container, running := n.Observed.Running(file.PodID(), file.Container().Name)
	if err != nil || !running {
		pod.Down = true
		return
	}
	want := watch.NewGoal(file, n.ImageIDs).Containers[file.ContainerIndex()]
	pod.Running, pod.Differs = file.Version(), want.Differs(container)
	if container.ImageID != want.ImageID { // otherwise the runtime may know the same image by another name
		pod.Running = manifest.Image(container.Image).Version()
	}
}

// Finding returns the run as an error.
func (run UnfinishedRun) Finding() lint.Finding {
	if run.NextStage != "" {
		return lint.Finding{
			Rule: ruleUnfinished, Severity: lint.Error, Component: "kubestep",
			Message: fmt.Sprintf("run %s on this node is restoring etcd, and its next stage is %s", run.ID, run.NextStage),
			Hint: fmt.Sprintf("undo it with \"kubestep rollback\", or go on with --stage %s; it was last run as\n  %s",
				run.NextStage, run.Command),
		}
	}
	return lint.Finding{
		Rule: ruleUnfinished, Severity: lint.Error, Component: "kubestep",
		Message: fmt.Sprintf("run %s on this node was interrupted", run.ID),
		Hint:    fmt.Sprintf("undo it with \"kubestep rollback\", or finish it:\n  %s", run.Command),
	}
}

// unusableFiles returns the lint errors that would make this node's table misleading:
// a manifest that cannot be parsed, and two manifests for one pod.
func unusableFiles(files []manifest.File) []lint.Finding {
	return slices.DeleteFunc(lint.Check(files, lint.Options{}), func(f lint.Finding) bool {
		return f.Rule != "manifest-invalid" && f.Rule != "pod-duplicate"
	})
}

func (b *builder) compare(pod StaticPod) {
	f := lint.Finding{Rule: ruleNotAsOnDisk, Severity: lint.Error, Component: pod.Component}
	f.Hint = `"kubestep doctor" says why`
	switch {
	case pod.Down:
		f.Message = fmt.Sprintf("%s has a manifest on this node, but is not running", pod.Component)
	case pod.Disk.IsZero() || pod.Running.IsZero() || pod.Disk.Compare(pod.Running) == 0:
		if pod.Differs == "" {
			return
		}
		f.Message = fmt.Sprintf("%s %s", pod.Component, pod.Differs)
	default:
		f.Message = fmt.Sprintf("%s is %s on disk, but %s is running", pod.Component, pod.Disk, pod.Running)
		if pod.Component.IsKubernetes() {
			f.Hint += fmt.Sprintf("; to repair it:\n  kubestep upgrade --to %s", pod.Disk)
		}
		if !b.Node.runtimeAnswered() { // a mirror pod may only be late
			f.Severity = lint.Warning
		}
	}
	b.add(f)
}
