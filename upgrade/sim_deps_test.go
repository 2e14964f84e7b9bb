package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/cluster/skew"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/manifest/merge"
	"kubestep/node/kubelet"
	"kubestep/node/rehearsal"
	"kubestep/node/rehearsal/isolation"
	"kubestep/node/standin"
	"kubestep/node/systemd"
	"kubestep/upgrade/model"
	"kubestep/upgrade/steps"
	"kubestep/watch"
)

const simNodeName = "cp1"

func (n *simNode) deps() deps {
	return deps{
		Outside: steps.Outside{
			Etcd: n.etcd(), RunDir: filepath.Join(n.root, "run", "kubestep"),
			ConnectService: func(string, string) (steps.Service, error) { return simService{n}, nil },
			ReadFile: func(path string) model.NodeFile {
				return ask(n, func() model.NodeFile { return n.disk.nodeFile(path) })
			},
			ServedExpiry: func(context.Context, string) (time.Time, error) {
				return ask(n, func() time.Time { return n.servedExpiry() }), nil
			},
		},
		fs: n.disk,
		openNode: func() (nodeClient, kubelet.Config, error) {
			return simRuntime{n}, kubelet.Config{NodeName: simNodeName}, nil
		},
		connect: func(cluster.Options) (clusterClient, error) { return simCluster{n}, nil },
		findKubeadm: func(context.Context, ...string) ([]kubeadm.Binary, error) {
			return []kubeadm.Binary{{Path: "kubeadm-1.33", Version: version("1.33.5")}, {Path: "kubeadm", Version: version("1.34.3")}}, nil
		},
		newerDefaults: func(kubeadm.Binary, context.Context, kubeadm.Inputs, manifest.File) (merge.Result, error) {
			return merge.Result{}, nil
		},
		journal: func(systemd.Priority, string, systemd.Fields) error { return nil },
		runHook: func(_ context.Context, command string, _ []string) (string, error) {
			return "", n.effect("hook "+command, func() error {
				if command == putBack && !n.kubelet.serves(manifest.APIServer) && n.kubelet.now.After(n.lastFault) {
					n.failf("the node was put back into the balancer while its API server is down")
				}
				n.outOfBalancer = command == leaveBalancer
				return nil
			})
		},
	}
}

// The hooks that the simulation understands.
const leaveBalancer, joinBalancer, putBack = "leave the balancer", "join the balancer", "join it if the API serves"

var balancerHooks = model.Options{APIHooks: model.APIHooks{BeforeDown: leaveBalancer, AfterUp: putBack}}

// ask reads the node as it is now.
func ask[T any](n *simNode, question func() T) T {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.kubelet.catchUp()
	return question()
}

type simRuntime struct{ *simNode }

func (simRuntime) Follow(string) (journalErr, inotifyErr error) { return nil, nil }
func (simRuntime) Close()                                       {}
func (n simRuntime) KubeletDown(context.Context) string         { return n.kubeletDown }

// Wait returns early only for what fsnotify and the journal announce. It takes at least 200 ms, to keep the tests quick.
func (n simRuntime) Wait(ctx context.Context, limit time.Duration) {
	const step = 200 * time.Millisecond
	before := ask(n.simNode, n.kubelet.signature)
	for waited := time.Duration(0); waited < max(limit, 1) && sleep(ctx, step) == nil; waited += step {
		if ask(n.simNode, n.kubelet.signature) != before {
			return
		}
	}
}

// Rehearse passes every pod, as for a fault that shows only on the real node, unless the test says otherwise.
func (n simRuntime) Rehearse(ctx context.Context, request rehearsal.Request) (rehearsal.Verdict, error) {
	run := func(_ context.Context, spec isolation.Spec, _ *rehearsal.Data) (isolation.Result, error) {
		result := isolation.Result{StartTimes: map[string]time.Duration{}}
		if n.rehearse != nil {
			result.Failure, result.Err = n.rehearse(spec)
		}
		for _, program := range spec.Programs {
			if result.Failure == nil {
				result.StartTimes[program.Name] = time.Second
			}
		}
		return result, nil
	}
	if n.rehearse == nil {
		request.Passes = nil // which keeps the file out of the effects that faults are injected at
	}
	return rehearsal.Rehearser{ImageID: n.ImageID, Run: run}.Rehearse(ctx, request)
}

func (simRuntime) CheckDetection(context.Context, []manifest.File) []lint.Finding { return nil }
func (simRuntime) ImageRisks(context.Context, []manifest.Image) []lint.Finding    { return nil }

func (n simRuntime) StandInFacts(manifest.File) standin.Facts {
	if n.large {
		return standin.Facts{AvailableMemory: 8 << 30, APIServerMemory: 2 << 30}
	}
	return standin.Facts{AvailableMemory: 8 << 30, APIServerMemory: 300 << 20}
}

func (n simRuntime) Observe(_ context.Context, probed ...manifest.File) watch.Observation {
	return ask(n.simNode, func() watch.Observation { return n.kubelet.observe(probed) })
}

