package cli

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"kubestep/cmd/kubestep/report"
	"kubestep/upgrade/model"
)

// interrupts turns Ctrl-C and SIGTERM into a run's two ways of stopping.
type interrupts struct {
	// stop is closed by the first signal. ctx ends with the second, or with the first if no run has begun.
	stop    chan struct{}
	ctx     context.Context
	running atomic.Bool
}

// catchSignals lasts as long as the process, so that no late signal cuts its result short.
func catchSignals(progress *report.Progress) *interrupts {
	// Caught and dropped, since a signal that is ignored stays so in hooks and editors.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGTSTP)

	ctx, cancel := context.WithCancel(context.Background())
	i := &interrupts{stop: make(chan struct{}), ctx: ctx}
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	go func() {
		defer signal.Stop(signals)
		defer cancel()
		<-signals
		close(i.stop)
		if i.running.Load() {
			progress.Show(model.Event{Kind: model.Notice,
				Text: "stopping once this step is finished or undone; interrupt again to exit immediately"})
			<-signals
		}
	}()
	return i
}

func (i *interrupts) stopped() bool {
	select {
	case <-i.stop:
		return true
	default:
		return false
	}
}
