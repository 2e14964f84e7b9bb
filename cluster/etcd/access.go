// Package etcd inspects an etcd cluster, checks whether a member may change version, and takes and restores snapshots.
// It needs no etcdctl.
package etcd

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

// Access says how to reach a cluster from this node. Paths are the host's.
type Access struct {
	// Endpoints are the local member's client URLs or, for an external cluster, any member's.
	Endpoints []string
	// Fallbacks are other members' client URLs, tried when no endpoint lists the members.
	Fallbacks []string
	CAFile    string
	// Clients are tried in order. The first one that can be read and has not expired is used.
	Clients []KeyPair
	// Member is zero for an external cluster.
	Member LocalMember
}

// KeyPair is a client certificate and its key.
type KeyPair struct{ CertFile, KeyFile string }

// LocalMember is this node's member, as its manifest describes it.
type LocalMember struct {
	Name     string
	PeerURLs []string
	DataDir  string
	// WALDir is empty unless --wal-dir moves the log out of the data directory.
	WALDir string
	// InitialPeers are the other members named in --initial-cluster. etcd ignores
	// that flag once it has data, so they may be long out of date.
	InitialPeers []string
	// Joins says that --initial-cluster-state is "existing": with no data, the member asks its peers for theirs.
	Joins bool
}

func (m LocalMember) exists() bool { return m.DataDir != "" }

func (m LocalMember) is(other Member) bool {
	return slices.ContainsFunc(other.PeerURLs, func(u string) bool { return slices.Contains(m.PeerURLs, u) })
}

// Local reads how to reach a stacked member from its manifest. It opens no file.
func Local(etcd manifest.File) (Access, error) {
	if etcd.Err != nil {
		return Access{}, fmt.Errorf("%s: %w", etcd.Name(), etcd.Err)
	}
	flags := etcdFlags{etcd}
	if flags.get("config-file") != "" {
		return Access{}, fmt.Errorf("%s: etcd is set up by --config-file, which kubestep does not read; "+
			"move the settings into flags", etcd.Name())
	}
	member, err := flags.member()
	if err != nil {
		return Access{}, err
	}
	access := Access{Member: member, CAFile: flags.hostPath("trusted-ca-file")}
	listen := cmp.Or(flags.get("listen-client-urls"), "http://localhost:2379")
	access.Endpoints = clientURLs(listen + "," + flags.get("advertise-client-urls"))
	if len(access.Endpoints) == 0 {
		return Access{}, fmt.Errorf("%s: --listen-client-urls has no http or https URL", etcd.Name())
	}
	access.Fallbacks = flags.peersClientURLs(member.Name)

	if access.CAFile != "" {
		dir := filepath.Dir(access.CAFile)
		for _, name := range []string{"healthcheck-client", "../apiserver-etcd-client"} {
			stem := filepath.Join(dir, name)
			access.Clients = append(access.Clients, KeyPair{stem + ".crt", stem + ".key"})
		}
	}
	// A peer certificate also works as a client certificate, and some installers provide nothing else.
	peer := KeyPair{flags.hostPath("peer-cert-file"), flags.hostPath("peer-key-file")}
	if peer.CertFile != "" && peer.KeyFile != "" {
		access.Clients = append(access.Clients, peer)
	}
	return access, nil
}

// External reads how the API server reaches its etcd. It opens no file.
func External(apiServer manifest.File) (Access, error) {
	if apiServer.Err != nil {
		return Access{}, fmt.Errorf("%s: %w", apiServer.Name(), apiServer.Err)
	}
	servers, _ := apiServer.Flag("etcd-servers")
	access := Access{Endpoints: clientURLs(servers)}
	if len(access.Endpoints) == 0 {
		return Access{}, fmt.Errorf("%s: --etcd-servers has no http or https URL", apiServer.Name())
	}
	var client KeyPair
	for _, file := range []struct {
		flag string
		path *string
	}{{"etcd-cafile", &access.CAFile}, {"etcd-certfile", &client.CertFile}, {"etcd-keyfile", &client.KeyFile}} {
		value, _ := apiServer.Flag(file.flag)
		if value == "" {
			continue
		}
		path, mounted := apiServer.HostPath(value)
		if !mounted {
			return Access{}, fmt.Errorf("%s: --%s=%s is not on a hostPath volume", apiServer.Name(), file.flag, value)
		}
		*file.path = path
	}
	if client != (KeyPair{}) {
		access.Clients = []KeyPair{client}
	}
	return access, nil
}

