package status

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/skew"
	"kubestep/manifest"
)

// The text and the Markdown share these tables. The first row of each is its heading.

const nodeColumn = 1

func (r Report) memberTable() [][]string {
	table := [][]string{{"Component", "Node", "Version", "Allowed", "Verdict"}}
	for _, row := range r.Members {
		table = append(table, []string{
			string(row.Component), row.nodeText(), row.versionText(), row.Allowed, verdictText(row.Verdict),
		})
	}
	return table
}

func (r Row) nodeText() string {
	switch {
	case len(r.Nodes) == 1:
		return r.Nodes[0]
	case len(r.Nodes) > 1:
		return fmt.Sprintf("%d nodes", len(r.Nodes))
	case r.Component == skew.Kubectl || r.Component == kubeadmTool:
		return "(local)"
	case r.Component == manifest.Etcd:
		return "(external)"
	}
	return "(endpoint)"
}

func (r Row) versionText() string {
	if r.Emulated.IsZero() {
		return r.Version.String()
	}
	return fmt.Sprintf("%s as %s", r.Version, r.Emulated.Series())
}

func verdictText(v skew.Verdict) string { return strings.ReplaceAll(string(v), "-", " ") }

func (n *NodeReport) table() [][]string {
	table := [][]string{{"This node", "On disk", "Running"}}
	for _, pod := range n.Pods {
		running := pod.Running.String()
		if pod.Down {
			running = "down"
		} else if pod.Differs != "" && pod.Running.Compare(pod.Disk) == 0 {
			running += ", but not as on disk"
		}
		table = append(table, []string{string(pod.Component), pod.Disk.String(), running})
	}
	return table
}

// facts are pairs of a label and a value, with no heading.
func (r Report) facts() [][]string {
	var facts [][]string
	add := func(label, value string) {
		if value != "" {
			facts = append(facts, []string{label, value})
		}
	}
	for _, leader := range r.Leaders {
		add("Leader of "+string(leader.Component), cmp.Or(leader.Node, "none"))
	}
	if r.Lock != nil {
		add("Cluster lock", r.Lock.Node)
	}
	if !r.KubeadmVersion.IsZero() {
		add("Version in kubeadm-config", r.KubeadmVersion.String())
	}
	add("End of life", r.EndOfLife)
	if r.Node != nil {
		certificates := r.Node.Certificates
		if i := slices.IndexFunc(certificates, func(c cluster.Certificate) bool { return c.Problem == "" }); i >= 0 {
			c := certificates[i]
			add("First certificate expiry", fmt.Sprintf("%s (%s)", c.Expires.Format(time.DateOnly), path.Base(c.File)))
		}
	}
	return facts
}
