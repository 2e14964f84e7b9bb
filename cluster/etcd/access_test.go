package etcd

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
)

func TestAccess(t *testing.T) {
	mounts := map[string]string{"/var/lib/etcd": "/mnt/etcd", "/pki": "/etc/kubernetes/pki"}
	etcd := func(args ...string) manifest.File { return pod(t, "etcd", args, mounts) }
	apiServer := func(args ...string) manifest.File { return pod(t, "kube-apiserver", args, mounts) }
	pair := func(stem string) KeyPair {
		return KeyPair{"/etc/kubernetes/pki/" + stem + ".crt", "/etc/kubernetes/pki/" + stem + ".key"}
	}
	for _, test := range []struct {
		name    string
		read    func(manifest.File) (Access, error)
		file    manifest.File
		want    Access
		problem string
	}{
		{
			name: "a node that joined", read: Local,
			file: etcd("--name=cp2", "--data-dir=/var/lib/etcd", "--trusted-ca-file=/pki/etcd/ca.crt",
				"--peer-cert-file=/pki/etcd/peer.crt", "--peer-key-file=/pki/etcd/peer.key",
				"--listen-client-urls=https://127.0.0.1:2379,https://10.0.0.2:2379", "--advertise-client-urls=https://10.0.0.2:2379",
				"--initial-advertise-peer-urls=https://10.0.0.2:2380", "--initial-cluster=cp1=https://[fd00::1]:2380,cp2=https://10.0.0.2:2380"),
			want: Access{
				Endpoints: []string{"https://127.0.0.1:2379", "https://10.0.0.2:2379"},
				Fallbacks: []string{"https://[fd00::1]:2379"},
				CAFile:    "/etc/kubernetes/pki/etcd/ca.crt",
				Clients:   []KeyPair{pair("etcd/healthcheck-client"), pair("apiserver-etcd-client"), pair("etcd/peer")},
				Member:    LocalMember{Name: "cp2", PeerURLs: []string{"https://10.0.0.2:2380"}, DataDir: "/mnt/etcd", InitialPeers: []string{"cp1"}},
			},
		},
		{
			name: "variables, wildcards and defaults", read: Local,
			file: pod(t, "etcd", []string{"--wal-dir", "/var/lib/etcd/wal", "--listen-client-urls=unix://x,http://0.0.0.0:1,http://[::]:2"}, mounts,
				corev1.EnvVar{Name: "ETCD_DATA_DIR", Value: "/var/lib/etcd/data"}),
			want: Access{
				Endpoints: []string{"http://127.0.0.1:1", "http://[::1]:2"},
				Member:    LocalMember{Name: "default", PeerURLs: []string{"http://localhost:2380"}, DataDir: "/mnt/etcd/data", WALDir: "/mnt/etcd/wal"},
			},
		},
		{name: "data in the container", read: Local, file: etcd("--data-dir=/data"), problem: "/data is not on a hostPath"},
		{name: "log in the container", read: Local, file: etcd("--data-dir=/var/lib/etcd", "--wal-dir=/wal"), problem: "--wal-dir=/wal is not on a hostPath"},
		{name: "configuration file", read: Local, file: etcd("--config-file=/pki/etcd.yaml"), problem: "--config-file"},
		{name: "no pod", read: Local, file: manifest.Parse("etcd.yaml", []byte("{")), problem: "etcd.yaml"},
		{
			name: "external", read: External,
			file: apiServer("--etcd-servers=https://a:2379,https://b:2379/", "--etcd-cafile=/pki/ca.crt", "--etcd-certfile=/pki/c.crt", "--etcd-keyfile=/pki/c.key"),
			want: Access{Endpoints: []string{"https://a:2379", "https://b:2379"}, CAFile: "/etc/kubernetes/pki/ca.crt", Clients: []KeyPair{pair("c")}},
		},
		{name: "no servers", read: External, file: apiServer(), problem: "--etcd-servers"},
		{name: "CA not mounted", read: External, file: apiServer("--etcd-servers=https://a:2379", "--etcd-cafile=/ca.crt"), problem: "--etcd-cafile=/ca.crt"},
	} {
		t.Run(test.name, func(t *testing.T) {
			got, err := test.read(test.file)
			if test.problem != "" {
				wantError(t, err, test.problem)
				return
			}
			check(t, err)
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}
