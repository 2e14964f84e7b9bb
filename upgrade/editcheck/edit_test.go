package editcheck

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// files are those that the flags of the tests name.
var files = func() map[string][]byte {
	all := map[string][]byte{
		"/rbac-only":   []byte("authorizers: [{type: RBAC}]"),
		"/node-rbac":   []byte("authorizers: [{type: Node}, {type: RBAC}, {type: Webhook}]"),
		"/two-issuers": []byte("jwt: [{issuer: {url: a, audiences: [c, d]}, claimMappings: {username: {claim: sub, prefix: 'a#'}}}, {issuer: {url: b}}]"),
	}
	for _, name := range []string{"/old", "/new"} {
		all[name+".key"], _ = keyutil.MakeEllipticPrivateKeyPEM()
		all[name+".crt"], _, _ = cert.GenerateSelfSignedCertKey(name[1:]+".example", nil, nil) // with its CA
	}
	all["/both.crt"] = slices.Concat(all["/old.crt"], all["/new.crt"])
	return all
}()

func side(component manifest.Component, flags string) Side {
	command, _ := json.Marshal(append([]string{string(component)}, strings.Fields(flags)...))
	return Side{Files: files, File: manifest.Parse(string(component)+".yaml", fmt.Appendf(nil,
		"apiVersion: v1\nkind: Pod\nmetadata: {name: %[1]s}\nspec: {containers: [{name: %[1]s, image: a, command: %s}]}", component, command))}
}

func rulesOf(findings []lint.Finding) string {
	var rules []string
	for _, f := range findings {
		rules = append(rules, strings.TrimPrefix(string(f.Severity)+" "+strings.TrimPrefix(string(f.Rule), "edit-"), "error "))
	}
	return strings.Join(slices.Compact(rules), ", ")
}

const (
	api, manager, member = manifest.APIServer, manifest.ControllerManager, manifest.Etcd

	oldKey, newKey       = " --service-account-key-file=/old.key", " --service-account-key-file=/new.key"
	signsOld, signsNew   = " --service-account-signing-key-file=/old.key", " --service-account-signing-key-file=/new.key"
	oldIssuer, newIssuer = " --service-account-issuer=old", " --service-account-issuer=new"
)

// clusterAt puts each etcd server in the cluster that its last digit names.
func clusterAt(apiServer manifest.File) (etcd.ID, error) {
	servers, _ := apiServer.Flag("etcd-servers")
	id, err := strconv.Atoi(servers[len(servers)-1:])
	return etcd.ID(id), err
}

// Each refused edit has the states by which its hint gets there instead, or to what the operator most likely wanted.
func TestEditsAndTheirSafeProcedures(t *testing.T) {
	for _, test := range []struct {
		component           manifest.Component
		before, after, rule string
		procedure           []string
	}{
		{api, "", "--etcd-prefix=/other", "loses-data", []string{"--etcd-prefix=registry/"}},
		{api, "--etcd-servers=a1", "--etcd-servers=b2", "loses-data", []string{"--etcd-servers=a1,b1", "--etcd-servers=b1"}},
		{api, "--etcd-servers=a1", "--etcd-servers=a1,silent", "loses-data", nil},
		{api, "", "--etcd-servers-overrides=/pods#b2", "loses-data", []string{"--etcd-servers-overrides=/events#b2"}},
		{api, oldKey + signsOld, newKey + signsNew, "rejects-tokens", []string{oldKey + newKey + signsOld, oldKey + newKey + signsNew}},
		{api, oldKey + signsOld, oldKey + newKey + signsNew, "rejects-tokens", nil}, // the other nodes lack the key
		{api, oldIssuer, newIssuer, "rejects-tokens", []string{oldIssuer + newIssuer, newIssuer + oldIssuer}},
		{api, oldIssuer, oldIssuer + " --api-audiences=x", "rejects-tokens", []string{oldIssuer + " --api-audiences=x,old"}},
		{api, "--client-ca-file=/old.crt", "--client-ca-file=/new.crt", "rejects-clients", []string{"--client-ca-file=/both.crt"}},
		{api, "--requestheader-client-ca-file=/old.crt", "", "rejects-clients", nil},
		{api, "--authorization-mode=Node,RBAC", "--authorization-mode=RBAC", "rejects-clients", []string{"--authorization-mode=RBAC,Node,Webhook"}},
		{api, "--authorization-mode=Node,RBAC", "--authorization-config=/rbac-only", "rejects-clients", []string{"--authorization-config=/node-rbac"}},
		{api, "", "--authorization-mode=RBAC", "rejects-clients", []string{"--authorization-mode=Node,RBAC"}},
		{api, "--oidc-issuer-url=a", "--oidc-issuer-url=b", "rejects-clients", []string{"--authentication-config=/two-issuers"}},
		{api, "--oidc-issuer-url=a --oidc-client-id=c", "--oidc-issuer-url=a --oidc-client-id=d", "rejects-clients", []string{"--authentication-config=/two-issuers"}},
		{api, "--oidc-issuer-url=a", "--oidc-issuer-url=a --oidc-username-prefix=-", "rejects-clients", []string{"--oidc-issuer-url=a --oidc-groups-claim=g"}},
		{api, "", "--runtime-config=batch/v1=false", "rejects-clients", []string{"--runtime-config=api/beta=false,batch/v1beta1=false"}},
		{api, "--enable-bootstrap-token-auth", "", "rejects-clients", []string{"--enable-bootstrap-token-auth=true"}},
		{api, "", "--secure-port=443", "rejects-clients", []string{"--secure-port=6443"}},
		{api, "", "--bind-address=127.0.0.1", "rejects-clients", []string{"--bind-address=10.0.0.1 --advertise-address=10.0.0.1"}},
		{api, "--tls-cert-file=/old.crt", "--tls-cert-file=/new.crt", "rejects-clients", []string{"--tls-cert-file=/both.crt"}},
		{api, "--service-cluster-ip-range=10.96.0.0/12", "--service-cluster-ip-range=10.96.0.0/16", "changes-service-range",
			[]string{"--service-cluster-ip-range=10.96.0.0/12,fd00::/108"}},
		{manager, "--allocate-node-cidrs --cluster-cidr=10.1.0.0/16", "--allocate-node-cidrs --cluster-cidr=10.2.0.0/16", "changes-pod-range",
			[]string{"--allocate-node-cidrs --cluster-cidr=10.0.0.0/8"}},
		{manager, "--root-ca-file=/old.crt", "--root-ca-file=/new.crt", "rejects-clients", []string{"--root-ca-file=/both.crt"}},
		{member, "--peer-trusted-ca-file=/old.crt", "--peer-trusted-ca-file=/new.crt", "rejects-clients", []string{"--peer-trusted-ca-file=/both.crt"}},
		{member, "", "--force-new-cluster", "loses-data", nil},
		{member, "--listen-client-urls=https://127.0.0.1:2379", "--listen-client-urls=https://10.0.0.1:2379", "rejects-clients",
			[]string{"--listen-client-urls=https://0.0.0.0:2379"}},
	} {
		judge := func(before, after string) string {
			return rulesOf(Edit{Before: side(test.component, before), After: side(test.component, after),
				SeveralAPIServers: true, EtcdMembers: 3, EtcdAt: clusterAt}.Findings())
		}
		if got := judge(test.before, test.after); got != test.rule {
			t.Errorf("from %q to %q: got %q, want %q", test.before, test.after, got, test.rule)
		}
		previous := test.before
		for _, next := range append([]string{test.before}, test.procedure...) {
			if got := judge(previous, next); got != "" {
				t.Errorf("from %q to %q: got %q, want no finding", previous, next, got)
			}
			previous = next
		}
	}
}

