package kubeadm

import (
	"cmp"
	"path"

	"kubestep/manifest"
)

// defaults is what kubeadm writes into a component's manifest without any patches.
type defaults struct {
	// section is where the configuration keeps the component's extras.
	section string
	extras  extras
	// flags have these values, unless extraArgs says otherwise.
	flags map[string]string
	// varying flags depend on the node or on kubeadm's release, and may be absent.
	// An entry is "name=value", or "name" where any value will do.
	varying []string
	// mounts maps paths in the container to paths on the node.
	mounts map[string]string
	// requests are the container's resource requests. kubeadm sets no limits.
	requests map[string]string
}

// kubeadm mounts those of these directories that the node has.
var trustStores = []string{
	"/etc/ssl/certs", "/etc/pki", "/etc/pki/ca-trust", "/etc/pki/tls/certs",
	"/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates",
}

func (c *Config) defaults(component manifest.Component) defaults {
	var s defaults
	switch component {
	case manifest.Etcd:
		s = c.etcdDefaults()
	case manifest.APIServer:
		s = c.apiServerDefaults()
	case manifest.ControllerManager:
		s = c.controllerManagerDefaults()
	case manifest.Scheduler:
		s = c.schedulerDefaults()
	}
	if component == manifest.APIServer || component == manifest.ControllerManager {
		for _, dir := range append([]string{c.pki("")}, trustStores...) {
			s.mounts[dir] = dir
		}
	}
	return s
}

func (c *Config) pki(name string) string {
	return path.Join(cmp.Or(c.CertificatesDir, "/etc/kubernetes/pki"), name)
}

func (c *Config) serviceSubnet() string { return cmp.Or(c.Networking.ServiceSubnet, "10.96.0.0/12") }

func (c *Config) etcdDefaults() defaults {
	dataDir := cmp.Or(c.Etcd.Local.DataDir, "/var/lib/etcd")
	return defaults{
		section: "etcd.local", extras: c.Etcd.Local.extras,
		flags: map[string]string{
			"cert-file":             c.pki("etcd/server.crt"),
			"client-cert-auth":      "true",
			"data-dir":              dataDir,
			"key-file":              c.pki("etcd/server.key"),
			"peer-cert-file":        c.pki("etcd/peer.crt"),
			"peer-client-cert-auth": "true",
			"peer-key-file":         c.pki("etcd/peer.key"),
			"peer-trusted-ca-file":  c.pki("etcd/ca.crt"),
			"snapshot-count":        "10000",
			"trusted-ca-file":       c.pki("etcd/ca.crt"),
		},
		varying: []string{
			"advertise-client-urls", "initial-advertise-peer-urls", "initial-cluster", "initial-cluster-state",
			"listen-client-urls", "listen-peer-urls", "name",
			"listen-metrics-urls=http://127.0.0.1:2381", "listen-metrics-urls=http://[::1]:2381",
			"experimental-initial-corrupt-check=true", "feature-gates=InitialCorruptCheck=true",
			"experimental-watch-progress-notify-interval=5s", "watch-progress-notify-interval=5s",
		},
		mounts:   map[string]string{path.Clean(dataDir): path.Clean(dataDir), c.pki("etcd"): c.pki("etcd")},
		requests: map[string]string{"cpu": "100m", "memory": "100Mi"},
	}
}

