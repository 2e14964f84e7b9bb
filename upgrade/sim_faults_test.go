package upgrade

import (
	"slices"
	"strings"
	"syscall"
	"time"

	"kubestep/manifest"
)

// A fault happens at one effect, counted from 1, or else some time after the command began.
type fault struct {
	kind  faultKind
	at    int
	after time.Duration
}

type faultKind string

// These faults come just before an effect.
const (
	sigkill        faultKind = "SIGKILL"
	powerCut       faultKind = "power cut"
	oneError       faultKind = "error"
	diskFull       faultKind = "full disk"
	kubeletRestart faultKind = "kubelet restart"
)

// These come just after one, so that the command has had a chance to see them.
const (
	peerFails      faultKind = "a peer fails"
	lockLost       faultKind = "the lock is lost"
	inventoryFails faultKind = "the next inventory fails"
	apiServerExits faultKind = "the API server exits"
	etcdExits      faultKind = "etcd exits"
)

var (
	processFaults = []faultKind{sigkill, powerCut, oneError, diskFull, kubeletRestart}
	clusterFaults = []faultKind{peerFails, lockLost, inventoryFails, apiServerExits, etcdExits}
)

func (n *simNode) injectBefore(effect string) (err error) {
	for _, f := range n.process.faults {
		if f.at == len(n.process.effects) && slices.Contains(processFaults, f.kind) {
			n.inject(f.kind, "before "+effect)
			if f.kind == oneError {
				err = syscall.EIO
			}
		}
	}
	switch {
	case n.process.dead:
		return errDead
	case n.process.diskFull && (strings.HasPrefix(effect, "create") || effect == "snapshot"):
		return syscall.ENOSPC
	}
	return err
}

func (n *simNode) injectAfter(effect string) {
	for _, f := range n.process.faults {
		if f.at == len(n.process.effects) && slices.Contains(clusterFaults, f.kind) {
			n.inject(f.kind, "after "+effect)
		}
	}
}

// injectDueFaults injects the faults whose time has come.
func (n *simNode) injectDueFaults() {
	for i, f := range n.process.faults {
		if f.after > 0 && n.kubelet.now.Sub(n.process.started) >= f.after {
			n.process.faults[i].after = 0
			n.inject(f.kind, "")
		}
	}
}

func (n *simNode) inject(kind faultKind, when string) {
	n.tracef("*** %s %s", kind, when)
	n.lastFault = n.kubelet.now
	exit := func(component manifest.Component) {
		for _, p := range n.kubelet.pods {
			if p.file.Pod.Name == string(component) && p.running() != nil {
				p.exit(137)
				p.restartAt = n.kubelet.now.Add(time.Second)
			}
		}
	}
	switch kind {
	case sigkill, powerCut:
		n.process.dead, n.steered = true, false
		n.process.powerCut = n.process.powerCut || kind == powerCut
		n.process.kill()
	case diskFull:
		n.process.diskFull = true
	case kubeletRestart:
		n.kubelet.restart()
	case peerFails:
		if i := slices.IndexFunc(n.peers, func(peer *simPeer) bool { return !peer.down }); i >= 0 {
			n.peers[i].down = true
		}
	case lockLost:
		n.process.holdsLock = false
	case inventoryFails:
		n.process.failInventory = true
	case apiServerExits:
		exit(manifest.APIServer)
	case etcdExits:
		exit(manifest.Etcd)
	}
}

func (n *simNode) repairPeers() {
	n.do(func() {
		for _, peer := range n.peers {
			peer.down = false
		}
	})
}
