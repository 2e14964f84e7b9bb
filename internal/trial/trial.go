// Package trial asks a component's own image whether it accepts a manifest's
// flags. That covers vendor builds, and releases that the catalog lacks.
//
// The program is started for real, because --help checks no gates or plugins.
// It validates its options before it opens a socket, so being denied one is the
// sign that it accepted them.
package trial

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"kubestep/internal/argv"
	"kubestep/internal/cri"
	"kubestep/manifest"
)

const (
	limit    = 5 * time.Second
	attempts = 3
)

// Ask runs the file's image once. The verdict is the zero one when there is
// nothing to ask: the pod is not of the control plane, its flags are hidden in a
// script, or the image is not on the node.
func Ask(ctx context.Context, runtime *cri.Client, file manifest.File) (Verdict, error) {
	command := argv.Resolve(file.Container())
	if !file.Component().IsControlPlane() || command.Opaque != "" {
		return Verdict{}, nil
	}
	if id, err := runtime.ImageID(ctx, file.Image()); id == "" {
		return Verdict{}, err
	}
	run := isolate(file, command)
	for attempt := 1; ; attempt++ {
		outcome, err := runtime.RunIsolated(ctx, run)
		switch {
		case err == nil:
			return judge(file, outcome), nil
		case attempt < attempts && ctx.Err() == nil:
			// The kubelet's sweep can also catch a container half made, which shows as any error at all.
		case !errors.Is(err, cri.ErrSwept):
			return Verdict{}, err
		default:
			// These programs answer in a fraction of the kubelet's period, so this one hangs or dies in silence.
			return Verdict{file: file, doubt: "it gave no answer"}, nil
		}
	}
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
