package status

import (
	"fmt"

	"kubestep/internal/cluster"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	ruleNotAsOnDisk lint.Rule = "node-not-as-on-disk"
	ruleUnfinished  lint.Rule = "node-run-unfinished"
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
}

func (b *builder) thisNode() {
	node := b.Node
	if node == nil {
		return
	}
	b.report.Node = &NodeReport{Name: node.Name, Unfinished: node.Unfinished, Certificates: node.Certificates}
	for _, m := range node.Members {
		pod := StaticPod{Component: m.Component, Disk: m.Version}
		if node.Running != nil {
			version, up := node.Running[m.Component]
			pod.Running, pod.Down = version, !up
		} else {
			for _, instance := range b.inv.Of(m.Component) {
				if instance.Node == node.Name {
					pod.Running = instance.Version
				}
			}
		}
		b.report.Node.Pods = append(b.report.Node.Pods, pod)
		b.compare(pod)

		// A component that is down will come back as the disk has it.
		if !pod.Running.IsZero() {
			m.Version = pod.Running
		}
		b.inv.Override(m)
	}
	if run := node.Unfinished; run != nil {
		b.add(lint.Finding{
			Rule: ruleUnfinished, Severity: lint.Error, Component: "kubestep",
			Message: fmt.Sprintf("run %s on this node was interrupted", run.ID),
			Hint:    fmt.Sprintf("undo it with \"kubestep rollback\", or finish it:\n  %s", run.Command),
		})
	}
	b.add(cluster.CertificateFindings(node.Certificates, b.Now, false)...)
	b.add(node.Findings...)
}

func (b *builder) compare(pod StaticPod) {
	f := lint.Finding{Rule: ruleNotAsOnDisk, Severity: lint.Error, Component: pod.Component, Hint: `"kubestep doctor" says why`}
	switch {
	case pod.Down:
		f.Message = fmt.Sprintf("%s has a manifest on this node, but is not running", pod.Component)
	case pod.Disk.IsZero() || pod.Running.IsZero() || pod.Disk.Compare(pod.Running) == 0:
		return
	default:
		f.Message = fmt.Sprintf("%s is %s on disk, but %s is running", pod.Component, pod.Disk, pod.Running)
		if pod.Component.IsKubernetes() {
			f.Hint += fmt.Sprintf("; to repair it:\n  kubestep upgrade --to %s", pod.Disk)
		}
		if b.Node.Running == nil { // a mirror pod may only be late
			f.Severity = lint.Warning
		}
	}
	b.add(f)
}
