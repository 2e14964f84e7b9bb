package rehearsal

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"kubestep/manifest"
	"kubestep/node/cri"
	"kubestep/node/internal/calllog"
	"kubestep/node/rehearsal/isolation"
)

// OnNode returns the Rehearser of this node.
func OnNode(runtime *cri.Client, name, ip string) Rehearser {
	hosts, _ := os.ReadFile(hostsPath) // the real pods have no other
	return Rehearser{
		Node: Node{Name: name, IP: ip, Addresses: addresses(), Hosts: hosts}, ImageID: runtime.ImageID,
		Run: func(ctx context.Context, spec isolation.Spec, data *Data) (result isolation.Result, err error) {
			defer func(start time.Time) { // the error and the failure may quote a program's arguments
				calllog.Done(ctx, "rehearsal", start, nil, "withData", spec.WithData, "startTimes", result.StartTimes,
					"made", err == nil && result.Err == "", "failed", result.Failure != nil)
			}(time.Now())
			return run(ctx, runtime, spec, data)
		},
	}
}

func addresses() (all []netip.Addr) {
	found, _ := net.InterfaceAddrs() // without them, a program says which address it cannot listen on
	for _, address := range found {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
			all = append(all, prefix.Addr())
		}
	}
	return all
}

func run(ctx context.Context, runtime *cri.Client, spec isolation.Spec, data *Data) (isolation.Result, error) {
	memory, err := spareMemory(neededMemory(spec, data))
	if err != nil {
		return isolation.Result{}, err
	}
	helper, err := isolation.Start(ctx, memory)
	if err != nil {
		return isolation.Result{}, err
	}
	var removing sync.WaitGroup
	defer removing.Wait()
	defer helper.Close()
	if err := copyImages(ctx, runtime, helper, &spec, &removing); err != nil {
		return isolation.Result{}, err
	}
	if data != nil {
		if err := data.Save(ctx, helper.SnapshotPath()); err != nil {
			return isolation.Result{}, err
		}
	}
	return helper.Run(spec)
}

const (
	mebibyte = 1 << 20
	// reservedMemory stays free for the node's own pods.
	reservedMemory = 128 * mebibyte
)

// neededMemory is what the programs take with no data, or with a snapshot, its unpacked copy and the caches of it.
func neededMemory(spec isolation.Spec, data *Data) uint64 {
	needed := uint64(192 * mebibyte) // etcd, with two segments of its log
	for _, program := range spec.Programs {
		switch program.Component {
		case manifest.APIServer:
			needed += 256 * mebibyte
		case manifest.ControllerManager, manifest.Scheduler:
			needed += 32 * mebibyte
		}
	}
	if data != nil {
		needed += 2*data.Size + data.APIServerMemory
	}
	return needed
}

// spareMemory returns how much the rehearsal may take, or an error if that is less than it needs.
func spareMemory(needed uint64) (uint64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	memory, err := proc.Meminfo()
	if err != nil || memory.MemAvailableBytes == nil {
		return 0, errors.Join(errors.New("the free memory cannot be read"), err)
	}
	if available := *memory.MemAvailableBytes; available < needed+reservedMemory {
		return 0, fmt.Errorf("it needs %d MiB of memory, and the node has %d MiB available",
			(needed+reservedMemory)/mebibyte, available/mebibyte)
	}
	return *memory.MemAvailableBytes - reservedMemory, nil
}
