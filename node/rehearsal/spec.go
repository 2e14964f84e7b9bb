package rehearsal

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"kubestep/cluster"
	"kubestep/manifest"
	"kubestep/node/rehearsal/isolation"
)

// Node is what a rehearsal needs to know of the node.
type Node struct {
	Name, IP  string
	Addresses []netip.Addr
	// Hosts is its /etc/hosts.
	Hosts []byte
}

// has reports whether a host is plainly this node. A name may need a DNS server, which a rehearsal cannot reach.
func (n Node) has(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return host == "localhost" || ip.IsLoopback() || slices.Contains(n.Addresses, ip)
}

// A setup is the Spec for some pods, with what it cannot show of them.
type setup struct {
	isolation.Spec
	node Node
	// live is the manifest of the API server that works now, if one does.
	live         manifest.File
	pods         []Pod
	notRehearsed []note
}

// A note is about a pod, or about the first of its arguments that contains a text.
type note struct {
	file              manifest.File
	argument, message string
}

func (s *setup) leaveOut(file manifest.File, argument, format string, args ...any) {
	s.notRehearsed = append(s.notRehearsed, note{file, argument, fmt.Sprintf(format, args...)})
}

// newSetup changes the pods as little as it takes for them to run alone.
func newSetup(pods []Pod, node Node, live manifest.File) *setup {
	s := &setup{node: node, live: live, Spec: isolation.Spec{Addresses: node.Addresses, NodeIP: node.IP}}
	// Probes go to the advertised address, which may reach the node through NAT.
	advertised, _ := live.Flag("advertise-address")
	if ip, err := netip.ParseAddr(advertised); err == nil && ip.IsGlobalUnicast() && !node.has(advertised) {
		s.Addresses = append(slices.Clone(s.Addresses), ip)
	}
	var programs []*program
	for _, component := range manifest.Components() {
		for _, pod := range pods {
			if pod.Component() != component {
				continue
			}
			p, err := newProgram(pod, node)
			if err == nil {
				err = s.adapt(p, programs)
			}
			if err != nil {
				s.leaveOut(pod.File, "", "%s was not rehearsed: %v", pod.Pod.Name, err)
				continue
			}
			programs, s.pods, s.Programs = append(programs, p), append(s.pods, pod), append(s.Programs, p.Program)
		}
	}
	return s
}

func (s *setup) adapt(p *program, earlier []*program) error {
	second := slices.ContainsFunc(earlier, func(other *program) bool { return other.Component == p.Component })
	switch {
	case p.Component == manifest.Scheduler || p.Component == manifest.ControllerManager:
		if s.APIServer == "" {
			return errors.New("it needs the API server, which was not")
		}
		s.adaptClient(p)
		s.OwnRoles = s.OwnRoles || second
	case second:
		return fmt.Errorf("it is a second %s", p.Component)
	case p.Component == manifest.Etcd:
		return adaptEtcd(p)
	case p.flag("service-account-signing-endpoint") != "":
		return errors.New("it cannot start without its external signer of tokens")
	case p.usesKMSv1():
		return errors.New("it cannot become ready without its KMS v1 plugin")
	default:
		s.adaptAPIServer(p, len(earlier) > 0)
	}
	return nil
}

// adaptEtcd makes the member a cluster of its own.
func adaptEtcd(p *program) error {
	if p.flag("config-file") != "" {
		return errors.New("it takes its settings from --config-file")
	}
	member := &p.Member
	member.Name = cmp.Or(p.flag("name"), "default")
	member.PeerURLs = strings.Split(cmp.Or(p.flag("initial-advertise-peer-urls"), "http://localhost:2380"), ",")
	member.DataDir = p.file.AbsPath(cmp.Or(p.flag("data-dir"), member.Name+".etcd"))
	if walDir := p.flag("wal-dir"); walDir != "" {
		member.WALDir = p.file.AbsPath(walDir)
	}
	// Even a single member lets up to two election timeouts pass before it elects itself.
	milliseconds, _ := strconv.Atoi(p.flag("election-timeout"))
	p.IdleAtStart = 2 * time.Duration(milliseconds) * time.Millisecond
	p.set("initial-cluster", member.Name+"="+strings.Join(member.PeerURLs, ","+member.Name+"="))
	p.set("initial-cluster-state", "new")
	return nil
}

func (s *setup) adaptAPIServer(p *program, hasEtcd bool) {
	host := "127.0.0.1"
	if ip, err := netip.ParseAddr(p.flag("bind-address")); err == nil && !ip.IsUnspecified() {
		host = ip.String()
	} else if p.flag("advertise-address") == "" {
		p.set("advertise-address", s.node.IP) // it would look for the default route
	}
	s.APIServer, s.Token = "https://"+net.JoinHostPort(host, securePort(p.file)), rand.Text()

	// An empty cluster has no binding for admin.conf, and the node may not have the CA's key.
	tokens, name := p.content("token-auth-file")
	if p.flag("token-auth-file") == "" {
		name = "/rehearsal-tokens.csv"
		p.set("token-auth-file", name)
	}
	p.Files[name] = fmt.Appendf(slices.Clone(tokens), "\n%s,rehearsal,rehearsal,system:masters\n", s.Token)

	local := slices.DeleteFunc(p.values("etcd-servers"), func(server string) bool {
		address, err := url.Parse(server)
		return err == nil && address.Host != "" && !s.node.has(address.Hostname())
	})
	if s.SubstituteEtcd = p.flag("etcd-servers") != "" && (!hasEtcd || len(local) == 0); s.SubstituteEtcd {
		p.set("etcd-servers", isolation.SubstituteEtcd)
		s.leaveOut(p.file, "etcd-servers", "the API server's etcd was not rehearsed: it got one of kubestep's own")
	} else if len(local) > 0 {
		p.set("etcd-servers", strings.Join(local, ","))
	}
	if p.flag("etcd-servers-overrides") != "" {
		p.unset("etcd-servers-overrides")
		s.leaveOut(p.file, "etcd-servers-overrides", "the other etcd clusters were not rehearsed")
	}
	s.substituteServices(p)
}

func securePort(apiServer manifest.File) string {
	port, _ := apiServer.Flag("secure-port")
	return cmp.Or(port, "6443")
}

func (s *setup) adaptClient(p *program) {
	election := cluster.ElectionWith(p.file, func(name string) []byte { return p.Files[p.file.AbsPath(name)] })
	if !election.Disabled {
		p.Election = &election
		s.OwnRoles = s.OwnRoles || election != cluster.DefaultElection(p.Component)
	}
	if p.Component == manifest.ControllerManager {
		controllers := p.values("controllers")
		p.RunsControllers = len(controllers) == 0 || slices.Contains(controllers, "*")
		// At the default rate, it takes seconds just to create the controllers' service accounts.
		for _, flag := range []string{"kube-api-qps", "kube-api-burst"} {
			if p.flag(flag) == "" {
				p.set(flag, "1000")
			}
		}
		if provider := p.flag("cloud-provider"); provider != "" {
			s.leaveOut(p.file, "cloud-provider", "the cloud provider was not rehearsed")
		}
	}
	s.bypassLoadBalancer(p)
}
