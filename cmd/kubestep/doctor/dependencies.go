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

// The causes that lie in the rest of the control plane.
const (
	ruleEtcdDown      lint.Rule = "etcd-down"
	ruleAPIServerDown lint.Rule = "apiserver-down"
	ruleNoLeader      lint.Rule = "leader-missing"
)

// dependencyDown relies on the order of the subjects: what a pod depends on has been explained before it.
func dependencyDown(d *diagnosis, s *subject) *Finding {
	var f *Finding
	victimOf := func(rule lint.Rule, component manifest.Component, next string) {
		f = &Finding{Finding: failure(rule, "%s %s, because %s does not work", s.Name, s.condition(), component), VictimOf: component, Next: next}
		f.Hint, f.Evidence = fmt.Sprintf("repair %s; this pod then comes back by itself", component), append(d.death(s), s.sick.ProbeErr)
	}
	switch s.component() {
	case manifest.APIServer:
		etcdFails := d.Etcd != nil && !d.Etcd.HasQuorum()
		if local := d.subjectOf(manifest.Etcd); local != nil && local.finding != nil && (!local.serves || etcdFails) {
			victimOf(ruleEtcdDown, manifest.Etcd, local.finding.Next)
		} else if local == nil && etcdFails {
			victimOf(ruleEtcdDown, manifest.Etcd, d.kubestep("status"))
			f.Evidence = append(f.Evidence, etcdProblems(*d.Etcd)...)
		}
	case manifest.ControllerManager, manifest.Scheduler:
		if server := d.subjectOf(manifest.APIServer); server != nil && server.finding != nil && (!server.serves || d.APIErr != nil) {
			victimOf(ruleAPIServerDown, manifest.APIServer, server.finding.Next)
		}
	}
	return f
}

func noQuorum(d *diagnosis, s *subject) *Finding {
	if s.component() != manifest.Etcd || d.Etcd == nil || len(d.Etcd.Members) < 2 || d.Etcd.HasQuorum() {
		return nil
	}
	f := &Finding{Finding: failure(ruleEtcdDown, "etcd runs here, but has no quorum"), Evidence: etcdProblems(*d.Etcd), Next: "kubestep doctor"}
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

func noLeader(d *diagnosis, s *subject) *Finding {
	lease, leaderless := d.Leaderless[s.component()]
	if !leaderless || d.subjectOf(s.component()) != s {
		return nil
	}
	f := &Finding{Finding: failure(ruleNoLeader, "%s runs, but has no leader, so none of its work is done", s.Name)}
	f.Evidence = []string{"nobody holds its lease"}
	if lease.Identity != "" {
		f.Evidence[0] = fmt.Sprintf("its lease is held by %s, who last renewed it at %s", lease.Identity, lease.Renewed.Format(time.RFC3339))
	}
	container, _ := d.Observed.Running(s.id, s.file.Container().Name)
	for _, line := range slices.Backward(d.Logs[container.ID]) {
		if strings.Contains(line, "leaderelection.go") {
			f.Evidence = append(f.Evidence, "log: "+plain(line))
			break
		}
	}
	f.Hint, f.Next = "its log says whether it cannot reach the API server, may not take the lease, or is waiting for it to run out", showLog(container.LogPath)
	return f
}
