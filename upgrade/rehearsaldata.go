package upgrade

import (
	"context"
	"slices"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/node/rehearsal"
	"kubestep/upgrade/editcheck"
	"kubestep/upgrade/model"
	"kubestep/upgrade/planner"
)

// wantsData reports whether the plan is rehearsed on the cluster's data too. A change to the encryption configuration
// asks for that by itself, unless the operator means to give up a key.
func (s *Session) wantsData(plan *planner.Plan) bool {
	changesEncryption := slices.ContainsFunc(plan.Unstarted, func(step *model.StepState) bool {
		edit, ok := plan.Edits[step]
		return ok && step.WasUp && editcheck.NeedsStored(edit.Before, edit.After)
	})
	return s.opts.RehearseData || changesEncryption && !slices.Contains(s.opts.Skip, editcheck.RuleLosesEncryptionKey)
}

// dataRehearsal takes the last of the states, with the newest etcd among them that can open today's data.
func (s *Session) dataRehearsal(facts *planner.Facts, states []rehearsal.Request) rehearsal.Request {
	request := states[len(states)-1]
	request.Pods, request.Changed = slices.Clone(request.Pods), nil
	isEtcd := func(pod rehearsal.Pod) bool { return pod.Component() == manifest.Etcd }
	for _, state := range states {
		i, last := slices.IndexFunc(state.Pods, isEtcd), slices.IndexFunc(request.Pods, isEtcd)
		if i >= 0 && last >= 0 && state.Pods[i].Version().MinorsAfter(facts.Etcd.Version) <= 1 {
			request.Pods[last] = state.Pods[i]
		}
	}
	for _, pod := range request.Pods {
		request.Changed = append(request.Changed, pod.Name())
	}
	apiServer, _ := facts.Manifests.Component(manifest.APIServer)
	request.Data = &rehearsal.Data{
		Size: uint64(facts.Etcd.DBSize()), APIServerMemory: s.node.StandInFacts(apiServer).APIServerMemory,
		Save: func(ctx context.Context, path string) error {
			access, err := etcd.Find(facts.Manifests)
			if err == nil {
				_, err = s.deps.Etcd.Snapshot(ctx, access, path)
			}
			return err
		},
	}
	return request
}

// expectedOutage returns for how long in all this node will serve no API.
func (s *Session) expectedOutage(plan *planner.Plan, verdict rehearsal.Verdict) (outage time.Duration) {
	const replacement = time.Second // what the kubelet and the runtime take to replace a pod
	var apiServer manifest.File
	for _, step := range plan.Record.Steps {
		if step.Component == manifest.APIServer {
			apiServer = step.Before
		}
	}
	shutdown := model.DefaultShutdownTimeout
	if apiServer.Pod != nil {
		shutdown, _ = model.ShutdownTimeout(apiServer, s.opts.ShutdownTimeout)
	}
	if plan.Record.OnlyAPIServer && model.HasIdleShutdown(apiServer, s.opts.ShutdownTimeout) {
		shutdown = model.IdleShutdownTimeout
	}
	for _, step := range plan.Unstarted {
		if !step.InterruptsAPI() || step.StandIn {
			continue
		}
		outage += shutdown + replacement + verdict.StartTimes[manifest.APIServer]
		if step.Component == manifest.Etcd {
			outage += replacement + verdict.StartTimes[manifest.Etcd]
		}
	}
	return outage
}
