package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/cluster/kubeadm"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/node/imagecheck"
	"kubestep/node/kubelet"
	"kubestep/node/standin"
	"kubestep/node/systemd"
	"kubestep/watch"
)

const simNodeName = "cp1"

func (w *world) outside() outside {
	return outside{
		fs: w.disk, runDir: filepath.Join(w.root, "run", "kubestep"),
		openNode: func() (machine, kubelet.Config, error) { return simNode{w}, kubelet.Config{NodeName: simNodeName}, nil },
		connect:  func(cluster.Options) (clusterAPI, error) { return simCluster{w}, nil },
		service:  func(string, string) (serviceHold, error) { return simService{w}, nil },
		etcd:     etcdStore{w.inspectEtcd, w.etcdRejoined, w.etcdCanRead, w.snapshotEtcd, w.verifySnapshot, w.restoreSnapshot},
		findKubeadm: func(context.Context, ...string) ([]kubeadm.Binary, error) {
			return []kubeadm.Binary{{Path: "kubeadm", Version: version("1.34.3")}}, nil
		},
		renewCerts: func(kubeadm.Binary, context.Context, string) (string, error) {
			return "", w.effect("renew certificates", func() error { return nil })
		},
		journal: func(systemd.Priority, string, systemd.Fields) error { return nil },
		runHook: func(_ context.Context, command string, _ []string) (string, error) {
			return "", w.effect("hook "+command, func() error { w.drained = command == "drain"; return nil })
		},
	}
}

// ask reads the world as it is now.
func ask[T any](w *world, question func() T) T {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.kubelet.catchUp()
	return question()
}

type simNode struct{ *world }

func (simNode) Follow(string) (journalErr, inotifyErr error) { return nil, nil }
func (simNode) Close()                                       {}
func (simNode) KubeletDown(context.Context) string           { return "" }

func (simNode) Wait(ctx context.Context, limit time.Duration) {
	_ = sleep(ctx, max(limit, 200*time.Millisecond))
}

func (simNode) Try(context.Context, manifest.File) (imagecheck.Verdict, error) {
	return imagecheck.Verdict{}, nil
}

func (simNode) StandInFacts(manifest.File) standin.Facts {
	return standin.Facts{AvailableMemory: 8 << 30, APIServerMemory: 300 << 20}
}

func (n simNode) Observe(_ context.Context, probed ...manifest.File) watch.Observation {
	return ask(n.world, func() watch.Observation { return n.kubelet.observe(probed) })
}

func (n simNode) ImageID(_ context.Context, image manifest.Image) (string, error) {
	if ask(n.world, func() bool { return n.images[image] }) {
		return "id:" + string(image), nil
	}
	return "", nil
}

func (n simNode) Pull(_ context.Context, image manifest.Image) error {
	// Pulls are made in parallel. Spreading them out keeps the order of effects the same from run to run.
	time.Sleep(time.Duration(len(image)) * time.Millisecond)
	return n.effect("pull "+string(image), func() error { n.images[image] = true; return nil })
}

func (n simNode) Stop(_ context.Context, id string, grace time.Duration) error {
	return n.effect("stop a container", func() error {
		for _, p := range n.kubelet.pods {
			if c := p.running(); c != nil && c.ID == id {
				if p.component != manifest.APIServer && grace < 30*time.Second {
					n.broken("%s was denied its grace period", p.component)
				}
				if grace == 0 && n.kubelet.healthy(p) || grace == 0 && !p.stopping.IsZero() && time.Since(p.stopping) < defaultDrain && time.Since(c.Started) > 5*time.Second {
					n.broken("the API server was killed before it had drained")
				}
				p.exit(137)
			}
		}
		return nil
	})
}

func (n simNode) Remove(_ context.Context, id string) error {
	return n.effect("remove a container", func() error {
		for _, p := range n.kubelet.pods {
			if c := p.running(); c != nil && c.ID == id {
				n.broken("a running container was removed")
			}
			p.containers = slices.DeleteFunc(p.containers, func(c *watch.Container) bool { return c.ID == id })
		}
		return nil
	})
}

