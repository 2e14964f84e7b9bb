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
	"k8s.io/utils/ptr"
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
var ErrLockLost = errors.New("another kubestep run has taken the cluster's lock, the Lease kube-system/kubestep")

// Lock is the cluster lock, the Lease kube-system/kubestep, as held by this node.
//
// The lease names a node, and is marked with a run for as long as that run is unfinished. Only an unmarked lease
// passes to another node when it expires. Marking is a conditional write, so two runs cannot begin even if clocks
// disagree.
//
// client-go's leaderelection does not fit. It gives up the lease when it cannot renew, but a run restarts the API
// server on purpose. It also lets any candidate take an expired lease, and has no mark for an unfinished run.
type Lock struct {
	client *Client
	lost   atomic.Bool
	stop   func() // stops the renewals and waits until they have stopped

	mu     sync.Mutex // one write at a time
	holder Holder
	// term is the lease's leaseTransitions, which each acquisition raises by one.
	term int32
}

// Acquire takes the lock for a node and renews it until Release or Leave, even after ctx ends. A lease that already
// names this node is taken over at once, with its mark, so the caller must hold the node's own lock. If another node
// holds the lease, the error is a *HeldError or an *UnfinishedError.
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
		l.holder = Holder{Node: node, Who: who, Since: time.Now()}
		l.term = termOf(lease) + 1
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
		err := l.change(ctx, func(lease *coordinationv1.Lease) { l.write(lease, l.holder.Run, lockDuration) })
		if err != nil {
			wait = period / 10 // the API server is expected to be down for part of a run
		}
	}
}

// Held returns false once someone else is known to have taken the lock. It stays true while the API server is down.
func (l *Lock) Held() bool { return !l.lost.Load() }

// Mark records that a run has begun. Call it before the first write; if it fails, write nothing.
func (l *Lock) Mark(ctx context.Context, run string) error {
	return l.change(ctx, func(lease *coordinationv1.Lease) { l.write(lease, run, lockDuration) })
}

// Release frees the lock and clears the mark: this node has no unfinished run.
func (l *Lock) Release(ctx context.Context) error {
	l.stop()
	return l.end(ctx, clearHolder)
}

// ReleaseUnfinished gives up the lock but keeps its mark, if it has one, so that other nodes see at once that
// this node has an
// unfinished run. After Release it does nothing.
func (l *Lock) ReleaseUnfinished(ctx context.Context) error {
	l.stop()
	return l.end(ctx, func(lease *coordinationv1.Lease) {
		if l.holder.Run == "" {
			clearHolder(lease)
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

// change edits the lease if this Lock still owns it.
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

// owns reports whether the lease belongs to this Lock. That includes a missing lease and one from an earlier term that
// no other node holds, because an etcd restore leaves those behind.
func (l *Lock) owns(lease *coordinationv1.Lease) bool {
	if holder := identityOf(lease); holder != "" {
		return holder == l.holder.Node && termOf(lease) <= l.term
	}
	return termOf(lease) < l.term
}

// write sets this node as the holder for a duration. Zero omits the duration, so that every reader treats the lease as
// expired.
func (l *Lock) write(lease *coordinationv1.Lease, run string, duration time.Duration) {
	clearHolder(lease)
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity:   new(l.holder.Node),
		AcquireTime:      new(metav1.NewMicroTime(l.holder.Since)),
		RenewTime:        new(metav1.NowMicro()),
		LeaseTransitions: new(l.term),
	}
	if duration > 0 {
		lease.Spec.LeaseDurationSeconds = new(int32(duration.Seconds()))
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, whoAnnotation, l.holder.Who)
	if run != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, runAnnotation, run)
	}
}

func clearHolder(lease *coordinationv1.Lease) {
	lease.Spec = coordinationv1.LeaseSpec{LeaseTransitions: lease.Spec.LeaseTransitions}
	delete(lease.Annotations, whoAnnotation)
	delete(lease.Annotations, runAnnotation)
}

func termOf(lease *coordinationv1.Lease) int32 { return ptr.Deref(lease.Spec.LeaseTransitions, 0) }

// changeLock reads the lease, edits it and writes it back. It starts again if someone else wrote it in between.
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
