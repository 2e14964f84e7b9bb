package cluster

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kubestep/manifest"
)

// elected are the components that choose a leader.
var elected = []manifest.Component{manifest.ControllerManager, manifest.Scheduler}

// election is where a component keeps its leader's lease.
type election struct {
	namespace, name string
	disabled        bool
}

func (c *Client) election(component manifest.Component) election {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.elections[component]
	return election{cmp.Or(e.namespace, metav1.NamespaceSystem), cmp.Or(e.name, string(component)), e.disabled}
}

func (c *Client) learnElections(inv *Inventory) {
	elections := map[manifest.Component]election{}
	for _, component := range elected {
		for _, instance := range inv.Of(component) {
			if elections[component] = electionOf(manifest.File{Pod: instance.Pod}); !elections[component].disabled {
				break
			}
		}
	}
	c.setElections(elections)
}

func electionOf(file manifest.File) election {
	var e election
	e.namespace, _ = file.Flag("leader-elect-resource-namespace")
	e.name, _ = file.Flag("leader-elect-resource-name")
	elect, _ := file.Flag("leader-elect")
	e.disabled = strings.EqualFold(elect, "false")
	return e
}

func (c *Client) setElections(elections map[manifest.Component]election) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.elections = elections
}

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

// Lapsed reports whether the lease is free or, if this machine's clock agrees with its holder's, has run out.
func (l Leader) Lapsed(now time.Time) bool {
	return l.Identity == "" || now.Sub(l.Renewed) > l.Duration
}

// Leader reads the lease of the controller manager or the scheduler.
func (c *Client) Leader(ctx context.Context, component manifest.Component) (Leader, error) {
	e := c.election(component)
	lease, err := c.lease(ctx, e.namespace, e.name)
	if err != nil {
		return Leader{}, err
	}
	leader := Leader{Component: component, Renewed: timeOf(lease.Spec.RenewTime), ResourceVersion: lease.ResourceVersion}
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		leader.Duration = time.Duration(*seconds) * time.Second
	}
	leader.Identity, leader.Node = identityOf(lease), identityOf(lease)
	if i := strings.LastIndex(leader.Identity, "_"); i >= 0 { // host_uuid
		leader.Node = strings.ToLower(leader.Identity[:i])
	}
	return leader, nil
}

// ExpireLeader frees a component's lease, as a leader that exits cleanly does, so
// that a successor need not wait for it to run out. It does so only if the lease is
// just as observed. The caller must know that the holder died before that reading.
func (c *Client) ExpireLeader(ctx context.Context, component manifest.Component, observed Leader) (freed bool, err error) {
	e := c.election(component)
	lease, err := c.lease(ctx, e.namespace, e.name)
	if err != nil || observed.Identity == "" || lease.ResourceVersion != observed.ResourceVersion {
		return false, err
	}
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(""), new(int32(1))
	if err := c.saveLease(ctx, lease); apierrors.IsConflict(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("freeing the lease of %s: %w", component, err)
	}
	return true, nil
}

// AwaitLeader waits until it sees a component's lease being taken or renewed,
// which needs no clock to agree with another. It returns at once, with no
// Identity, if the last Inventory showed that the component elects no leader.
func (c *Client) AwaitLeader(ctx context.Context, component manifest.Component) (Leader, error) {
	if c.election(component).disabled {
		return Leader{Component: component}, nil
	}
	var first *Leader
	var latest Leader
	err := await(ctx, func(ctx context.Context) (err error) {
		if latest, err = c.Leader(ctx, component); err != nil {
			return fmt.Errorf("reading the lease of %s: %w", component, err)
		}
		if first == nil {
			first = new(latest)
		}
		switch {
		case latest.Identity == "":
			return fmt.Errorf("%s has no leader", component)
		case latest.Renewed.Equal(first.Renewed):
			return fmt.Errorf("the leader of %s, on %s, has not renewed its lease since %s", component, latest.Node, latest.Renewed.Format(time.RFC3339))
		}
		return nil
	})
	return latest, err
}

// Leaderless returns the lease of each component among a node's manifests that has no leader.
// It watches a lapsed lease for two of a leader's renewals, in case only the clocks disagree.
func (c *Client) Leaderless(ctx context.Context, files []manifest.File) (map[manifest.Component]Leader, error) {
	elections := map[manifest.Component]election{}
	for _, component := range elected {
		file, err := manifest.Find(files, component)
		e := electionOf(file)
		e.disabled = e.disabled || err != nil
		elections[component] = e
	}
	c.setElections(elections)

	leaders, errs := make([]Leader, len(elected)), make([]error, len(elected))
	for i, component := range elected {
		// A component that elects nobody is read all the same: the caller also learns whether the API answers.
		var err error
		if leaders[i], err = c.Leader(ctx, component); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithTimeout(ctx, 5*time.Second)
	defer stop()
	var watching sync.WaitGroup
	for i, leader := range leaders {
		if leader.Lapsed(time.Now()) {
			watching.Go(func() { _, errs[i] = c.AwaitLeader(ctx, leader.Component) })
		}
	}
	watching.Wait()
	leaderless := map[manifest.Component]Leader{}
	for i, leader := range leaders {
		if errs[i] != nil {
			leaderless[leader.Component] = leader
		}
	}
	return leaderless, nil
}