func (n simNode) Refusing(_ context.Context, file manifest.File) bool {
	return ask(n.world, func() bool {
		return !slices.ContainsFunc(n.kubelet.pods, func(p *simPod) bool {
			return p.file.PodID() == file.PodID() && p.running() != nil && p.stopping.IsZero()
		})
	})
}

func (n simNode) KubeletAge() time.Duration {
	return ask(n.world, func() time.Duration { return time.Since(n.kubelet.started) })
}

func (n simNode) AwaitingSync(context.Context) bool {
	return ask(n.world, func() bool { return !n.kubelet.synced && !n.kubelet.claimsSync })
}

func (n simNode) RestartKubelet(context.Context) error {
	return n.effect("restart the kubelet", func() error {
		if n.kubelet.synced {
			n.broken("a working kubelet was restarted")
		}
		n.kubelet.restart()
		return nil
	})
}

func (n simNode) Steer(context.Context, manifest.File, manifest.File) (func(), error) {
	err := n.effect("steer", func() error {
		if n.steered = true; !n.kubelet.serves(standin.Name) {
			n.broken("connections were steered to a stand-in that does not serve")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return func() { ask(n.world, func() bool { n.steered = false; return true }) }, nil
}

var errNoAPI = errors.New("connection refused")

func (w *world) apiErr() error {
	if w.kubelet.serves(manifest.APIServer) || w.steered {
		return nil
	}
	return errNoAPI
}

func (w *world) apiEffect(what string, do func()) error {
	if err := ask(w, w.apiErr); err != nil {
		return err
	}
	return w.effect(what, func() error { do(); return nil })
}

type simService struct{ *world }

func (s simService) Hold(context.Context) error {
	return s.apiEffect("hold the Service", func() { s.serviceHeld = true })
}

func (s simService) Release(context.Context) error {
	return s.apiEffect("release the Service", func() { s.serviceHeld = false })
}

// simCluster is the API of a cluster of one node, and its lock.
type simCluster struct{ *world }

func (c simCluster) Inventory(context.Context) (*cluster.Inventory, error) {
	inv := &cluster.Inventory{Live: true, Nodes: []cluster.Node{{Name: simNodeName, ControlPlane: true, Kubelet: version("1.33.4")}}}
	return inv, ask(c.world, func() error {
		inv.Config = new(c.config)
		for _, p := range c.kubelet.pods {
			if c.kubelet.healthy(p) && manifest.Component(p.file.Pod.Name).IsKubernetes() {
				inv.Instances = append(inv.Instances, cluster.Instance{Member: cluster.Members(simNodeName, []manifest.File{p.file})[0], Ready: true})
			}
		}
		return c.apiErr()
	})
}

func (simCluster) Check(context.Context, *cluster.Inventory, string, manifest.Version, manifest.Version) []lint.Finding {
	return nil
}

func (c simCluster) lock(context.Context, string, string) (clusterLock, error) {
	var taken error
	if err := c.apiEffect("take the lock", func() { taken = c.otherNode }); err != nil || taken != nil {
		return nil, cmp.Or(err, taken)
	}
	return c, nil
}

func (simCluster) Held() bool                  { return true }
func (simCluster) Leave(context.Context) error { return nil }

func (c simCluster) Mark(_ context.Context, run string) error {
	return c.apiEffect("mark the lock", func() { c.mark = run })
}

func (c simCluster) Release(context.Context) error {
	return c.apiEffect("release the lock", func() { c.mark = "" })
}

func (c simCluster) SetConfig(_ context.Context, changes ...kubeadm.Change) (bool, error) {
	return true, c.apiEffect("set kubeadm-config", func() {
		fields := map[kubeadm.Field]*string{
			kubeadm.KubernetesVersion: &c.config.KubernetesVersion, kubeadm.ImageRepository: &c.config.ImageRepository,
			kubeadm.EtcdImageTag: &c.config.Etcd.Local.ImageTag, kubeadm.EtcdImageRepository: &c.config.Etcd.Local.ImageRepository,
		}
		for _, change := range changes {
			*fields[change.Field] = change.To
		}
	})
}

func (c simCluster) Prove(ctx context.Context) ([]cluster.Leader, error) {
	_, errManager := c.AwaitLeader(ctx, manifest.ControllerManager)
	_, errScheduler := c.AwaitLeader(ctx, manifest.Scheduler)
	return nil, errors.Join(errManager, errScheduler)
}

// Leader has whichever process is healthy hold the lease, and otherwise one that died a moment ago.
func (c simCluster) Leader(_ context.Context, component manifest.Component) (leader cluster.Leader, err error) {
	return leader, ask(c.world, func() error {
		leader = cluster.Leader{Component: component, Node: simNodeName, Identity: "dead", Renewed: time.Now().Add(-5 * time.Second)}
		if p := c.kubelet.serving(component); p != nil {
			leader.Identity, leader.Renewed = p.running().ID, c.kubelet.now
		}
		return c.apiErr()
	})
}

func (c simCluster) AwaitLeader(_ context.Context, component manifest.Component) (cluster.Leader, error) {
	return cluster.Leader{}, ask(c.world, func() error {
		if !c.kubelet.serves(component) {
			return fmt.Errorf("%s has no leader", component)
		}
		return c.apiErr()
	})
}

func (c simCluster) ExpireLeader(_ context.Context, _ manifest.Component, observed cluster.Leader) (bool, error) {
	return true, c.apiEffect("free a lease", func() {
		if observed.Identity != "dead" {
			c.broken("a live leader's lease was freed")
		}
	})
}

func (simCluster) FinishOptions(_ context.Context, _ *cluster.Inventory, v manifest.Version) (kubeadm.FinishOptions, error) {
	return kubeadm.FinishOptions{Version: v}, nil
}

func (c simCluster) Finish(context.Context, string, kubeadm.Binary, kubeadm.FinishOptions) (string, error) {
	return "", c.apiEffect("finish", func() {})
}

// The simulated etcd's data is one file that holds its cluster version. So is a snapshot.
func (w *world) etcdVersionFile() string { return filepath.Join(w.root, "etcd", "member", "version") }

func (w *world) etcdData() manifest.Version {
	v, _ := manifest.ParseVersion(string(w.disk.read(w.etcdVersionFile())))
	return v
}

func (w *world) inspectEtcd(context.Context, etcd.Access) (etcd.Cluster, error) {
	return ask(w, func() etcd.Cluster {
		member := etcd.Member{Name: simNodeName, Local: true, Health: etcd.Stopped}
		if p := w.kubelet.serving(manifest.Etcd); p != nil {
			member.Health, member.Version = etcd.Healthy, p.version
			member.Version.Suffix = ""
		}
		data := w.etcdData()
		return etcd.Cluster{Version: manifest.Version{Major: data.Major, Minor: data.Minor}, Members: []etcd.Member{member}}
	}), nil
}

func (w *world) etcdRejoined(context.Context, etcd.Access, manifest.Version) error {
	if ask(w, func() bool { return w.kubelet.serves(manifest.Etcd) }) {
		return nil
	}
	return errNoAPI
}

func (w *world) etcdCanRead(_ context.Context, _ etcd.Access, old manifest.Version) (bool, string, error) {
	data := ask(w, w.etcdData)
	return old.MinorsAfter(data) >= 0, "the data is at " + data.Series(), nil
}

func (w *world) snapshotEtcd(_ context.Context, _ etcd.Access, path string) (etcd.Info, error) {
	return etcd.Info{}, w.effect("snapshot", func() error {
		w.disk.put(path, w.disk.read(w.etcdVersionFile()), 0o600)
		w.snapshots++
		return nil
	})
}

func (w *world) verifySnapshot(path string) (etcd.Info, error) {
	data, err := os.ReadFile(path)
	v, _ := manifest.ParseVersion(string(data))
	return etcd.Info{
		Path: path, Taken: time.Now(), Needs: manifest.Version{Major: v.Major, Minor: v.Minor}, Kubernetes: true,
		Members: []etcd.Member{{Name: simNodeName, PeerURLs: []string{"http://127.0.0.1:2380"}}},
	}, err
}

func (w *world) restoreSnapshot(_ context.Context, snapshot string, _ etcd.Access, staging string) error {
	return w.effect("unpack the snapshot", func() error {
		w.disk.put(filepath.Join(staging, "member", "version"), w.disk.read(snapshot), 0o600)
		return nil
	})
}
