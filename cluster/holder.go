package cluster

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubestep/manifest/lint"
)

const (
	ruleLocked     lint.Rule = "cluster-locked"
	ruleUnfinished lint.Rule = "cluster-run-unfinished"
)

// Holder describes the node that holds the cluster lock.
type Holder struct {
	Node string `json:"node"`
	Who  string `json:"who,omitempty"`
	// Run is empty until the holder is about to change something.
	Run     string    `json:"run,omitempty"`
	Since   time.Time `json:"since,omitzero"`
	Renewed time.Time `json:"renewed,omitzero"`
	// Expired says that the holder has stopped renewing.
	Expired bool `json:"expired"`
}

// LockHolder returns the lock's holder without changing anything, or nil when the lock is free.
func (c *Client) LockHolder(ctx context.Context) (*Holder, error) {
	lease, err := c.lease(ctx, metav1.NamespaceSystem, lockName)
	if err != nil {
		return nil, err
	}
	return holderOf(lease, time.Now()), nil
}

func holderOf(lease *coordinationv1.Lease, now time.Time) *Holder {
	spec := lease.Spec
	if identityOf(lease) == "" {
		return nil
	}
	h := &Holder{
		Node: identityOf(lease), Who: lease.Annotations[whoAnnotation], Run: lease.Annotations[runAnnotation],
		Since: timeOf(spec.AcquireTime), Renewed: timeOf(spec.RenewTime),
	}
	h.Expired = spec.LeaseDurationSeconds == nil || now.Sub(h.Renewed) > durationOf(lease)
	if h.Expired && h.Run == "" {
		return nil // the holder died before it changed anything
	}
	return h
}

// Blocks returns the error that Acquire would return for a node: nil, a *HeldError or an *UnfinishedError. h may be
// nil.
func (h *Holder) Blocks(node string) error {
	switch {
	case h == nil || h.Node == node:
		return nil
	case h.Expired:
		return &UnfinishedError{*h}
	}
	return &HeldError{*h}
}

func (h Holder) name() string {
	if h.Who == "" {
		return h.Node
	}
	return fmt.Sprintf("%s (%s)", h.Node, h.Who)
}

// HeldError says that another node holds the lock and is still renewing it.
type HeldError struct{ Holder Holder }

func (e *HeldError) Error() string {
	return fmt.Sprintf("%s has held the cluster lock since %s", e.Holder.name(), e.Holder.Since.Format(time.RFC3339))
}

// Finding returns the error as a refusal.
func (e *HeldError) Finding() lint.Finding {
	return lint.Finding{
		Rule: ruleLocked, Severity: lint.Error, Component: "kubestep", Message: e.Error(),
		Hint: "try again when that run has ended, or queue behind it with --wait; " +
			"if it was interrupted, `kubestep status` on " + e.Holder.Node + " shows how to finish it",
	}
}

// UnfinishedError says that another node began a run and did not end it.
type UnfinishedError struct{ Holder Holder }

func (e *UnfinishedError) Error() string {
	return fmt.Sprintf("%s has the unfinished run %s, last active at %s",
		e.Holder.name(), e.Holder.Run, e.Holder.Renewed.Format(time.RFC3339))
}

// Finding returns the error as a refusal.
func (e *UnfinishedError) Finding() lint.Finding {
	return lint.Finding{
		Rule: ruleUnfinished, Severity: lint.Error, Component: "kubestep", Message: e.Error(),
		Hint: fmt.Sprintf("on %s, run the same command again, or \"kubestep rollback\". "+
			"Only if that node is gone for good:\n"+
			"  kubectl -n kube-system delete lease %s", e.Holder.Node, lockName),
	}
}