func (n simRuntime) ImageID(_ context.Context, image manifest.Image) (string, error) {
	if ask(n.simNode, func() bool { return n.images[image] }) {
		return "id:" + string(image), nil
	}
	return "", nil
}

func (n simRuntime) Pull(_ context.Context, image manifest.Image) error {
	// Pulls are made in parallel. Spreading them out keeps the order of effects the same from run to run.
	time.Sleep(time.Duration(len(image)) * time.Millisecond)
	if slices.Contains(n.notInRegistry, image) {
		return errors.New("not found")
	}
	return n.effect("pull "+string(image), func() error { n.images[image] = true; return nil })
}

func (n simRuntime) Stop(_ context.Context, id string, grace time.Duration) error {
	return n.effect("stop a container", func() error {
		for _, p := range n.kubelet.pods {
			if c := p.running(); c != nil && c.ID == id {
				if p.component != manifest.APIServer && grace < 30*time.Second {
					n.failf("%s was denied its grace period", p.component)
				}
				timeout := model.DefaultShutdownTimeout
				if n.process.plan.planned.Record.OnlyAPIServer && !n.steered && n.oldestRequest < model.SlowRequest {
					timeout = model.IdleShutdownTimeout
				}
				if grace == 0 && n.kubelet.healthy(p) || grace == 0 && !p.stopping.IsZero() && time.Since(p.stopping) < timeout && time.Since(c.Started) > 5*time.Second {
					n.failf("the API server was killed before its shutdown timeout")
				}
				n.checkMayStop(p)
				p.exit(137)
			}
		}
		return nil
	})
}

func (n simRuntime) Remove(_ context.Context, id string) error {
	return n.effect("remove a container", func() error {
		for _, p := range n.kubelet.pods {
			if c := p.running(); c != nil && c.ID == id {
				n.failf("a running container was removed")
			}
			p.containers = slices.DeleteFunc(p.containers, func(c *watch.Container) bool { return c.ID == id })
		}
		return nil
	})
}

func (n simRuntime) RefusesConnections(_ context.Context, file manifest.File) bool {
	return ask(n.simNode, func() bool {
		return !slices.ContainsFunc(n.kubelet.pods, func(p *simPod) bool {
			return p.file.PodID() == file.PodID() && p.running() != nil && p.stopping.IsZero()
		})
	})
}

func (n simRuntime) KubeletAge() time.Duration {
	return ask(n.simNode, func() time.Duration { return time.Since(n.kubelet.started) })
}

func (n simRuntime) AwaitingSync(context.Context) bool {
	return ask(n.simNode, func() bool { return !n.kubelet.synced && !n.kubelet.claimsSync })
}

func (n simRuntime) RestartKubelet(context.Context) error {
	return n.effect("restart the kubelet", func() error {
		if n.kubelet.synced {
			n.failf("a working kubelet was restarted")
		}
		n.kubelet.restart()
		return nil
	})
}

