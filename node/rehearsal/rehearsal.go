// Package rehearsal starts a planned control plane beside the real one, out of its reach, to see whether it works.
// The programs themselves are the judge, which covers vendors' builds and releases that the catalog lacks.
package rehearsal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"kubestep/manifest"
	"kubestep/node/rehearsal/isolation"
)

// A Pod is a manifest, with the contents of the files that it names by their paths in the container.
type Pod struct {
	manifest.File
	Files map[string][]byte
}

// A Request is one state of the node to rehearse.
type Request struct {
	Pods []Pod
	// Changed names the manifests that the plan changes. The other pods are there because those need them, or may hurt them.
	Changed []string
	// Working are the pods that work on the node now, with the files that they work with.
	Working []Pod
	// Explained names the manifests that are already known to have an error.
	Explained []string
	// Data, if set, has only etcd and the API server run, on a copy of the cluster's data.
	Data *Data
	// Passes, if set, remembers the rehearsals that passed.
	Passes  Passes
	Timeout time.Duration
}

// Data is the cluster's data.
type Data struct {
	// Save saves a fresh snapshot.
	Save func(ctx context.Context, path string) error
	// Size is that of etcd's database, and APIServerMemory what the real API server takes, both in bytes.
	Size, APIServerMemory uint64
}

// Passes holds checksums.
type Passes interface {
	Has(checksum string) bool
	Add(checksum string)
}

// A Rehearser rehearses on one node.
type Rehearser struct {
	Node    Node
	ImageID func(context.Context, manifest.Image) (string, error)
	Run     func(context.Context, isolation.Spec, *Data) (isolation.Result, error)
}

// Rehearse returns an error if the rehearsal cannot be made.
func (r Rehearser) Rehearse(ctx context.Context, request Request) (Verdict, error) {
	s, checksum, err := r.setUp(ctx, request.Pods, request)
	if err != nil {
		return Verdict{}, err
	}
	verdict := Verdict{Outcome: Passed, notRehearsed: s.notRehearsed}
	remembers := request.Passes != nil && request.Data == nil
	switch {
	case !slices.ContainsFunc(s.pods, func(pod Pod) bool { return slices.Contains(request.Changed, pod.Name()) }):
		verdict.Outcome = NotMade
		return verdict, nil
	case remembers && request.Passes.Has(checksum):
		verdict.Outcome, verdict.worked = Remembered, s.pods
		return verdict, nil
	}
	result, err := r.run(ctx, s, request.Data)
	if err != nil {
		return Verdict{}, err
	}
	verdict.record(s, result)
	switch {
	case result.Failure != nil && r.failsAsItIs(ctx, request, verdict.failure):
		verdict.Outcome = Inconclusive
	case result.Failure != nil:
		verdict.Outcome = Failed
	case remembers:
		request.Passes.Add(checksum)
	}
	return verdict, ctx.Err()
}

// setUp also returns a checksum of all that decides the outcome.
func (r Rehearser) setUp(ctx context.Context, pods []Pod, request Request) (*setup, string, error) {
	checksum := sha256.New()
	var usable, absent []Pod
	for _, pod := range pods {
		if component := pod.Component(); request.Data != nil && component != manifest.Etcd && component != manifest.APIServer {
			continue
		}
		id, err := r.ImageID(ctx, pod.Image())
		if err != nil {
			return nil, "", err
		} else if id == "" {
			absent = append(absent, pod)
			continue
		}
		usable = append(usable, pod)
		_, _ = fmt.Fprintf(checksum, "%s %q %q\n", id, pod.Data, pod.Files)
	}
	var liveAPIServer manifest.File
	for _, pod := range request.Working {
		if pod.Component() == manifest.APIServer {
			liveAPIServer = pod.File
		}
	}
	s := newSetup(usable, r.Node, liveAPIServer)
	s.Timeout, s.WithData = request.Timeout, request.Data != nil
	for _, pod := range absent {
		s.leaveOut(pod.File, "", "%s was not rehearsed: %s is not on the node", pod.Pod.Name, pod.Image())
	}
	for _, program := range s.Programs {
		if s.WithData && len(program.KMSEndpoints) > 0 {
			s.leaveOut(liveAPIServer, encryptionFlag,
				"the data was not rehearsed, since only the real KMS plugin can decrypt it")
			s.pods = nil
		}
	}
	return s, fmt.Sprintf("%x", checksum.Sum(nil)), nil
}

func (r Rehearser) run(ctx context.Context, s *setup, data *Data) (isolation.Result, error) {
	result, err := r.Run(ctx, s.Spec, data)
	if err == nil && result.Err != "" {
		err = errors.New(result.Err)
	}
	if err != nil {
		return isolation.Result{}, errors.New(secretsOf(s.pods).Text(err.Error()))
	}
	return result, nil
}

// failsAsItIs reports whether a failure says nothing about the change. That is so if the pod is neither changed nor
// working now, or if it works now and yet fails a rehearsal of the node as it is in the same way. A pod that is down
// gets the benefit of the doubt if it has containers that are not rehearsed.
func (r Rehearser) failsAsItIs(ctx context.Context, request Request, planned failure) bool {
	name := planned.pod.Name()
	if !slices.ContainsFunc(request.Working, func(pod Pod) bool { return pod.PodID() == planned.pod.PodID() }) {
		spec := planned.pod.Pod.Spec
		mayNeedOtherContainers := len(spec.InitContainers)+len(spec.Containers) > 1 && !planned.parsing
		return !slices.Contains(request.Changed, name) || mayNeedOtherContainers
	}
	if planned.parsing || slices.Contains(request.Explained, name) {
		return false
	}
	s, checksum, err := r.setUp(ctx, request.Working, request)
	remembers := request.Passes != nil && request.Data == nil
	if err != nil || len(s.pods) == 0 || remembers && request.Passes.Has(checksum) {
		return false
	}
	result, err := r.run(ctx, s, request.Data)
	if err == nil && result.Failure == nil && remembers {
		request.Passes.Add(checksum)
	}
	return err == nil && result.Failure != nil && newFailure(s, result.Failure).isLike(planned)
}