func (c *Config) apiServerDefaults() defaults {
	domain := cmp.Or(c.Networking.DNSDomain, "cluster.local")
	s := defaults{
		section: "apiServer", extras: c.APIServer,
		flags: map[string]string{
			"allow-privileged":                   "true",
			"authorization-mode":                 "Node,RBAC",
			"client-ca-file":                     c.pki("ca.crt"),
			"enable-admission-plugins":           "NodeRestriction",
			"enable-bootstrap-token-auth":        "true",
			"kubelet-client-certificate":         c.pki("apiserver-kubelet-client.crt"),
			"kubelet-client-key":                 c.pki("apiserver-kubelet-client.key"),
			"kubelet-preferred-address-types":    "InternalIP,ExternalIP,Hostname",
			"proxy-client-cert-file":             c.pki("front-proxy-client.crt"),
			"proxy-client-key-file":              c.pki("front-proxy-client.key"),
			"requestheader-allowed-names":        "front-proxy-client",
			"requestheader-client-ca-file":       c.pki("front-proxy-ca.crt"),
			"requestheader-extra-headers-prefix": "X-Remote-Extra-",
			"requestheader-group-headers":        "X-Remote-Group",
			"requestheader-username-headers":     "X-Remote-User",
			"service-account-issuer":             "https://kubernetes.default.svc." + domain,
			"service-account-key-file":           c.pki("sa.pub"),
			"service-account-signing-key-file":   c.pki("sa.key"),
			"service-cluster-ip-range":           c.serviceSubnet(),
			"tls-cert-file":                      c.pki("apiserver.crt"),
			"tls-private-key-file":               c.pki("apiserver.key"),
		},
		varying: []string{
			"advertise-address", "secure-port", "etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile",
		},
		mounts:   map[string]string{},
		requests: map[string]string{"cpu": "250m"},
	}
	if len(c.APIServer.ExtraArgs.values("authorization-config")) > 0 {
		delete(s.flags, "authorization-mode")
	}
	if external := c.Etcd.External; external != nil {
		for _, file := range []string{external.CAFile, external.CertFile, external.KeyFile} {
			s.mounts[path.Dir(file)] = path.Dir(file)
		}
	}
	return s
}

func (c *Config) controllerManagerDefaults() defaults {
	const kubeconfig = "/etc/kubernetes/controller-manager.conf"
	s := defaults{
		section: "controllerManager", extras: c.ControllerManager,
		flags: map[string]string{
			"authentication-kubeconfig":        kubeconfig,
			"authorization-kubeconfig":         kubeconfig,
			"bind-address":                     "127.0.0.1",
			"client-ca-file":                   c.pki("ca.crt"),
			"cluster-name":                     cmp.Or(c.ClusterName, "kubernetes"),
			"controllers":                      "*,bootstrapsigner,tokencleaner",
			"kubeconfig":                       kubeconfig,
			"leader-elect":                     "true",
			"requestheader-client-ca-file":     c.pki("front-proxy-ca.crt"),
			"root-ca-file":                     c.pki("ca.crt"),
			"service-account-private-key-file": c.pki("sa.key"),
			"use-service-account-credentials":  "true",
		},
		// With an external CA, kubeadm leaves these empty.
		varying:  []string{"cluster-signing-cert-file", "cluster-signing-key-file"},
		mounts:   map[string]string{kubeconfig: kubeconfig},
		requests: map[string]string{"cpu": "200m"},
	}
	if c.Networking.PodSubnet != "" {
		s.flags["allocate-node-cidrs"] = "true"
		s.flags["cluster-cidr"] = c.Networking.PodSubnet
		s.flags["service-cluster-ip-range"] = c.serviceSubnet()
	}
	plugins := "/usr/libexec/kubernetes/kubelet-plugins/volume/exec"
	for _, dir := range c.ControllerManager.ExtraArgs.values("flex-volume-plugin-dir") {
		plugins = path.Clean(dir)
	}
	s.mounts[plugins] = plugins
	return s
}

func (c *Config) schedulerDefaults() defaults {
	const kubeconfig = "/etc/kubernetes/scheduler.conf"
	return defaults{
		section: "scheduler", extras: c.Scheduler,
		flags: map[string]string{
			"authentication-kubeconfig": kubeconfig,
			"authorization-kubeconfig":  kubeconfig,
			"bind-address":              "127.0.0.1",
			"kubeconfig":                kubeconfig,
			"leader-elect":              "true",
		},
		mounts:   map[string]string{kubeconfig: kubeconfig},
		requests: map[string]string{"cpu": "100m"},
	}
}
