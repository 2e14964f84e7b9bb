package isolation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"kubestep/manifest"
)

// A controlPlane is one run of a Spec.
type controlPlane struct {
	Spec
	processes []*process
	result    Result
}

// run starts the programs, each once those that it depends on work. A program that does not work is a *Failure.
func (c *controlPlane) run(ctx context.Context) error {
	for i := range c.Programs {
		if err := c.Programs[i].buildRoot(); err != nil {
			return err
		}
	}
	if err := c.startSubstitutes(); err != nil {
		return err
	}
	if _, err := c.startAll(ctx, manifest.Etcd); err != nil || c.APIServer == "" {
		return err
	}
	if c.WithData {
		return c.readData(ctx)
	}
	servers, err := c.startAll(ctx, manifest.APIServer)
	if err != nil {
		return err
	}
	if err := c.await(ctx, servers[0], "it does not store a write", c.writeAndRead); err != nil {
		return err
	}
	clients, err := c.startAll(ctx, manifest.ControllerManager, manifest.Scheduler)
	for i := 0; err == nil && i < len(clients); i++ {
		err = c.awaitWork(ctx, clients[i])
	}
	for i := 0; err == nil && i < len(c.processes); i++ {
		// An API server can become ready, and fail its probes again once it has clients.
		if err = c.awaitProbes(ctx, c.processes[i]); err == nil {
			err = c.processes[i].checkMemory()
		}
	}
	return err
}

// start starts the programs of some components.
func (c *controlPlane) start(components ...manifest.Component) ([]*process, error) {
	first := len(c.processes)
	for _, component := range components {
		for i := range c.Programs {
			if c.Programs[i].Component != component {
				continue
			}
			started, err := c.Programs[i].start()
			if err != nil {
				return nil, err
			}
			c.processes = append(c.processes, started)
		}
	}
	return c.processes[first:], nil
}

// startAll is start, and waits until the programs pass their probes.
func (c *controlPlane) startAll(ctx context.Context, components ...manifest.Component) ([]*process, error) {
	started, err := c.start(components...)
	for i := 0; err == nil && i < len(started); i++ {
		err = c.awaitProbes(ctx, started[i])
	}
	return started, err
}

func (c *controlPlane) awaitProbes(ctx context.Context, p *process) error {
	err := c.await(ctx, p, "it does not pass its probes", func(ctx context.Context) error {
		if err := p.probe(ctx, c.NodeIP); err != nil || p.Component != manifest.APIServer {
			return err
		}
		// Its probes may be of a kind that passes as soon as the port is open.
		return c.request(ctx, http.MethodGet, "/healthz", "", nil)
	})
	if _, known := c.result.StartTimes[p.Name]; err == nil && !known {
		c.result.StartTimes[p.Name] = time.Since(p.started)
	}
	return err
}

// awaitWork waits until a controller manager or scheduler leads, and has begun its work.
func (c *controlPlane) awaitWork(ctx context.Context, p *process) error {
	if p.Election != nil {
		leads := func(ctx context.Context) error { return c.checkLeader(ctx, *p.Election) }
		if err := c.await(ctx, p, "it does not become the leader", leads); err != nil {
			return err
		}
	}
	if !p.RunsControllers {
		return nil
	}
	return c.await(ctx, p, "its controllers do not start", c.checkControllers)
}

const (
	// A control plane that works for less than idleWork in idleTime is no longer starting. Unlike a time limit, this
	// holds for a slow or busy node, and for any amount of data.
	idleTime = 8 * time.Second
	idleWork = idleTime / 5
)

// await repeats a check until it passes. It fails when any program exits, or when all have become idle.
func (c *controlPlane) await(ctx context.Context, p *process, fault string, check func(context.Context) error) error {
	start := time.Now()
	for idleSince, workBefore := start, c.work(); ; {
		attempt, cancel := context.WithTimeout(ctx, idleTime)
		err := check(attempt)
		cancel()
		for _, other := range c.processes {
			if err := other.checkRunning(); err != nil {
				return err
			}
		}
		if work := c.work(); work-workBefore > idleWork {
			idleSince, workBefore = time.Now(), work
		}
		switch _, final := errors.AsType[*Failure](err); {
		case err == nil || final:
			return err
		case ctx.Err() != nil:
			return fmt.Errorf("%s was still starting after %s; last seen: %w", p.Component, c.Timeout, err)
		case time.Since(idleSince) > idleTime+p.IdleAtStart:
			return p.failure(fmt.Sprintf("%s: %v", fault, err))
		}
		// The checks themselves must not keep a program busy.
		time.Sleep(min(50*time.Millisecond+time.Since(start)/50, time.Second))
	}
}

func (c *controlPlane) work() (total time.Duration) {
	for _, p := range c.processes {
		total += p.work()
	}
	return total
}
