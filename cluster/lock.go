package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	lockName = "kubestep"
	// lockDuration outlasts a restart of the only API server, and of etcd before it.
	lockDuration = 90 * time.Second
	renewEvery   = 10 * time.Second

	whoAnnotation = "kubestep/who"
	runAnnotation = "kubestep/run"
)

// ErrLockLost says that someone else has taken the lock since it was acquired.
var ErrLockLost = errors.New("the cluster lock was lost to another run")

// Lock is this node's hold on the Lease kube-system/kubestep.
//
// The lease names a node, and is marked with a run for as long as that run is
// unfinished. Only an unmarked lease passes to another node when it expires, and
// marking is conditional, so clocks that disagree cannot let two runs begin.
type Lock struct {
	client *Client
	lost   atomic.Bool
	stop   func() // ends the renewals and waits for that

	mu     sync.Mutex // one write at a time
	holder Holder
	// term is the lease's leaseTransitions, which each acquisition raises by one.
	term int32
}

// Acquire takes the lock for a node and keeps renewing it until Release or
// Leave, whatever becomes of ctx. The caller must hold the node's own lock,
// because a lease that names this node is taken at once, with its mark.
// Another node's lease gives a *HeldError or an *UnfinishedError.
func (c *Client) Acquire(ctx context.Context, node, who string) (*Lock, error) {
	return c.acquire(ctx, node, who, renewEvery)
}

func (c *Client) acquire(ctx context.Context, node, who string, period time.Duration) (*Lock, error) {
	if node == "" {
		return nil, errors.New("the cluster lock needs the node's name")
	}
	l := &Lock{client: c}
	err := c.changeLock(ctx, func(lease *coordinationv1.Lease) error {
		current := holderOf(lease, time.Now())
		if err := current.Blocks(node); err != nil {
			return err
		}
		l.holder, l.term = Holder{Node: node, Who: who, Since: time.Now()}, termOf(lease)+1
		if current != nil {
			l.holder.Run = current.Run
		}
		l.write(lease, l.holder.Run, lockDuration)
		return nil
	})
	if err != nil {
		return nil, err
	}

	renewing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var done sync.WaitGroup
	done.Go(func() { l.keepRenewing(renewing, period) })
	l.stop = func() { cancel(); done.Wait() }
	return l, nil
}

func (l *Lock) keepRenewing(ctx context.Context, period time.Duration) {
	for wait := period; l.Held(); {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = period
		if err := l.change(ctx, func(lease *coordinationv1.Lease) { l.write(lease, l.holder.Run, lockDuration) }); err != nil {
			wait = period / 10 // the API is away, as it is expected to be during a run
		}
	}
}

// Held is false once someone else is known to have taken the lock. It stays true while the API is away.
func (l *Lock) Held() bool { return !l.lost.Load() }

// Run returns the lease's mark, which may be that of an earlier, unfinished run on this node.
func (l *Lock) Run() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holder.Run
}

// Mark records that a run has begun. Call it before the first write; if it fails, write nothing.
func (l *Lock) Mark(ctx context.Context, run string) error {
	return l.change(ctx, func(lease *coordinationv1.Lease) { l.write(lease, run, lockDuration) })
}

// Release frees the lock and clears the mark: this node has no unfinished run.
func (l *Lock) Release(ctx context.Context) error {
	l.stop()
	return l.end(ctx, free)
}

// Leave returns up the lock but keeps its mark, if it has one, so that other nodes
// learn at once that this one has an unfinished run. After Release it does nothing.
func (l *Lock) Leave(ctx context.Context) error {
	l.stop()
	return l.end(ctx, func(lease *coordinationv1.Lease) {
		if l.holder.Run == "" {
			free(lease)
		} else {
			l.write(lease, l.holder.Run, 0)
		}
	})
}

func (l *Lock) end(ctx context.Context, edit func(*coordinationv1.Lease)) error {
	err := l.change(ctx, edit)
	if err != nil && !errors.Is(err, ErrLockLost) {
		return err
	}
	l.lost.Store(true)
	return nil
}

// change edits the lease if it is still this Lock's.
func (l *Lock) change(ctx context.Context, edit func(*coordinationv1.Lease)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.Held() {
		return ErrLockLost
	}
	var run string
	err := l.client.changeLock(ctx, func(lease *coordinationv1.Lease) error {
		if !l.owns(lease) {
			l.lost.Store(true)
			return ErrLockLost
		}
		edit(lease)
		run = lease.Annotations[runAnnotation]
		return nil
	})
	if err == nil {
		l.holder.Run = run
	}
	return err
}

// owns also accepts a lease from an earlier term, or none, that no other node
// holds: restoring etcd from a snapshot leaves one.
func (l *Lock) owns(lease *coordinationv1.Lease) bool {
	if holder := identityOf(lease); holder != "" {
		return holder == l.holder.Node && termOf(lease) <= l.term
	}
	return termOf(lease) < l.term
}

// write makes the lease this Lock's for a while. For no while, it has expired on anyone's clock.
func (l *Lock) write(lease *coordinationv1.Lease, run string, while time.Duration) {
	free(lease)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:   new(l.holder.Node),
		AcquireTime:      new(metav1.NewMicroTime(l.holder.Since)),
		RenewTime:        new(metav1.NowMicro()),
		LeaseTransitions: new(l.term),
	}
	if while > 0 {
		lease.Spec.LeaseDurationSeconds = new(int32(while.Seconds()))
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, whoAnnotation, l.holder.Who)
	if run != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, runAnnotation, run)
	}
}

func free(lease *coordinationv1.Lease) {
	lease.Spec = coordinationv1.LeaseSpec{LeaseTransitions: lease.Spec.LeaseTransitions}
	delete(lease.Annotations, whoAnnotation)
	delete(lease.Annotations, runAnnotation)
}

func termOf(lease *coordinationv1.Lease) int32 {
	if lease.Spec.LeaseTransitions == nil {
		return 0
	}
	return *lease.Spec.LeaseTransitions
}

// Forget clears the expired lock of a node that is gone for good, with its
// unfinished run. A lock that is free or another node's is left as it is, and
// one that is still being renewed gives a *HeldError.
func (c *Client) Forget(ctx context.Context, node string) error {
	errNotTheirs := errors.New("not that node's")
	err := c.changeLock(ctx, func(lease *coordinationv1.Lease) error {
		switch holder := holderOf(lease, time.Now()); {
		case holder == nil || holder.Node != node:
			return errNotTheirs
		case !holder.Expired:
			return &HeldError{*holder}
		}
		free(lease)
		return nil
	})
	if errors.Is(err, errNotTheirs) {
		return nil
	}
	return err
}

// changeLock reads the lease, or makes a free one, edits it and writes it back unless it changed meanwhile.
func (c *Client) changeLock(ctx context.Context, edit func(*coordinationv1.Lease) error) error {
	return retryOnConflict(func() error {
		lease, err := c.lease(ctx, metav1.NamespaceSystem, lockName)
		if err != nil {
			return fmt.Errorf("reading the cluster lock: %w", err)
		}
		if err := edit(lease); err != nil {
			return err
		}
		if err := c.saveLease(ctx, lease); err != nil {
			return fmt.Errorf("writing the cluster lock: %w", err)
		}
		return nil
	})
}
