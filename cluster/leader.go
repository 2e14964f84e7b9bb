package cluster

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kubestep/manifest"
)

// Leader is one reading of a component's lease.
type Leader struct {
	Component manifest.Component `json:"component"`
	// Identity is empty when nobody holds the lease. Each start of the process has a new one.
	Identity string `json:"identity"`
	// Node is the host name in Identity, which is the node's name unless the kubelet overrides that.
	Node            string    `json:"node"`
	Renewed         time.Time `json:"renewed,omitzero"`
	ResourceVersion string    `json:"-"`
	// Duration is how long the lease lasts after each renewal.
	Duration time.Duration `json:"-"`
}

// Expired reports whether the lease is free or has expired. It assumes that this machine's clock agrees with the
// holder's.
func (l Leader) Expired(now time.Time) bool {
	return l.Identity == "" || now.Sub(l.Renewed) > l.Duration
}

// Leader reads the lease of the controller manager or the scheduler.
func (c *Client) Leader(ctx context.Context, e Election) (Leader, error) {
	lease, err := c.lease(ctx, e.Namespace, e.Name)
	if err != nil {
		return Leader{}, err
	}
	leader := Leader{
		Component: e.Component, Identity: identityOf(lease), Node: identityOf(lease),
		Renewed: timeOf(lease.Spec.RenewTime), Duration: durationOf(lease), ResourceVersion: lease.ResourceVersion,
	}
	if i := strings.LastIndex(leader.Identity, "_"); i >= 0 { // host_uuid
		leader.Node = strings.ToLower(leader.Identity[:i])
	}
	return leader, nil
}

// ExpireLeader releases a component's lease, as a leader that exits cleanly does, so that the next leader need not
// wait for it to expire. It does so only if the lease has not changed since it was observed. The caller must know that
// the holder died before that observation.
func (c *Client) ExpireLeader(ctx context.Context, e Election, observed Leader) (freed bool, err error) {
	lease, err := c.lease(ctx, e.Namespace, e.Name)
	if err != nil || observed.Identity == "" || lease.ResourceVersion != observed.ResourceVersion {
		return false, err
	}
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(""), new(int32(1))
	if err := c.saveLease(ctx, lease); apierrors.IsConflict(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("freeing the lease of %s: %w", e.Component, err)
	}
	return true, nil
}

// AwaitLeader waits until it sees a component's lease being acquired or renewed, so it does not depend on clocks that
// agree. It returns at once, with no Identity, if leader election is off.
func (c *Client) AwaitLeader(ctx context.Context, e Election) (Leader, error) {
	component := e.Component
	if e.Disabled {
		return Leader{Component: component}, nil
	}
	var first *Leader
	var latest Leader
	err := await(ctx, func(ctx context.Context) (err error) {
		if latest, err = c.Leader(ctx, e); err != nil {
			return fmt.Errorf("reading the lease of %s: %w", component, err)
		}
		if first == nil {
			first = new(latest)
		}
		switch {
		case latest.Identity == "":
			return fmt.Errorf("%s has no leader", component)
		case latest.Renewed.Equal(first.Renewed):
			return fmt.Errorf("the leader of %s, on %s, has not renewed its lease since %s",
				component, latest.Node, latest.Renewed.Format(time.RFC3339))
		}
		return nil
	})
	return latest, err
}

// Leaderless returns the lease of each component in a node's manifests that has no leader. A lease that looks expired
// is watched for two renewal periods first, in case the clocks merely disagree.
func (c *Client) Leaderless(ctx context.Context, files []manifest.File) (map[manifest.Component]Leader, error) {
	elections := make([]Election, len(elected))
	leaders, errs := make([]Leader, len(elected)), make([]error, len(elected))
	for i, component := range elected {
		elections[i] = DefaultElection(component)
		elections[i].Disabled = true
		if file, err := manifest.Find(files, component); err == nil {
			elections[i] = ElectionOf(file)
		}
		// The lease is read even if leader election is off, because the caller also needs to know whether the API
		// server responds.
		var err error
		if leaders[i], err = c.Leader(ctx, elections[i]); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithTimeout(ctx, 5*time.Second)
	defer stop()
	var group sync.WaitGroup
	for i, leader := range leaders {
		if leader.Expired(time.Now()) {
			group.Go(func() { _, errs[i] = c.AwaitLeader(ctx, elections[i]) })
		}
	}
	group.Wait()
	leaderless := map[manifest.Component]Leader{}
	for i, leader := range leaders {
		if errs[i] != nil {
			leaderless[leader.Component] = leader
		}
	}
	return leaderless, nil
}
