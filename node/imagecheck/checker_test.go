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
	listened    = cri.Outcome{Failed: true, Log: []string{"listen tcp 0.0.0.0:6443: socket: operation not permitted"}}
	errHalfMade = errors.New("sandbox not found")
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

// failing returns a program some running time and then an error, so many times, and after that lets it listen.
func failing(times int, setUp, ran time.Duration, err error) scripted {
	return func(run int) (cri.Outcome, error) {
		time.Sleep(setUp + ran)
		if run > times {
			return listened, nil
		}
		return cri.Outcome{Ran: ran}, err
	}
}

func TestAskOutlastsTheKubeletsSweeps(t *testing.T) {
	const always = 1000
	for name, c := range map[string]struct {
		answer scripted
		runs   int
		doubt  string
		err    error
	}{
		"answers at once":      {answer: failing(0, 0, 0, nil), runs: 1},
		"swept on a busy node": {answer: failing(11, time.Second, 100*time.Millisecond, cri.ErrSwept), runs: 12},
		"swept half made":      {answer: failing(5, time.Second, 0, errHalfMade), runs: 6},
		"hangs":                {answer: failing(always, 0, 2*time.Second, cri.ErrSwept), runs: 3, doubt: "it gave no answer"},
		"dies in silence":      {answer: failing(always, 0, time.Millisecond, cri.ErrSwept), runs: 12, doubt: "it gave no answer"},
		"never starts":         {answer: failing(always, 0, 0, errHalfMade), runs: 12, err: errHalfMade},
		"the runtime is stuck": {answer: failing(always, 30*time.Second, 0, errHalfMade), runs: 2, err: errHalfMade},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runtime := &countingRuntime{answer: c.answer}
				verdict, err := (&Checker{Runtime: runtime}).Ask(t.Context(), server)
				if runtime.runs != c.runs || verdict.doubt != c.doubt || !errors.Is(err, c.err) {
					t.Errorf("got %d runs, doubt %q and error %v; want %d, %q and %v", runtime.runs, verdict.doubt, err, c.runs, c.doubt, c.err)
				}
				if accepted, want := len(verdict.disproved) > 0, c.doubt == "" && c.err == nil; accepted != want {
					t.Errorf("accepted is %v, want %v", accepted, want)
				}
			})
		})
	}
}

func TestAskStopsWhenCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	runtime := &countingRuntime{answer: func(int) (cri.Outcome, error) {
		cancel()
		return cri.Outcome{}, ctx.Err()
	}}
	if _, err := (&Checker{Runtime: runtime}).Ask(ctx, server); !errors.Is(err, context.Canceled) || runtime.runs != 1 {
		t.Errorf("got %v after %d runs, want it cancelled after one", err, runtime.runs)
	}
}
