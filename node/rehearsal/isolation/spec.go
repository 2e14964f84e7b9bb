// Package isolation runs a control plane in Linux namespaces of its own, and reports whether it works.
//
// Start runs kubestep again as a helper, which is process 1 of new mount, PID, network and IPC namespaces. The programs
// get copies of their files on a tmpfs, and a network with no way out. The helper exits when its standard input closes,
// so however kubestep ends, the kernel then removes every process, mount and copy.
package isolation

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kubestep/cluster"
	"kubestep/cluster/etcd"
	"kubestep/manifest"
)

// HelperName is the program name under which kubestep acts as the helper.
const HelperName = "kubestep-rehearsal"

// These addresses of the private network stand for what is outside the node.
const (
	SubstituteEtcd     = "http://127.0.0.1:23791"
	substituteEtcdPeer = "http://127.0.0.1:23792"
	SubstituteWebhook  = "http://127.0.0.1:23793"
)

// A Spec says what the helper runs.
type Spec struct {
	// Programs are in the order of manifest.Components.
	Programs []Program
	// Addresses are the node's. NodeIP is where probes go that name no host.
	Addresses []netip.Addr
	NodeIP    string
	// SubstituteEtcd says that the API server stores its data in an etcd of the helper's own.
	SubstituteEtcd bool
	// APIServer is the URL of the API server, and Token makes the helper its administrator.
	APIServer, Token string
	// OwnRoles says that a component's rights come from RBAC objects which only the real cluster has.
	OwnRoles bool
	// WithData says that etcd starts from the file at Helper.SnapshotPath.
	WithData bool
	Timeout  time.Duration
}

// A Program is the main container of a pod.
type Program struct {
	// Name is that of the pod's manifest.
	Name      string
	Component manifest.Component
	// Container has the probes and the limits.
	Container corev1.Container
	Image     Image
	Command   []string
	Env       map[string]string
	UID, GID  uint32
	Groups    []uint32
	Volumes   []Volume
	// Files are contents by path in the container. They take the place of what the volumes hold there.
	Files map[string][]byte
	// KMSEndpoints are the addresses at which the program expects KMS v2 plugins.
	KMSEndpoints []string

	// Election is set if the program must become a leader, and RunsControllers if it must then start the default ones.
	Election        *cluster.Election
	RunsControllers bool
	// IdleAtStart is how long the program may do nothing before it works.
	IdleAtStart time.Duration
	// Member is set for etcd. Its paths are those in the container.
	Member etcd.LocalMember
}

// An Image is what Helper.CopyImage has found in a container of an image.
type Image struct {
	Root string
	// LargeFiles are not copied. They are paths under which the helper can open them.
	LargeFiles []string
	Env        []string
	WorkingDir string
}

// A Volume is a volume mount.
type Volume struct {
	// OnNode is empty for a volume that starts empty.
	OnNode, InContainer string
	IsFile, ReadOnly    bool
}

// A Result is how a run ended. If neither Failure nor Err is set, the control plane worked.
type Result struct {
	Failure *Failure
	// Err says why the run shows nothing about the programs.
	Err string
	// StartTimes has an entry for each program that passed its probes, by its name.
	StartTimes map[string]time.Duration
	// Listed counts the resources that were listed in the data, and Unlisted names those that need a webhook.
	Listed   int
	Unlisted []string
}

// A Failure is a program that did not work.
type Failure struct {
	Name string
	// Exited says that it ended by itself. Otherwise Reason says what it failed to do.
	Exited bool
	Reason string
	Log    []string
}

func (f *Failure) Error() string { return f.Name + ": " + f.Reason }
