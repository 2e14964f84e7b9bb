package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kubestep/cluster"
)

// queueEvery is how often a queued command tries the lock.
const queueEvery = 3 * time.Second

// gatherInTurn is gather that, with Options.Wait, queues behind other runs.
func (s *Session) gatherInTurn(ctx context.Context, req Request) (*facts, error) {
	for {
		f, err := s.gather(ctx, req)
		if err != nil || !f.locked || !s.opts.Wait {
			return f, err
		}
		if held, ok := errors.AsType[*cluster.HeldError](f.unreachable); !ok {
			s.events.activityf("waiting: %s", f.findings[len(f.findings)-1].Message)
			_ = sleep(ctx, queueEvery)
		} else if err := s.awaitClusterLock(ctx, f.files, held); err != nil {
			return &facts{blocked: true, findings: findings{cluster.Unreachable(err)}}, ctx.Err()
		}
	}
}

// awaitClusterLock waits until no other node is at work, and fails if the cluster is silent for a whole timeout.
//
// It looks at nothing but the lock. The holder's steps can take the API away and make this node's
// probes fail, and that must not end the wait, still less pass for a fault to repair without the lock.
func (s *Session) awaitClusterLock(ctx context.Context, files directory, held *cluster.HeldError) error {
	for heard := time.Now(); ; {
		s.events.activityf("waiting: %v", held)
		if err := sleep(ctx, queueEvery); err != nil {
			return err
		}
		_, err := s.joinCluster(ctx, files)
		if _, left := errors.AsType[*cluster.UnfinishedError](err); err == nil || left {
			return nil
		}
		if still, ok := errors.AsType[*cluster.HeldError](err); ok {
			held, heard = still, time.Now()
		} else if time.Since(heard) > s.opts.Timeout {
			return fmt.Errorf("there has been no answer for %s while queued behind %s: %w", s.opts.Timeout, held.Holder.Node, err)
		}
	}
}
