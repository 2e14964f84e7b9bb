package cluster

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"

	"k8s.io/client-go/tools/clientcmd"

	"kubestep/cluster/skew"
	"kubestep/manifest"
)

const defaultPort = "6443"

// ServerURL returns the address of the API server that this node's manifests define, or "".
func ServerURL(files []manifest.File) string {
	file, err := manifest.Find(files, manifest.APIServer)
	if err != nil {
		return ""
	}
	host, port := listener(file)
	return httpsURL(cmp.Or(host, "127.0.0.1"), port)
}

// listener returns an API server's address. The host is empty if its flags name none.
func listener(apiServer manifest.File) (host, port string) {
	port, _ = apiServer.Flag("secure-port")
	for _, flag := range []string{"advertise-address", "bind-address"} {
		value, _ := apiServer.Flag(flag)
		if ip, err := netip.ParseAddr(value); err == nil && !ip.IsUnspecified() {
			host = value
		}
	}
	return host, cmp.Or(port, defaultPort)
}

// Members describes the control plane in a node's manifests. It opens no file, so it leaves LocalOnly false, which
// makes no difference in a single-node cluster.
func Members(node string, files []manifest.File) []skew.Member {
	var members []skew.Member
	for _, component := range manifest.Components() {
		if file, err := manifest.Find(files, component); err == nil {
			members = append(members, member(node, file))
		}
	}
	return members
}

// LocalMembers is like Members, but also reads this node's kubeconfig files to set LocalOnly. A file that cannot be
// read is assumed to name a load balancer.
func LocalMembers(node string, files []manifest.File) []skew.Member {
	members := Members(node, files)
	apiServer, err := manifest.Find(files, manifest.APIServer)
	if err != nil {
		return members
	}
	for i, m := range members {
		if file, err := manifest.Find(files, m.Component); err == nil && slices.Contains(elected, m.Component) {
			members[i].LocalOnly = pointsAtLocalServer(serverOf(file), node, apiServer)
		}
	}
	return members
}

func member(node string, file manifest.File) skew.Member {
	return skew.Member{
		Component: file.Component(), Node: node, Version: file.Version(), Emulated: file.EmulatedVersion(),
	}
}

// serverOf returns the URL that a controller manager or scheduler talks to, or "".
func serverOf(file manifest.File) string {
	if master, _ := file.Flag("master"); master != "" {
		return master
	}
	kubeconfig, _ := file.Flag("kubeconfig")
	// A scheduler with a configuration file ignores --kubeconfig.
	if config, given := schedulerConfigOf(file); given {
		kubeconfig = config.ClientConnection.Kubeconfig
	}
	config, err := clientcmd.Load(readInContainer(file, kubeconfig))
	if err != nil {
		return ""
	}
	if current := config.Contexts[config.CurrentContext]; current != nil && config.Clusters[current.Cluster] != nil {
		return config.Clusters[current.Cluster].Server
	}
	return ""
}

// pointsAtLocalServer reports whether an address is that of the node's own API server. It also compares ports, because
// a load balancer often listens on each node's loopback address.
func pointsAtLocalServer(address, node string, apiServer manifest.File) bool {
	target, err := url.Parse(address)
	host, port := listener(apiServer)
	if err != nil || target.Host == "" || cmp.Or(target.Port(), "443") != port {
		return false
	}
	ip, _ := netip.ParseAddr(target.Hostname())
	return ip.IsLoopback() || slices.Contains([]string{"localhost", host, node}, target.Hostname())
}
