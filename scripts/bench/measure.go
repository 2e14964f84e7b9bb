package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"kubestep/e2e/lab"
	"kubestep/internal/labtest"
)

// afterwards is how long the load goes on once the tool has exited. The watches that a last step ends come back in that time.
const afterwards = 5 * time.Second

func measure(t *trial, s scenario, tool tool) result {
	boot, prepare := lab.Start, prepareKubestep
	if tool == kubeadm {
		boot, prepare = lab.Boot, prepareKubeadm
	}
	cluster := boot(t, lab.Options{Version: s.from, Etcd: s.fromEtcd, Shape: s.shape, Nodes: s.nodes()})
	first := cluster.Nodes[0]
	if s.crash {
		cluster.Image("registry.k8s.io/kube-apiserver:v"+s.to, lab.Crash)
	}
	cluster.WaitReady()
	r := result{Scenario: s.name, Tool: tool}
	var command []string
	for _, node := range cluster.Nodes {
		if command = prepare(t, s, node); tool == kubestep {
			r.Rehearsal = rehearse(t, node, command)
		}
	}

	load := first.StartLoadWithPods(cluster.Endpoint())
	r.Start = time.Now()
	for _, node := range cluster.Nodes {
		r.run(t, node, command, s.exitCode(tool))
	}
	time.Sleep(afterwards)
	r.Load = load.Stop()
	if !r.Load.Recovered {
		t.Fatalf("the control plane did not come back: %v", r.Lines)
	}
	r.NotReady = first.NotReadySince(r.Start)
	if s.hasWorker() {
		r.Load.Failures = append(r.Load.Failures, first.FailuresInPod(r.Start)...)
	}
	for _, node := range cluster.Nodes {
		verify(t, s, node)
	}
	return r
}

// rehearse makes the dry run of the day before, and returns how long its rehearsal took.
func rehearse(t *trial, node *lab.Node, command []string) time.Duration {
	var plan struct{ Rehearsal struct{ Seconds float64 } }
	if err := json.Unmarshal([]byte(node.Must(append(command, "--dry-run")...)), &plan); err != nil {
		t.Fatalf("reading the plan: %v", err)
	}
	return time.Duration(plan.Rehearsal.Seconds * float64(time.Second))
}

// run adds one node's turn to the result.
func (r *result) run(t *trial, node *lab.Node, command []string, exitCode int) {
	process := node.Start(append([]string{"time", "--quiet", "--format=%M", "--output=/run/peak"}, command...)...)
	outcome := process.Wait()
	r.Wall = time.Since(r.Start)
	if outcome.Code != exitCode {
		t.Fatalf("want exit code %d: %v", exitCode, outcome)
	}
	stdout, stderr := process.Lines()
	if r.Tool == kubestep { // its stdout is its JSON result, printed at the end
		stdout = nil
	}
	r.Lines = slices.Concat(r.Lines, stdout, stderr)
	peak, err := strconv.Atoi(strings.TrimSpace(node.ReadFile("/run/peak")))
	if err != nil {
		t.Fatalf("reading the peak memory: %v", err)
	}
	r.PeakKiB = max(r.PeakKiB, peak)
}

func prepareKubestep(t *trial, s scenario, _ *lab.Node) []string {
	command := []string{"kubestep", "upgrade", "--to", s.to, "--yes", "--renew-certs=false", "-o", "json"}
	if !s.settles {
		command = append(command, "--settle", "0s")
	}
	if s.toEtcd != "" {
		command = append(command, "--etcd", labtest.EtcdVersion(t, s.toEtcd))
	}
	if s.crash { // which the rehearsal would refuse, with no outage to measure
		command = append(command, "--rehearse=false")
	}
	if s.noStandIn {
		command = append(command, "--stand-in=false")
	}
	if s.drains {
		command = append(command, lab.HAProxyHooks()...)
	}
	return command
}

func prepareKubeadm(t *trial, s scenario, node *lab.Node) []string {
	if s.toEtcd != "" { // kubeadm takes etcd's version from its ConfigMap only
		node.MustSh(fmt.Sprintf("kubectl -n kube-system get configmap kubeadm-config -o yaml | sed 's/imageTag: %s/imageTag: %s/' | kubectl replace -f -",
			labtest.EtcdVersion(t, s.fromEtcd), labtest.EtcdVersion(t, s.toEtcd)))
	}
	const config = "/root/upgrade.yaml"
	node.WriteFile(config, fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: UpgradeConfiguration
apply: {kubernetesVersion: v%s, certificateRenewal: false, etcdUpgrade: %t}
`, s.to, s.toEtcd != ""))
	return []string{lab.KubeProgram(t, s.to, "kubeadm"), "upgrade", "apply", "phase", "control-plane", "--config", config}
}

// A time counts only if the work was done, whatever the tool said.
func verify(t *trial, s scenario, node *lab.Node) {
	node.WaitHealthy()
	version := s.to
	if s.crash {
		version = s.from
	}
	node.RequireKubernetes(version)
	if s.toEtcd == "" {
		return
	}
	if got, want := node.Version("etcd"), labtest.EtcdVersion(t, s.toEtcd); got != want {
		t.Fatalf("etcd is %s, want %s", got, want)
	}
}
