package upgrade

import (
	"context"
	"errors"
	"fmt"
	"time"

	"kubestep/cluster"
	"kubestep/upgrade/model"
)

// queueEvery is how often a queued command tries the lock.
const queueEvery = 3 * time.Second

// gatherInTurn is gather that, with Options.Wait, queues behind other runs.
func (s *Session) gatherInTurn(ctx context.Context, req model.Request) (*gathered, error) {
	for {
		g, err := s.gather(ctx, req)
		if err != nil || !g.locked || !s.opts.Wait {
			return g, err
		}
		held, byOtherNode := errors.AsType[*cluster.HeldError](g.Unreachable)
		if !byOtherNode {
			// This is not logged, since it quotes the other run's command line.
			s.progress.Send(model.Event{Kind: model.Activity, Text: "waiting: " + g.findings[len(g.findings)-1].Message})
			_ = sleep(ctx, queueEvery)
		} else if err := s.awaitClusterLock(ctx, held); err != nil {
			return &gathered{blocked: true, findings: model.Findings{cluster.Unreachable(err)}}, ctx.Err()
		}
	}
}

// awaitClusterLock waits until no other node is at work, and fails if the cluster is silent for a whole timeout.
//
// It looks at nothing but the lock. The holder's steps can take the API away and make this node's
// probes fail, and that must not end the wait, still less pass for a fault to repair without the lock.
func (s *Session) awaitClusterLock(ctx context.Context, held *cluster.HeldError) error {
	for heard := time.Now(); ; {
		s.progress.Activityf("waiting: %v", held)
		if err := sleep(ctx, queueEvery); err != nil {
			return err
		}
		_, err := s.cluster.join(ctx)
		if _, left := errors.AsType[*cluster.UnfinishedError](err); err == nil || left {
			return nil
		}
		if still, ok := errors.AsType[*cluster.HeldError](err); ok {
			held, heard = still, time.Now()
		} else if time.Since(heard) > s.opts.Timeout {
			return fmt.Errorf("there has been no answer for %s while queued behind %s: %w", s.opts.Timeout,
				held.Holder.Node, err)
		}
	}
}
