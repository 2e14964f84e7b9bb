// Package imagecheck asks a component's own image whether it accepts a manifest's
// flags. That covers vendor builds, and releases that the catalog lacks.
//
// The program is really started, because --help checks no feature gates or plugins.
// It validates its options before it opens a socket, so a denied socket shows that it accepted them.
package imagecheck

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/node/cri"
)

const (
	// maxRunTime limits how long the program itself runs, summed over all attempts.
	maxRunTime  = 5 * time.Second
	maxAttempts = 12
	// retryTimeout is the time after which no further attempt starts.
	retryTimeout = time.Minute
)

// Runtime is what a Checker needs of the container runtime.
type Runtime interface {
	ImageID(context.Context, manifest.Image) (string, error)
	RunIsolated(context.Context, cri.Isolated) (cri.Outcome, error)
}

// A Checker checks images on one node. It is safe for concurrent use.
type Checker struct {
	Runtime Runtime
	// An attempt must fit between two of the kubelet's cleanups of unknown pods, which are 2 s apart.
	// On a busy node it does so only if it runs alone, so retries run one at a time.
	retrying sync.Mutex
}

// Check runs the file's image. It returns the zero Verdict if the pod is not part of the control plane,
// if a script hides its flags, or if the image is not on the node.
func (c *Checker) Check(ctx context.Context, file manifest.File) (Verdict, error) {
	if file.Pod == nil {
		return Verdict{}, nil
	}
	return c.check(ctx, file, isolate(file, argv.Resolve(file.Container())), newVerdict)
}

func (c *Checker) check(
	ctx context.Context, file manifest.File, run cri.Isolated, judge func(manifest.File, cri.Outcome) Verdict,
) (Verdict, error) {
	command := argv.Resolve(file.Container())
	if !file.Component().IsControlPlane() || command.Opaque != "" {
		return Verdict{}, nil
	}
	if id, err := c.Runtime.ImageID(ctx, file.Image()); id == "" {
		return Verdict{}, err
	}
	start := time.Now()
	var ran time.Duration
	for attempt := 1; ; attempt++ {
		outcome, err := c.run(ctx, run, attempt)
		ran += outcome.Ran
		switch {
		case err == nil:
			return judge(file, outcome), nil
		case ctx.Err() != nil:
			return Verdict{}, err
		case ran < maxRunTime && attempt < maxAttempts && time.Since(start) < retryTimeout:
			// Every error is retried: if the kubelet removes the pod during its setup, any call can fail.
		case ran == 0:
			return Verdict{}, err
		default:
			// These programs respond within a second, so this one hangs or exits without a message.
			return Verdict{file: file, inconclusive: "it printed no result"}, nil
		}
	}
}

func (c *Checker) run(ctx context.Context, run cri.Isolated, attempt int) (cri.Outcome, error) {
	if attempt > 1 {
		c.retrying.Lock()
		defer c.retrying.Unlock()
	}
	return c.Runtime.RunIsolated(ctx, run)
}

func isolate(file manifest.File, command argv.Command) cri.Isolated {
	container := file.Container()
	run := cri.Isolated{
		Image: file.Image(), Env: argv.Environment(container), WorkingDir: container.WorkingDir,
		Args: arguments(file.Component(), command), Limit: maxRunTime, StopWhen: reachedNetwork, RunAs: runsAs(file),
	}
	if command.Program != "" {
		run.Command = []string{command.Program}
	}
	// The Kubernetes programs read keys before they validate. etcd does not, and must not see its data directory.
	if file.Component().IsKubernetes() {
		run.ReadOnly = mountsNamedBy(file, run.Args)
	}
	return run
}

// runsAs returns the pod's security context, with the settings that its container overrides.
func runsAs(file manifest.File) corev1.PodSecurityContext {
	pod := ptr.Deref(file.Pod.Spec.SecurityContext, corev1.PodSecurityContext{})
	own := ptr.Deref(file.Container().SecurityContext, corev1.SecurityContext{})
	pod.RunAsUser, pod.RunAsGroup = cmp.Or(own.RunAsUser, pod.RunAsUser), cmp.Or(own.RunAsGroup, pod.RunAsGroup)
	pod.SELinuxOptions = cmp.Or(own.SELinuxOptions, pod.SELinuxOptions)
	if pod.FSGroup != nil {
		pod.SupplementalGroups = append(slices.Clone(pod.SupplementalGroups), *pod.FSGroup)
	}
	return pod
}

func arguments(component manifest.Component, command argv.Command) []string {
	var args []string
	// Generating a serving certificate would take most of the time. These files are opened only after the socket.
	hasCertificate := command.Values("tls-cert-file") != nil || command.Values("tls-private-key-file") != nil
	if component.IsKubernetes() && !hasCertificate {
		args = []string{"--tls-cert-file=/none", "--tls-private-key-file=/none"}
	}
	return append(args, givenArguments(command)...)
}

// givenArguments leaves out those that are known only at run time.
func givenArguments(command argv.Command) (args []string) {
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
		dir := strings.TrimSuffix(mount.MountPath, "/")
		named := slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, dir) })
		onNode, ok := file.HostPath(mount.MountPath)
		if _, err := os.Stat(onNode); named && ok && err == nil { // the runtime would create what is missing
			mounts[mount.MountPath] = onNode
		}
	}
	return mounts
}
