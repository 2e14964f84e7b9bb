package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"kubestep/manifest"
	"kubestep/node/internal/calllog"
	"kubestep/node/probe"
	"kubestep/node/standin"
	"kubestep/node/steer"
)

// serverOf returns the port of an API server's manifest, and the process that listens there.
func serverOf(file manifest.File) (port, pid int, err error) {
	port, err = standin.SecurePort(file)
	if err != nil {
		return 0, 0, err
	}
	addresses := probe.Target{Spec: file.Container(), PodIP: nodeIP()}.Addresses()
	listeners := Listeners(append(addresses, fmt.Sprintf(":%d", port))[0])
	if len(listeners) == 0 {
		return port, 0, errors.New("nothing listens on its port")
	}
	return port, listeners[0].PID, nil
}

// StandInFacts reads what standin.Check needs to know about the API server that runs from this manifest.
func (n *Node) StandInFacts(apiServer manifest.File) standin.Facts {
	_, pid, _ := serverOf(apiServer)
	return standin.Gather(pid)
}

// Steer sends the API server's new connections to the stand-in, for as long as that passes its probes.
func (n *Node) Steer(ctx context.Context, apiServer, standIn manifest.File) (stop func(), err error) {
	port, err := standin.SecurePort(apiServer)
	if err != nil {
		return nil, err
	}
	standInPort, pid, err := serverOf(standIn)
	if err != nil {
		return nil, err
	}
	start := time.Now()
	steering, err := steer.Start(port, standInPort, pid)
	calllog.Done(ctx, "start steering", start, err)
	if err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	target := probe.Target{Spec: standIn.Container(), PodIP: nodeIP(), Dial: steer.Direct}
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(steer.Lifetime / 6):
			}
			start := time.Now()
			err := target.Run(ctx)
			if ctx.Err() == nil {
				calllog.Polled(ctx, "probe", standIn.PodID(), start, probe.Summary(err))
			}
			if err != nil {
				continue // once steering expires, connections go to the real server
			}
			if err := steering.Renew(); err != nil {
				calllog.Done(ctx, "renew steering", start, err)
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
		start := time.Now()
		err := steering.Close() // even a failure ends the steering, as its descriptors are closed
		calllog.Done(ctx, "stop steering", start, err)
	}, nil
}