// etcdFlags reads etcd's settings, each of which may also be an ETCD_* variable.
type etcdFlags struct{ manifest.File }

func (f etcdFlags) get(name string) string {
	if value, ok := f.Flag(name); ok {
		return value
	}
	return argv.Environment(f.Container())["ETCD_"+strings.ToUpper(strings.ReplaceAll(name, "-", "_"))]
}

func (f etcdFlags) hostPath(name string) string {
	if f.get(name) == "" {
		return ""
	}
	path, _ := f.HostPath(f.get(name))
	return path
}

func (f etcdFlags) member() (LocalMember, error) {
	m := LocalMember{
		Name:     cmp.Or(f.get("name"), "default"),
		PeerURLs: strings.Split(cmp.Or(f.get("initial-advertise-peer-urls"), "http://localhost:2380"), ","),
		WALDir:   f.hostPath("wal-dir"),
		Joins:    f.get("initial-cluster-state") == "existing",
	}
	dataDir := cmp.Or(f.get("data-dir"), m.Name+".etcd")
	m.DataDir, _ = f.HostPath(dataDir)
	const notPersistent = "%s: %s is not on a hostPath volume, so a new pod would start without it"
	if m.DataDir == "" {
		return LocalMember{}, fmt.Errorf(notPersistent, f.Name(), "the data directory "+dataDir)
	}
	if walDir := f.get("wal-dir"); walDir != "" && m.WALDir == "" {
		return LocalMember{}, fmt.Errorf(notPersistent, f.Name(), "--wal-dir="+walDir)
	}
	if m.WALDir == filepath.Join(m.DataDir, "member", "wal") {
		m.WALDir = ""
	}
	for entry := range strings.SplitSeq(f.get("initial-cluster"), ",") {
		if name, _, ok := strings.Cut(entry, "="); ok && name != m.Name {
			m.InitialPeers = appendNew(m.InitialPeers, name)
		}
	}
	return m, nil
}

// peersClientURLs guesses the other members' client URLs. It assumes that all use the same port, as with kubeadm.
func (f etcdFlags) peersClientURLs(self string) []string {
	advertised := clientURLs(f.get("advertise-client-urls"))
	if len(advertised) == 0 {
		return nil
	}
	own, err := url.Parse(advertised[0])
	if err != nil {
		return nil
	}
	var urls []string
	for entry := range strings.SplitSeq(f.get("initial-cluster"), ",") {
		name, peer, _ := strings.Cut(entry, "=")
		if u, err := url.Parse(peer); err == nil && name != self && u.Hostname() != "" {
			urls = appendNew(urls, own.Scheme+"://"+net.JoinHostPort(u.Hostname(), own.Port()))
		}
	}
	return urls
}

// clientURLs keeps the URLs of a list that can be dialled from the host.
func clientURLs(list string) []string {
	loopback := map[string]string{"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
	var urls []string
	for text := range strings.SplitSeq(list, ",") {
		u, err := url.Parse(strings.TrimSpace(text))
		if err != nil || (u.Scheme != "http" && u.Scheme != "https") {
			continue
		}
		if host, wildcard := loopback[u.Hostname()]; wildcard {
			u.Host = net.JoinHostPort(host, u.Port())
		}
		urls = appendNew(urls, (&url.URL{Scheme: u.Scheme, Host: u.Host}).String())
	}
	return urls
}

func appendNew[T comparable](list []T, items ...T) []T {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
