package doctor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// These rules are for causes in other components of the control plane.
const (
	ruleEtcdDown      lint.Rule = "etcd-down"
	ruleAPIServerDown lint.Rule = "apiserver-down"
	ruleNoLeader      lint.Rule = "leader-missing"
)

// dependencyDown relies on the order of d.pods, in which each pod comes after those that it depends on.
func dependencyDown(d *diagnosis, p *staticPod) *Finding {
	var f *Finding
	causedBy := func(rule lint.Rule, component manifest.Component, next string) {
		f = failure(rule, "%s %s, because %s does not work", p.Name, p.condition(), component)
		f.CausedBy, f.Evidence = component, append(d.exitEvidence(p), p.unhealthy.ProbeErr)
		f.Hint, f.Next = fmt.Sprintf("repair %s; this pod then comes back by itself", component), next
	}
	switch p.component() {
	case manifest.APIServer:
		etcdFails := d.Etcd != nil && !d.Etcd.HasQuorum()
		if local := d.podOf(manifest.Etcd); local != nil && local.finding != nil && (!local.serves || etcdFails) {
			causedBy(ruleEtcdDown, manifest.Etcd, local.finding.Next)
		} else if local == nil && etcdFails {
			causedBy(ruleEtcdDown, manifest.Etcd, d.kubestep("status"))
			f.Evidence = append(f.Evidence, etcdProblems(*d.Etcd)...)
		}
	case manifest.ControllerManager, manifest.Scheduler:
		server := d.podOf(manifest.APIServer)
		if server != nil && server.finding != nil && (!server.serves || d.APIErr != nil) {
			causedBy(ruleAPIServerDown, manifest.APIServer, server.finding.Next)
		}
	}
	return f
}

func noQuorum(d *diagnosis, p *staticPod) *Finding {
	if p.component() != manifest.Etcd || d.Etcd == nil || len(d.Etcd.Members) < 2 || d.Etcd.HasQuorum() {
		return nil
	}
	f := failure(ruleEtcdDown, "etcd runs here, but has no quorum")
	f.Evidence, f.Next = etcdProblems(*d.Etcd), "kubestep doctor"
	f.Hint = "bring the other members back, by running this on their nodes"
	return f
}

func etcdProblems(members etcd.Cluster) []string {
	problems := []string{members.Problem}
	for _, m := range members.Members {
		if m.Health != etcd.Healthy {
			problems = append(problems, fmt.Sprintf("member %s: %s", m, m.Problem))
		}
	}
	return problems
}

func noLeader(d *diagnosis, p *staticPod) *Finding {
	lease, leaderless := d.Leaderless[p.component()]
	if !leaderless || d.podOf(p.component()) != p {
		return nil
	}
	f := failure(ruleNoLeader, "%s runs, but has no leader, so none of its work is done", p.Name)
	f.Evidence = []string{"nobody holds its lease"}
	if lease.Identity != "" {
		f.Evidence[0] = fmt.Sprintf("its lease is held by %s, who last renewed it at %s",
			lease.Identity, lease.Renewed.Format(time.RFC3339))
	}
	container, _ := d.Observed.Running(p.id, p.file.Container().Name)
	for _, line := range slices.Backward(d.Logs[container.ID]) {
		if strings.Contains(line, "leaderelection.go") {
			f.Evidence = append(f.Evidence, "log: "+logMessage(line))
			break
		}
	}
	f.Hint = "its log says whether it cannot reach the API server, may not take the lease, " +
		"or is waiting for it to expire"
	f.Next = showLog(container.LogPath)
	return f
}
