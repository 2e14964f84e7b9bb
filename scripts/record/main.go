// Command record makes a recording for watch/testdata. It runs as root on a lab node:
//
//	record LIVE-MANIFEST NEW-MANIFEST >NAME.jsonl
//
// It removes the live manifest, writes the new one in its place once the pod has gone,
// and prints what was observed of that pod, with the goal at the moment of the write.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/node"
	"kubestep/node/kubelet"
	"kubestep/watch"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: record LIVE-MANIFEST NEW-MANIFEST")
	}
	live := manifest.Read(os.Args[1])
	if err := record(context.Background(), live, manifest.Parse(live.Path, manifest.Read(os.Args[2]).Data)); err != nil {
		log.Fatal(err)
	}
}

type line struct {
	Goal *watch.Goal        `json:"goal,omitempty"`
	Seen *watch.Observation `json:"seen,omitempty"`
}

func record(ctx context.Context, live, next manifest.File) error {
	n, err := node.Open(kubelet.Overrides{})
	err = cmp.Or(err, live.Err)
	if err != nil {
		return err
	}
	defer n.Close()
	if err := errors.Join(n.Follow(filepath.Dir(live.Path))); err != nil {
		return err
	}
	intended := next
	if next.Pod == nil {
		intended = live
	}
	out := json.NewEncoder(os.Stdout)
	observe := func() watch.Observation {
		time.Sleep(300 * time.Millisecond)
		o := n.Observe(ctx, intended)
		o.Pods = o.Instances(live.PodID())
		o.Events = slices.DeleteFunc(o.Events, func(e watch.Event) bool { return e.Pod != "" && e.Pod != live.PodID() })
		_ = out.Encode(line{Seen: &o})
		return o
	}

	o := observe()
	if err := os.Remove(live.Path); err != nil {
		return err
	}
	for termination := watch.NewTermination(live.PodID(), ""); termination.Observe(o).State != watch.Gone; {
		o = observe()
	}

	id, _ := n.ImageID(ctx, intended.Image())
	goal := watch.NewGoal(intended, map[manifest.Image]string{intended.Image(): id})
	goal.Since, goal.StableFor = time.Now(), 2*time.Second
	for _, c := range o.Containers(goal.Pod) {
		goal.Stale = append(goal.Stale, c.ID)
	}
	if err := cmp.Or(out.Encode(line{Goal: &goal}), disk.Replace(disk.OS{}, next.Path, next.Data, nil)); err != nil {
		return err
	}
	for time.Since(goal.Since) < 5*time.Second {
		observe()
	}
	return nil
}