func TestTheWayBackIsNotRefused(t *testing.T) {
	good, both := side(api, "--client-ca-file=/old.crt"), side(api, "--client-ca-file=/both.crt")
	broken := side(api, "--client-ca-file=/new.crt --etcd-prefix=/typo")
	for name, test := range map[string]struct {
		edit Edit
		want string
	}{
		"a rollback of an added CA":     {Edit{Before: both, After: good, Rollback: true}, "warning rejects-clients"},
		"a rollback of a signing key":   {Edit{Before: side(api, oldKey+newKey+signsNew), After: side(api, oldKey+signsOld), Rollback: true}, "rejects-tokens"},
		"a repair to the good state":    {Edit{Before: broken, After: good, KnownGood: &good}, ""},
		"a repair with no good state":   {Edit{Before: broken, After: good, KnownGood: &Side{}}, "warning loses-data, warning rejects-clients"},
		"a lost manifest, and a new CA": {Edit{After: side(api, "--client-ca-file=/new.crt"), KnownGood: &good}, "rejects-clients"},
	} {
		if got := rulesOf(test.edit.Findings()); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestAComponentThatUsesLoopbackIsNotCutOff(t *testing.T) {
	client := side(manager, "--kubeconfig=/loopback")
	client.Files = map[string][]byte{"/loopback": []byte(
		"{current-context: a, contexts: [{name: a, context: {cluster: b}}], clusters: [{name: b, cluster: {server: 'https://127.0.0.1:6443'}}]}")}
	for flags, want := range map[string]string{"--bind-address=10.0.0.1": "rejects-clients", "--bind-address=::": "", "--bind-address=10.0.0.1 --secure-port=1": ""} {
		if got := rulesOf(LostTrust(Node{api: side(api, ""), manager: client}, Node{api: side(api, flags), manager: client})); got != want {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func TestLostTrust(t *testing.T) {
	node := func(apiFlags, managerFlags, etcdFlags string) Node {
		return Node{api: side(api, oldKey+" --etcd-certfile=/old.crt "+apiFlags), manager: side(manager, managerFlags), member: side(member, etcdFlags)}
	}
	const signs = "--service-account-private-key-file="
	before := node("", signs+"/old.key", "--trusted-ca-file=/old.crt")
	for _, test := range []struct {
		after Node
		want  string
	}{
		{node("", signs+"/new.key", "--trusted-ca-file=/old.crt"), "rejects-tokens"},
		{node(newKey, signs+"/new.key", "--trusted-ca-file=/old.crt"), ""},
		{node("--etcd-certfile=/new.crt", signs+"/old.key", "--trusted-ca-file=/old.crt"), "rejects-clients"},
		{node("--etcd-certfile=/new.crt", signs+"/old.key", "--trusted-ca-file=/both.crt"), ""},
	} {
		if got := rulesOf(LostTrust(before, test.after)); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
		if got := LostTrust(test.after, test.after); len(got) > 0 {
			t.Errorf("what was already so is blamed on the edit: %v", got)
		}
	}
}
