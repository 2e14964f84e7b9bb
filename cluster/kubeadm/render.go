package kubeadm

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"kubestep/manifest"
	"kubestep/manifest/merge"
)

// Inputs are all that kubeadm writes a node's files and the add-ons from.
type Inputs struct {
	Config *Config
	// Kubelet is the configuration in the ConfigMap kubelet-config. Only the kubelet's file needs it.
	Kubelet []byte
	Node    string
	// Endpoint is where this node's API server is advertised.
	Endpoint netip.AddrPort
	// Version replaces the configuration's, and so does EtcdTag unless it is empty.
	Version manifest.Version
	EtcdTag string
	// Patches is a directory, or "".
	Patches string
}

// EndpointOf returns the address that kubeadm takes from an API server's manifest. For a node without one, it returns
// an address that is reserved for documentation.
func EndpointOf(apiServer manifest.File) netip.AddrPort {
	if apiServer.Pod == nil {
		return referenceEndpoint
	}
	endpoint, err := netip.ParseAddrPort(apiServer.Pod.Annotations["kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"])
	if err != nil {
		host, _ := apiServer.Flag("advertise-address")
		port, _ := apiServer.Flag("secure-port")
		endpoint, _ = netip.ParseAddrPort(net.JoinHostPort(host, port)) // kubeadm refuses the zero value
	}
	return endpoint
}

// A phase is a part of `kubeadm init`.
type phase string

const (
	controlPlanePhase phase = "control-plane all"
	etcdPhase         phase = "etcd local"
	kubeletPhase      phase = "kubelet-start"
)

func phaseOf(component manifest.Component) phase {
	if component == manifest.Etcd {
		return etcdPhase
	}
	return controlPlanePhase
}

func (a Addon) phase() phase { return phase("addon " + a) }

// objects are what a phase has written, in order.
type objects []*merge.Value

// identity is such as "Deployment/coredns".
func identity(object *merge.Value) string {
	return object.At("kind").Text() + "/" + object.At("metadata", "name").Text()
}

func (all objects) find(id string) *merge.Value {
	if i := slices.IndexFunc(all, func(object *merge.Value) bool { return identity(object) == id }); i >= 0 {
		return all[i]
	}
	return nil
}

// render has kubeadm run a phase as a dry run, into a temporary directory. kubeadm then contacts nothing.
func (b Binary) render(ctx context.Context, p phase, in Inputs) (objects, error) {
	dir, err := os.MkdirTemp("", "kubestep-kubeadm-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	config, configPath := []byte(nil), filepath.Join(dir, ".config")
	if config, err = in.configFile(); err == nil {
		err = os.WriteFile(configPath, config, 0o600)
	}
	if err != nil {
		return nil, err
	}
	argv := slices.Concat([]string{b.Path, "init", "phase"}, strings.Fields(string(p)), []string{"--config=" + configPath})
	// kubeadm would copy any proxy variables into what it writes.
	environment := []string{"PATH=" + os.Getenv("PATH"), "KUBEADM_INIT_DRYRUN_DIR=" + dir}
	if strings.HasPrefix(string(p), "addon") {
		printed, err := runForOutput(ctx, append(argv, "--print-manifest"), environment)
		if err != nil {
			return nil, err
		}
		_, documents, _ := bytes.Cut(printed, []byte("---")) // it first lists its patches, and may then leave out the line end
		return parseObjects(documents)
	}
	if _, err := runForOutput(ctx, append(argv, "--dry-run"), environment); err != nil {
		return nil, err
	}
	var documents []byte
	paths, _ := filepath.Glob(filepath.Join(dir, "*.yaml")) // the pattern is well formed
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		documents = fmt.Appendf(documents, "%s\n---\n", data)
	}
	return parseObjects(documents)
}

// renderOne is render for the first object of that identity.
func (b Binary) renderOne(ctx context.Context, p phase, in Inputs, id string) (*merge.Value, error) {
	all, err := b.render(ctx, p, in)
	if object := all.find(id); object != nil || err != nil {
		return object, err
	}
	return nil, fmt.Errorf("kubeadm %s has written no %s", b.Version, id)
}

func parseObjects(documents []byte) (all objects, err error) {
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(documents))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		} else if err != nil {
			return nil, err
		}
		object, err := merge.Parse(document)
		if err != nil {
			return nil, fmt.Errorf("reading what kubeadm has written: %w", err)
		}
		if object.At("kind") != nil {
			all = append(all, object)
		}
	}
}

func (in Inputs) configFile() ([]byte, error) {
	changes := []Change{{Field: KubernetesVersion, To: FormatVersion(in.Version)}}
	if in.EtcdTag != "" && in.Config.Etcd.External == nil {
		changes = append(changes, Change{Field: EtcdImageTag, To: in.EtcdTag})
	}
	shared, err := Edit(in.Config.text, changes...)
	quoted := func(text string) json.RawMessage { return merge.String(text).JSON() }
	// The socket is named only to keep kubeadm from looking for one.
	config := fmt.Appendf(nil, `apiVersion: %s
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: "%s", bindPort: %d}
nodeRegistration: {name: %s, criSocket: "unix:///run/containerd/containerd.sock"}
patches: {directory: %s}
---
%s
`, quoted(in.Config.APIVersion), in.Endpoint.Addr(), in.Endpoint.Port(), quoted(in.Node), quoted(in.Patches), shared)
	if len(in.Kubelet) > 0 {
		config = fmt.Appendf(config, "---\n%s", in.Kubelet)
	}
	return config, err
}
