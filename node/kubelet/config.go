// Package kubelet finds out how this node's kubelet is configured, without
// asking the kubelet or the API server, as either may be down.
package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/utils/ptr"
	sigsjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// CgroupDriver is the kubelet's way of managing cgroups.
type CgroupDriver string

// The cgroup drivers.
const (
	Cgroupfs CgroupDriver = "cgroupfs"
	Systemd  CgroupDriver = "systemd"
)

// Config is the kubelet's effective configuration. Paths are absolute.
type Config struct {
	// Running says that the settings come from a live process, whose id is PID.
	// Otherwise they are those that kubeadm's files set for its next start.
	Running bool
	PID     int

	NodeName string
	// RuntimeEndpoint and ImageEndpoint always carry a scheme, such as unix://.
	RuntimeEndpoint string
	ImageEndpoint   string
	// StaticPodPath is empty when the kubelet runs no static pods.
	StaticPodPath string
	PodLogsDir    string
	RootDir       string
	// CgroupDriver is the configured one; a recent kubelet prefers the runtime's answer.
	CgroupDriver CgroupDriver
	// ConfigFile is empty when there is none.
	ConfigFile string
	Kubeconfig string

	// ImageGCThreshold is the percentage of a full disk at which the kubelet deletes unused images.
	ImageGCThreshold int
	// PullVerification says which of the images on the node the kubelet pulls again before it uses them.
	PullVerification PullVerification

	CredentialProviderConfig string
	CredentialProviderBinDir string

	launch launch
	start  startSettings
}

// settings is the part of KubeletConfiguration that matters here. The upstream
// type would link in the logging and tracing stacks.
type settings struct {
	RuntimeEndpoint string       `json:"containerRuntimeEndpoint"`
	ImageEndpoint   string       `json:"imageServiceEndpoint"`
	StaticPodPath   string       `json:"staticPodPath"`
	PodLogsDir      string       `json:"podLogsDir"`
	CgroupDriver    CgroupDriver `json:"cgroupDriver"`

	ImageGCThreshold *int `json:"imageGCHighThresholdPercent"`
	PullVerification
	startSettings
}

// Overrides are what the operator says in place of what Discover finds. An empty field overrides nothing.
type Overrides struct{ RuntimeEndpoint, NodeName string }

// Discover reads the configuration of the running kubelet or, when none runs,
// the one that kubeadm left for it. A machine with neither gets the kubelet's defaults.
func Discover(overrides Overrides) (Config, error) {
	c, err := discover("/")
	if endpoint := withScheme(overrides.RuntimeEndpoint); endpoint != "" {
		if c.ImageEndpoint == c.RuntimeEndpoint {
			c.ImageEndpoint = endpoint
		}
		c.RuntimeEndpoint = endpoint
	}
	c.NodeName = cmp.Or(strings.ToLower(overrides.NodeName), c.NodeName)
	return c, err
}

func discover(root filesystem) (Config, error) {
	l, running := findProcess(root)
	if !running {
		var err error
		l, err = kubeadmLaunch(root)
		if err != nil {
			return Config{}, err
		}
	}
	return configOf(l, running)
}

func configOf(l launch, running bool) (Config, error) {
	c := Config{
		Running:                  running,
		PID:                      l.pid,
		ConfigFile:               l.pathFlag("config"),
		Kubeconfig:               l.pathFlag("kubeconfig"),
		RootDir:                  cmp.Or(l.pathFlag("root-dir"), "/var/lib/kubelet"),
		CredentialProviderConfig: l.pathFlag("image-credential-provider-config"),
		CredentialProviderBinDir: l.pathFlag("image-credential-provider-bin-dir"),
		launch:                   l,
	}
	s, err := c.readSettings()
	if err != nil {
		return Config{}, err
	}
	endpoint := l.flagOr("container-runtime-endpoint", s.RuntimeEndpoint)
	c.RuntimeEndpoint = withScheme(cmp.Or(endpoint, "/run/containerd/containerd.sock"))
	c.ImageEndpoint = withScheme(cmp.Or(l.flagOr("image-service-endpoint", s.ImageEndpoint), c.RuntimeEndpoint))
	c.StaticPodPath = resolve(l.dir, l.flagOr("pod-manifest-path", s.StaticPodPath))
	c.PodLogsDir = resolve(l.dir, cmp.Or(s.PodLogsDir, "/var/log/pods"))
	c.CgroupDriver = cmp.Or(CgroupDriver(l.flagOr("cgroup-driver", string(s.CgroupDriver))), Cgroupfs)
	c.PullVerification, c.ImageGCThreshold = s.PullVerification, ptr.Deref(s.ImageGCThreshold, defaultImageGCThreshold)
	if percent, err := strconv.Atoi(l.flagOr("image-gc-high-threshold", "")); err == nil {
		c.ImageGCThreshold = percent
	}
	c.start = s.startSettings
	c.NodeName, err = c.nodeName()
	return c, err
}

// readSettings reads the configuration file and then the drop-in files, which override it.
func (c *Config) readSettings() (settings, error) {
	var s settings
	root := c.launch.root
	if !c.Running {
		// kubeadm merges this file into config.yaml; the kubelet never reads it.
		if err := s.merge(root.path(kubeadmInstanceConfig)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s, err
		}
	}
	if c.ConfigFile != "" {
		err := s.merge(root.path(c.ConfigFile))
		switch {
		case err == nil:
			s.StaticPodPath = resolve(filepath.Dir(c.ConfigFile), s.StaticPodPath)
			s.PodLogsDir = resolve(filepath.Dir(c.ConfigFile), s.PodLogsDir)
		case !c.Running && errors.Is(err, fs.ErrNotExist):
			c.ConfigFile = ""
		default:
			return s, err
		}
	}
	dropIns := c.launch.pathFlag("config-dir")
	if dropIns == "" {
		return s, nil
	}
	err := filepath.WalkDir(root.path(dropIns), func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("reading the kubelet's --config-dir: %w", err)
		}
		if entry.IsDir() || filepath.Ext(path) != ".conf" {
			return nil
		}
		return s.merge(path)
	})
	return s, err
}

// merge overwrites the settings that the file names and keeps the others.
func (s *settings) merge(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("reading the kubelet's configuration: %w", err)
	}
	text, err = yaml.YAMLToJSON(text)
	if err == nil {
		// The kubelet ignores a key in the wrong case, which encoding/json would accept.
		err = sigsjson.UnmarshalCaseSensitivePreserveInts(text, s)
	}
	if err != nil {
		return fmt.Errorf("reading the kubelet's configuration: %s: %w", path, err)
	}
	return nil
}

func withScheme(endpoint string) string {
	if strings.HasPrefix(endpoint, "/") {
		return "unix://" + endpoint
	}
	return endpoint
}

// resolve makes a path absolute, and leaves an unset one unset.
func resolve(dir, path string) string {
	switch {
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// filesystem is the directory that stands for the node's "/".
type filesystem string

func (f filesystem) path(parts ...string) string {
	return filepath.Join(append([]string{"/", string(f)}, parts...)...)
}
