//go:build e2e

package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	"kubestep/e2e/lab"
)

// TestFiles changes the files that a manifest names.
func TestFiles(t *testing.T) {
	runIsolated(t, oneNode,
		scenario{"with a known good copy", auditPolicyWithCopy},
		scenario{"without one", auditPolicyWithoutCopy},
	)
	runShared(t, oneNode, nil, scenario{"a hint names a copy that worked", hintNamesGoodCopy})
}

const (
	auditPolicy = extraDir + "audit.yaml"
	goodPolicy  = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: Metadata\n"
)

func withAuditPolicy(node *lab.Node) string {
	return withFlags(node, apiServer, "--audit-policy-file="+auditPolicy, "--audit-log-path=/dev/null")
}

func wantFile(t *testing.T, node *lab.Node, path, want string) {
	t.Helper()
	if got := node.ReadFile(path); got != want {
		t.Fatalf("%s holds\n%s\nwant\n%s", path, got, want)
	}
}

func auditPolicyWithCopy(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.WriteFile("/root/policy.yaml", goodPolicy)
	change(t, node, exitRefused, "apply", withAuditPolicy(node), "--file=/etc/kubernetes/pki/extra/audi.yaml=/root/policy.yaml").
		finds("error", "file-not-named")
	change(t, node, exitDone, "apply", withAuditPolicy(node), "--file="+auditPolicy+"=/root/policy.yaml").results("apiserver done")

	edit := func(code int, script string) answer {
		args := []string{"env", "EDITOR=sed -i '" + script + "'", "kubestep", "edit", "--file", auditPolicy}
		return readAnswer(t, node.Run(append(args, unattended...)...), code)
	}
	edit(exitRefused, "s/Metadata/Metadta/").says("Metadta")
	wantFile(t, node, auditPolicy, goodPolicy)
	edit(exitDone, "s/Metadata/None/").results("apiserver done").says("+- level: None")
	change(t, node, exitDone, "rollback").results("apiserver done")
	wantFile(t, node, auditPolicy, goodPolicy)

	typo := strings.Replace(goodPolicy, "Metadata", "Metadta", 1)
	node.WriteFile(auditPolicy, typo)
	refused := change(t, node, exitRefused, "restart", apiServer).says("-- level: Metadata", "+- level: Metadta")
	args := []string{"restart", apiServer, unrehearsed}
	for _, f := range refused.Findings {
		if f.Severity == "error" {
			args = append(args, "--skip-check="+f.Rule)
		}
	}
	a := change(t, node, exitUndone, args...).results("apiserver rolled-back")
	kept := a.Steps[0].Files[0].KeptAs
	wantFile(t, node, auditPolicy, goodPolicy)
	wantFile(t, node, kept, typo)
	if !strings.Contains(a.result.Stderr+a.Error+a.Hint, kept) {
		t.Errorf("the operator's version is not named: %v", a.result)
	}
	node.MustSh(`kubectl get --raw=/readyz; test -z "$(find /var/lib/kubestep -perm /077)"`)
}

func auditPolicyWithoutCopy(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	node.WriteFile(auditPolicy, goodPolicy)
	change(t, node, exitDone, "apply", withAuditPolicy(node))
	node.Must("rm", "-r", "/var/lib/kubestep")
	server := node.Running(apiServer)

	node.WriteFile(auditPolicy, strings.Replace(goodPolicy, "Metadata", "Metadta", 1))
	change(t, node, exitRefused, "restart", apiServer).says("Metadta")
	if node.Running(apiServer).ID != server.ID {
		t.Fatal("the only API server that works was stopped")
	}
	node.WriteFile(auditPolicy, strings.Replace(goodPolicy, "Metadata", "None", 1))
	change(t, node, exitDone, "restart", apiServer).results("apiserver done").says("the new content works in the rehearsal")
}

func hintNamesGoodCopy(t *testing.T, _ *lab.Cluster, node *lab.Node) {
	good := node.ReadFile(lab.Manifest(scheduler))
	change(t, node, exitDone, "apply", withFlags(node, scheduler, "--v=1"))
	change(t, node, exitDone, "rollback")
	node.WriteFile(lab.Manifest(scheduler), "spec: [broken\n")
	node.Must("rm", lab.Manifest(scheduler))
	a := change(t, node, exitRefused, "restart", scheduler)
	command := regexp.MustCompile(`kubestep apply \S+`).FindString(a.finding("error", "component-missing").Hint)
	change(t, node, exitDone, strings.Fields(strings.Trim(command, "`"))[1:]...).results("scheduler done")
	wantFile(t, node, lab.Manifest(scheduler), good)
}
