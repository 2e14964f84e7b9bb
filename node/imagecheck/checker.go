// Package imagecheck asks a component's own image whether it accepts a manifest's
// flags. That covers vendor builds, and releases that the catalog lacks.
//
// The program is started for real, because --help checks no gates or plugins.
// It validates its options before it opens a socket, so being denied one is the
// sign that it accepted them.
package imagecheck

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/node/cri"
)

const (
	// limit is the running time that a program gets to answer in, over all its attempts.
	limit    = 5 * time.Second
	attempts = 12
	patience = time.Minute
)

// Runtime is what a trial needs of the container runtime.
type Runtime interface {
	ImageID(context.Context, manifest.Image) (string, error)
	RunIsolated(context.Context, cri.Isolated) (cri.Outcome, error)
}

// An Checker runs trials on one node, several at once.
type Checker struct {
	Runtime Runtime
	// A trial must fit between two of the kubelet's sweeps. On a busy node it does so only alone, so retries take turns.
	retrying sync.Mutex
}

// Ask runs the file's image. The verdict is the zero one when there is
// nothing to ask: the pod is not of the control plane, its flags are hidden in a
// script, or the image is not on the node.
func (a *Checker) Ask(ctx context.Context, file manifest.File) (Verdict, error) {
	command := argv.Resolve(file.Container())
	if !file.Component().IsControlPlane() || command.Opaque != "" {
		return Verdict{}, nil
	}
	if id, err := a.Runtime.ImageID(ctx, file.Image()); id == "" {
		return Verdict{}, err
	}
	run, start := isolate(file, command), time.Now()
	var ran time.Duration
	for attempt := 1; ; attempt++ {
		outcome, err := a.try(ctx, run, attempt)
		ran += outcome.Ran
		switch {
		case err == nil:
			return judge(file, outcome), nil
		case ctx.Err() != nil:
			return Verdict{}, err
		case ran < limit && attempt < attempts && time.Since(start) < patience:
			// The sweep can also catch a container half made, which shows as any error at all.
		case ran == 0:
			return Verdict{}, err
		default:
			// These programs answer in a fraction of a second, so this one hangs or dies in silence.
			return Verdict{file: file, doubt: "it gave no answer"}, nil
		}
	}
}

func (a *Checker) try(ctx context.Context, run cri.Isolated, attempt int) (cri.Outcome, error) {
	if attempt > 1 {
		a.retrying.Lock()
		defer a.retrying.Unlock()
	}
	return a.Runtime.RunIsolated(ctx, run)
}

func isolate(file manifest.File, command argv.Command) cri.Isolated {
	container := file.Container()
	run := cri.Isolated{
		Image: file.Image(), Env: argv.Environment(container), WorkingDir: container.WorkingDir,
		Args: arguments(file.Component(), command), Limit: limit, Enough: reachedNetwork,
	}
	if command.Program != "" {
		run.Command = []string{command.Program}
	}
	// The Kubernetes programs read keys before they validate. etcd does not, and its data is best left alone.
	if file.Component().IsKubernetes() {
		run.ReadOnly = mountsNamedBy(file, run.Args)
	}
	return run
}

func arguments(component manifest.Component, command argv.Command) []string {
	var args []string
	// Making up a serving certificate would take most of the run. These files are opened only after the socket.
	if component.IsKubernetes() && command.Values("tls-cert-file") == nil && command.Values("tls-private-key-file") == nil {
		args = []string{"--tls-cert-file=/none", "--tls-private-key-file=/none"}
	}
	for i, word := range command.Args {
		valueIsOpaque := i+1 < len(command.Args) && command.Args[i+1].Opaque &&
			!strings.Contains(word.Text, "=") && !command.Args[i+1].IsFlag()
		if !word.Opaque && !valueIsOpaque {
			args = append(args, word.Text)
		}
	}
	return args
}

func mountsNamedBy(file manifest.File, args []string) map[string]string {
	mounts := map[string]string{}
	for _, mount := range file.Container().VolumeMounts {
		named := slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, strings.TrimSuffix(mount.MountPath, "/")) })
		onNode, ok := file.HostPath(mount.MountPath)
		if _, err := os.Stat(onNode); named && ok && err == nil { // the runtime would create what is missing
			mounts[mount.MountPath] = onNode
		}
	}
	return mounts
}