func (n simRuntime) Steer(context.Context, manifest.File, manifest.File) (func(), error) {
	err := n.effect("steer", func() error {
		n.steered = true
		if p := n.kubelet.serving(standin.Name); p != nil {
			n.provedMinor = p.actsAs()
		} else {
			n.failf("connections were sent to a stand-in that does not serve")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return func() { ask(n.simNode, func() bool { n.steered = false; return true }) }, nil
}

var errNoAPI = errors.New("connection refused")

func (n *simNode) apiErr() error {
	if n.kubelet.serves(manifest.APIServer) || n.steered || n.peersUp() > 0 && n.hasQuorum() {
		return nil
	}
	return errNoAPI
}

func (n *simNode) writeErr() error {
	if n.noSpace {
		return cmp.Or(n.apiErr(), errors.New("database space exceeded"))
	}
	return n.apiErr()
}

func (n *simNode) apiEffect(what string, do func()) error {
	if err := ask(n, n.writeErr); err != nil {
		return err
	}
	return n.effect(what, func() error { do(); return nil })
}

type simService struct{ *simNode }

func (s simService) Hold(context.Context) error {
	return s.apiEffect("hold the Service", func() { s.serviceHeld = true })
}

func (simService) RenewHold(context.Context) error { return nil }

func (s simService) Release(context.Context) error {
	return s.apiEffect("release the Service", func() { s.serviceHeld = false })
}

// simCluster is the cluster's API and its lock.
type simCluster struct{ *simNode }

func (c simCluster) Inventory(context.Context) (*cluster.Inventory, error) {
	inv := &cluster.Inventory{Live: true, Nodes: []cluster.Node{{Name: simNodeName, ControlPlane: true, Kubelet: version("1.33.4")}}}
	return inv, ask(c.simNode, func() error {
		inv.Config = new(c.config)
		for _, p := range c.kubelet.pods {
			if c.kubelet.healthy(p) && manifest.Component(p.file.Pod.Name).IsKubernetes() {
				inv.Instances = append(inv.Instances, cluster.Instance{Member: cluster.Members(simNodeName, []manifest.File{p.file})[0], Ready: true})
			}
		}
		for _, peer := range c.peers {
			inv.Nodes = append(inv.Nodes, cluster.Node{Name: peer.name, ControlPlane: true, Kubelet: version("1.33.4")})
			for _, component := range manifest.Components()[1:] {
				member := skew.Member{Component: component, Node: peer.name, Version: version("1.33.4"), LocalOnly: component != manifest.APIServer}
				instance := cluster.Instance{Member: member, Ready: !peer.down}
				if peer.down {
					instance.Problem = "connection refused"
				}
				inv.Instances = append(inv.Instances, instance)
			}
		}
		if c.process.failInventory {
			c.process.failInventory = false
			return context.DeadlineExceeded
		}
		return c.apiErr()
	})
}

func (c simCluster) Check(_ context.Context, inv *cluster.Inventory, node string, _, _ manifest.Version) []lint.Finding {
	c.do(func() { c.process.checkedCluster = true })
	return inv.PeerFindings(node)
}

func (c simCluster) acquire(context.Context, string, string) (lease, error) {
	var taken error
	err := c.apiEffect("take the lock", func() { taken, c.process.holdsLock = c.otherNode, c.otherNode == nil })
	if err != nil || taken != nil {
		return nil, cmp.Or(err, taken)
	}
	return c, nil
}

func (c simCluster) Held() bool { return ask(c.simNode, func() bool { return c.process.holdsLock }) }

func (simCluster) ReleaseUnfinished(context.Context) error { return nil }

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

func (simCluster) Reload(string) error                           { return nil }
func (simCluster) TokenKeys(context.Context) ([]string, error)   { return nil, nil }
func (simCluster) KubeletConfig(context.Context) ([]byte, error) { return nil, nil }

func (c simCluster) ReadBaseline(context.Context, cluster.Local) (cluster.Baseline, error) {
	return cluster.Baseline{Abilities: []cluster.Ability{cluster.HasSameData, cluster.ServesKubelet}, Token: "secret"}, c.baselineErr
}

// CheckReady is asked only of an API server that does not pass its probes.
func (simCluster) CheckReady(context.Context, cluster.Local) error {
	return errors.New("it is not ready")
}

func (c simCluster) OldestRequest(context.Context, cluster.Local) (time.Duration, error) {
	if !ask(c.simNode, func() bool { return c.kubelet.serves(manifest.APIServer) }) {
		return 0, errNoAPI
	}
	return c.oldestRequest, nil
}

func (c simCluster) Confirm(_ context.Context, local cluster.Local, ability cluster.Ability, _ cluster.Baseline) error {
	return ask(c.simNode, func() error {
		for _, p := range c.kubelet.pods {
			if cluster.ServerURL([]manifest.File{p.file}) != local.Server || p.running() == nil {
				continue
			}
			if p.version.Patch == refusesKubelet && ability == cluster.ServesKubelet || p.version.Patch == lacksKey && ability == cluster.ReadsSecrets {
				return &cluster.LossError{Ability: ability, Err: errors.New("it says so")}
			}
		}
		return c.apiErr()
	})
}

func (c simCluster) Prove(ctx context.Context, elections ...cluster.Election) ([]cluster.Leader, error) {
	if err := ask(c.simNode, c.writeErr); err != nil {
		return nil, &cluster.ProofError{Components: []manifest.Component{manifest.APIServer}, Err: err}
	}
	for _, election := range elections {
		if _, err := c.AwaitLeader(ctx, election); err != nil {
			return nil, &cluster.ProofError{Components: []manifest.Component{election.Component}, Err: err}
		}
	}
	return nil, nil
}

// Leader has whichever process is healthy hold the lease, and otherwise one that died a moment ago.
func (c simCluster) Leader(_ context.Context, e cluster.Election) (leader cluster.Leader, err error) {
	component := e.Component
	return leader, ask(c.simNode, func() error {
		leader = cluster.Leader{Component: component, Node: simNodeName, Identity: "dead", Renewed: time.Now().Add(-5 * time.Second)}
		if p := c.kubelet.serving(component); p != nil {
			leader.Identity, leader.Renewed = p.running().ID, c.kubelet.now
		}
		return c.apiErr()
	})
}

func (c simCluster) AwaitLeader(_ context.Context, e cluster.Election) (cluster.Leader, error) {
	component := e.Component
	return cluster.Leader{}, ask(c.simNode, func() error {
		if p := c.kubelet.serving(component); (p == nil || p.version.Patch == neverLeads) && c.peersUp() == 0 {
			return fmt.Errorf("%s has no leader", component)
		}
		return c.writeErr()
	})
}

func (c simCluster) ExpireLeader(_ context.Context, e cluster.Election, observed cluster.Leader) (bool, error) {
	return true, c.apiEffect("free a lease", func() {
		c.onLeaseFreed(e.Component)
		if observed.Identity != "dead" {
			c.failf("a live leader's lease was freed")
		}
	})
}

func (simCluster) FinishOptions(_ context.Context, _ *cluster.Inventory, v manifest.Version) (kubeadm.FinishOptions, error) {
	return kubeadm.FinishOptions{Version: v}, nil
}

func (c simCluster) Finish(context.Context, string, kubeadm.Binary, kubeadm.FinishOptions) (string, error) {
	return "", c.apiEffect("finish", func() {})
}
