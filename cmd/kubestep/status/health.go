package status

import (
	"fmt"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/manifest/lint"
)

const (
	ruleNotReady lint.Rule = "pod-not-ready"
	ruleNotAsked lint.Rule = "apiserver-not-asked"
	ruleNoLeader lint.Rule = "leader-missing"
)

func (b *builder) health() {
	var notReady []string
	for _, instance := range b.inv.Instances {
		switch {
		case instance.Problem != "" && instance.Ready && b.Node == nil:
			b.add(lint.Finding{
				Rule: ruleNotAsked, Severity: lint.Info, Component: instance.Component,
				Message: fmt.Sprintf("the API server on %s cannot be reached from here, "+
					"so its mirror pod's status is used: %s",
					instance.Node, instance.Problem),
			})
		case instance.Problem != "":
			b.add(instance.Unhealthy())
		case instance.Pod != nil && !instance.Ready:
			notReady = append(notReady, fmt.Sprintf("%s on %s", instance.Component, instance.Node))
		}
	}
	if len(notReady) > 0 {
		b.add(lint.Finding{
			Rule: ruleNotReady, Severity: lint.Warning, Component: "control plane",
			Message: "not Ready: " + strings.Join(notReady, ", "),
			Hint:    `normal for 20 s after a restart; otherwise run "kubestep doctor" there`,
		})
	}

	b.report.Leaders = b.inv.Leaders
	for _, leader := range b.inv.Leaders {
		// A hosted control plane may keep its leases elsewhere.
		if len(b.inv.Of(leader.Component)) > 0 && leader.Expired(b.Now.Add(-maxClockSkew)) {
			b.add(lint.Finding{
				Rule: ruleNoLeader, Severity: lint.Warning, Component: leader.Component,
				Message: fmt.Sprintf("%s has no leader that renews its lease", leader.Component),
				Hint:    `run "kubestep doctor" on a control-plane node`,
			})
		}
	}
}

// maxClockSkew is by how much this machine's clock may be ahead of a leader's.
const maxClockSkew = 45 * time.Second

func (b *builder) lock() {
	holder := b.inv.Lock
	b.report.Lock = holder
	switch {
	case holder == nil:
	case !holder.Expired:
		f := (&cluster.HeldError{Holder: *holder}).Finding()
		f.Severity, f.Hint = lint.Info, ""
		b.add(f)
	case !b.isThisNode(holder.Node) || b.Node.Unfinished == nil:
		b.add((&cluster.UnfinishedError{Holder: *holder}).Finding())
	}
}
