package imagecheck

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"kubestep/manifest"
	"kubestep/node/cri"
)

var (
	listened     = cri.Outcome{Failed: true, Log: []string{"listen tcp 0.0.0.0:6443: socket: operation not permitted"}}
	errNoSandbox = errors.New("sandbox not found")
)

// scripted answers each run by its number, from 1.
type scripted func(run int) (cri.Outcome, error)

// countingRuntime has every image.
type countingRuntime struct {
	answer scripted
	runs   int
}

func (*countingRuntime) ImageID(context.Context, manifest.Image) (string, error) { return "id", nil }

func (r *countingRuntime) RunIsolated(context.Context, cri.Isolated) (cri.Outcome, error) {
	r.runs++
	return r.answer(r.runs)
}

// failing scripts a number of runs that end with an error. The next run reaches the network.
func failing(times int, setUp, ran time.Duration, err error) scripted {
	return func(run int) (cri.Outcome, error) {
		time.Sleep(setUp + ran)
		if run > times {
			return listened, nil
		}
		return cri.Outcome{Ran: ran}, err
	}
}

func TestCheckRetriesWhenTheKubeletRemovesThePod(t *testing.T) {
	const always = 1000
	for name, c := range map[string]struct {
		answer       scripted
		runs         int
		inconclusive string
		err          error
	}{
		"answers at once":        {answer: failing(0, 0, 0, nil), runs: 1},
		"removed on a busy node": {answer: failing(11, time.Second, 100*time.Millisecond, cri.ErrRemovedByKubelet), runs: 12},
		"removed during setup":   {answer: failing(5, time.Second, 0, errNoSandbox), runs: 6},
		"hangs":                  {answer: failing(always, 0, 2*time.Second, cri.ErrRemovedByKubelet), runs: 3, inconclusive: "it printed no result"},
		"exits silently":         {answer: failing(always, 0, time.Millisecond, cri.ErrRemovedByKubelet), runs: 12, inconclusive: "it printed no result"},
		"never starts":           {answer: failing(always, 0, 0, errNoSandbox), runs: 12, err: errNoSandbox},
		"the runtime is stuck":   {answer: failing(always, 30*time.Second, 0, errNoSandbox), runs: 2, err: errNoSandbox},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := &countingRuntime{answer: c.answer}
				verdict, err := (&Checker{Runtime: runtime}).Check(t.Context(), server)
				if runtime.runs != c.runs || verdict.inconclusive != c.inconclusive || !errors.Is(err, c.err) {
					t.Errorf("got %d runs, inconclusive %q and error %v; want %d, %q and %v", runtime.runs, verdict.inconclusive, err, c.runs, c.inconclusive, c.err)
				}
				if accepted, want := len(verdict.disproved) > 0, c.inconclusive == "" && c.err == nil; accepted != want {
					t.Errorf("accepted is %v, want %v", accepted, want)
				}
			})
		})
	}
}

func TestCheckStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	runtime := &countingRuntime{answer: func(int) (cri.Outcome, error) {
		cancel()
		return cri.Outcome{}, ctx.Err()
	}}
	if _, err := (&Checker{Runtime: runtime}).Check(ctx, server); !errors.Is(err, context.Canceled) || runtime.runs != 1 {
		t.Errorf("got %v after %d runs, want it cancelled after one", err, runtime.runs)
	}
}
