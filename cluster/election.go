package cluster

import (
	"cmp"
	"os"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"kubestep/manifest"
)

// elected lists the components that use leader election.
var elected = []manifest.Component{manifest.ControllerManager, manifest.Scheduler}

// An Election names the Lease that a component uses for leader election.
type Election struct {
	Component       manifest.Component
	Namespace, Name string
	Disabled        bool
}

// DefaultElection returns the election of a component that has no settings for it.
func DefaultElection(component manifest.Component) Election {
	return Election{Component: component, Namespace: metav1.NamespaceSystem, Name: string(component)}
}

// ElectionOf reads the election of a controller manager or a scheduler. Flags override the scheduler's
// configuration file, which is read from this node.
func ElectionOf(file manifest.File) Election {
	return ElectionWith(file, func(path string) []byte { return readInContainer(file, path) })
}

// ElectionWith is ElectionOf with a function that reads a path in the container.
func ElectionWith(file manifest.File, read func(path string) []byte) Election {
	config, _ := decodeSchedulerConfig(file, read) // lint reports a file that cannot be read
	settings, e := config.LeaderElection, DefaultElection(file.Component())
	namespace, _ := file.Flag("leader-elect-resource-namespace")
	name, _ := file.Flag("leader-elect-resource-name")
	e.Namespace = cmp.Or(namespace, settings.ResourceNamespace, e.Namespace)
	e.Name = cmp.Or(name, settings.ResourceName, e.Name)
	flag, _ := file.Flag("leader-elect")
	elect, err := strconv.ParseBool(flag)
	if err != nil {
		elect = ptr.Deref(settings.LeaderElect, true)
	}
	e.Disabled = !elect
	return e
}

// schedulerConfig is the part of a KubeSchedulerConfiguration that matters here.
type schedulerConfig struct {
	ClientConnection struct{ Kubeconfig string }
	LeaderElection   struct {
		LeaderElect                     *bool
		ResourceName, ResourceNamespace string
	}
}

func schedulerConfigOf(file manifest.File) (config schedulerConfig, given bool) {
	return decodeSchedulerConfig(file, func(path string) []byte { return readInContainer(file, path) })
}

func decodeSchedulerConfig(file manifest.File, read func(string) []byte) (config schedulerConfig, given bool) {
	name, given := file.Flag("config")
	if given && yaml.Unmarshal(read(name), &config) != nil {
		return schedulerConfig{}, true
	}
	return config, given
}

// readInContainer returns a file that a hostPath volume gives a pod, or nil.
func readInContainer(file manifest.File, path string) []byte {
	onHost, _ := file.HostPath(path)
	data, _ := os.ReadFile(onHost)
	return data
}

// election returns the first election that is enabled among a component's mirror pods, if any is.
func (inv *Inventory) election(component manifest.Component) Election {
	e := DefaultElection(component)
	for _, instance := range inv.Of(component) {
		if e = ElectionOf(manifest.File{Pod: instance.Pod}); !e.Disabled {
			break
		}
	}
	return e
}
