package systemd

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"kubestep/node/internal/calllog"
)

// Confine moves a process to a transient scope that has a small share of the processors and a limit of memory.
// The scope is beside the pods' slice, since shares count only among the children of one cgroup.
func Confine(ctx context.Context, name string, pid int, memory uint64) (err error) {
	const weight = 10 // of 100 for system.slice, and about 40 a core for the pods
	defer func(start time.Time) { calllog.Done(ctx, "systemd scope", start, err, "name", name) }(time.Now())
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()

	done := make(chan string, 1)
	_, err = conn.StartTransientUnitContext(ctx, name+"-"+rand.Text()[:8]+".scope", "fail", []dbus.Property{
		dbus.PropDescription(name), dbus.PropSlice("-.slice"), dbus.PropPids(uint32(pid)),
		property("CPUWeight", uint64(weight)), property("MemoryMax", memory),
		property("CollectMode", "inactive-or-failed"),
	}, done)
	if err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("systemd's job ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
