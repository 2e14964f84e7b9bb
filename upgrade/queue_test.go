package upgrade

import (
	"slices"
	"strings"
	"testing"
	"time"

	"kubestep/cluster"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

func TestAQueuedCommand(t *testing.T) {
	// A turn is how the rest of the cluster stands for a while. The last one lasts.
	type turn struct {
		otherNode error
		noQuorum  bool
		lasts     time.Duration
	}
	heldBy := func(node string) error { return &cluster.HeldError{Holder: cluster.Holder{Node: node}} }
	cp2, cp3, free := turn{heldBy("cp2"), false, 10 * time.Second}, turn{heldBy("cp3"), false, 10 * time.Second}, turn{}
	outage := func(lasts time.Duration) turn { return turn{cp2.otherNode, true, lasts} }

	for _, c := range []struct {
		name    string
		turns   []turn
		waits   []string
		refusal lint.Rule
	}{
		{name: "names each holder once", turns: []turn{cp2, cp3, free}, waits: []string{"cp2", "cp3"}},
		{name: "waits for longer than the timeout", turns: []turn{{cp2.otherNode, false, time.Hour}, free}, waits: []string{"cp2"}},
		{name: "takes no notice of a failed probe", turns: []turn{cp2, outage(2500 * time.Millisecond), cp2, free}, waits: []string{"cp2"}},
		{name: "does not take the holder's outage for a fault to repair", turns: []turn{cp2, outage(time.Minute), cp2, free}, waits: []string{"cp2"}},
		{name: "gives each outage a whole timeout", turns: []turn{cp2, outage(3 * time.Minute), cp2, outage(3 * time.Minute), free}, waits: []string{"cp2"}},
		{name: "gives up on a cluster that stays silent", turns: []turn{cp2, outage(0)}, waits: []string{"cp2"}, refusal: "cluster-unreachable"},
		{name: "stops behind a run that died", turns: []turn{cp2, {otherNode: &cluster.UnfinishedError{}}}, waits: []string{"cp2"}, refusal: "cluster-run-unfinished"},
	} {
		t.Run(c.name, func(t *testing.T) {
			simulate(t, func(n *simNode) {
				n.otherNode = c.turns[0].otherNode
				over := make(chan struct{})
				go func() {
					defer close(over)
					for _, turn := range c.turns {
						ask(n, func() bool { n.otherNode, n.noQuorum = turn.otherNode, turn.noQuorum; return true })
						time.Sleep(turn.lasts)
					}
				}()
				var waits []string
				n.onEvent = func(e model.Event) {
					if rest, ok := strings.CutPrefix(e.Text, "waiting: "); ok {
						waits = append(waits, strings.Fields(rest)[0])
					}
					if e.Kind == model.StepBegan && ask(n, func() bool { return n.otherNode != nil }) {
						n.failf("a step began while another node had the lock")
					}
				}
				run := n.command(to("1.33.5"), model.Options{Wait: true})
				<-over

				if !slices.Equal(waits, c.waits) {
					n.failf("it said that it waits for %q, want %q", waits, c.waits)
				}
				if c.refusal == "" {
					n.want(run, model.OutcomeDone, model.Done, model.Done, model.Done, model.Done)
				} else if refusalOf(run.plan, c.refusal).Rule == "" || n.tags() != startTags {
					n.failf("want it refused for %s, with nothing changed", c.refusal)
				}
			})
		})
	}
}
