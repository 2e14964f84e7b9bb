package rehearsal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"kubestep/internal/retry"
	"kubestep/manifest"
	"kubestep/node/cri"
	"kubestep/node/rehearsal/isolation"
)

// The CRI has no call that reads an image. So kubestep runs itself, under this name, in a container of the image,
// where it does nothing. The image's files are then below /proc/PID/root.
const idleName = "/kubestep-idle"

// RunHelper reports whether this process is one that a rehearsal has started, and if so plays that part.
func RunHelper() (isHelper bool, err error) {
	switch os.Args[0] {
	case isolation.HelperName:
		return true, isolation.Main()
	case idleName:
		signal.Ignore(syscall.SIGTERM) // which leaves the kubelet's grace period for the copy
		time.Sleep(time.Minute)
		return true, nil
	}
	return false, nil
}

// copyImages gives each program its image. The pods that it uses are removed in the background.
func copyImages(
	ctx context.Context, runtime *cri.Client, helper *isolation.Helper, spec *isolation.Spec, removing *sync.WaitGroup,
) error {
	// An attempt keeps what it has copied. Only on a very slow node does the kubelet stop the pod time after time.
	const attemptsForEach = 10
	done, attempts := 0, 0
	return retry.Until(ctx, func(ctx context.Context) error {
		pod, err := runtime.RunTemporaryPod(ctx, isolation.HelperName)
		if err == nil {
			defer removing.Go(func() { pod.Remove(ctx) })
		}
		for err == nil && done < len(spec.Programs) {
			if err = copyImage(ctx, pod, helper, &spec.Programs[done]); err == nil {
				done, attempts = done+1, 0
			}
		}
		if attempts++; err != nil && attempts == attemptsForEach {
			return retry.Final(fmt.Errorf("%s cannot be read: %w", spec.Programs[done].Container.Image, err))
		}
		return err
	})
}

func copyImage(ctx context.Context, pod *cri.TemporaryPod, helper *isolation.Helper, program *isolation.Program) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := []string{idleName, rand.Text()}
	if err := pod.Start(ctx, manifest.Image(program.Container.Image), self, command); err != nil {
		return err
	}
	var pid int
	err = retry.For(ctx, 2*time.Second, func(context.Context) (err error) {
		pid, err = findProcess(command)
		return err
	})
	if err == nil {
		program.Image, err = helper.CopyImage(pid)
	}
	return err
}

// findProcess looks only at root's processes, since any user could copy the command line to offer other programs.
func findProcess(command []string) (pid int, err error) {
	all, err := procfs.AllProcs()
	for _, process := range slices.Backward(all) {
		if words, _ := process.CmdLine(); !slices.Equal(words, command) {
			continue
		}
		if status, err := process.NewStatus(); err == nil && status.UIDs == [4]uint64{} {
			return process.PID, nil
		}
	}
	return 0, errors.Join(err, errors.New("kubestep did not start in a container of it; it must be a static binary"))
}
