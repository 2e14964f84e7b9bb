package kubeadm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"kubestep/manifest"
)

const defaultImageRepository = "registry.k8s.io"

// Config is the ClusterConfiguration in the kubeadm-config ConfigMap, from
// which kubeadm writes the manifests. It reads v1beta3 and v1beta4.
type Config struct {
	// text is what it was parsed from.
	text              string
	APIVersion        string `json:"apiVersion"`
	Kind              string `json:"kind"`
	KubernetesVersion string `json:"kubernetesVersion"`
	ImageRepository   string `json:"imageRepository"`
	CertificatesDir   string `json:"certificatesDir"`
	// CertificateValidityPeriod is zero unless it is set.
	CertificateValidityPeriod metav1.Duration `json:"certificateValidityPeriod"`
	ClusterName               string          `json:"clusterName"`
	Networking                struct {
		DNSDomain     string `json:"dnsDomain"`
		PodSubnet     string `json:"podSubnet"`
		ServiceSubnet string `json:"serviceSubnet"`
	} `json:"networking"`
	DNS, Proxy        struct{ Disabled bool }
	APIServer         extras `json:"apiServer"`
	ControllerManager extras `json:"controllerManager"`
	Scheduler         extras `json:"scheduler"`
	Etcd              struct {
		Local struct {
			extras
			ImageRepository string `json:"imageRepository"`
			ImageTag        string `json:"imageTag"`
			DataDir         string `json:"dataDir"`
		} `json:"local"`
		// External is nil when etcd runs as static pods.
		External *struct {
			Endpoints []string `json:"endpoints"`
			CAFile    string   `json:"caFile"`
			CertFile  string   `json:"certFile"`
			KeyFile   string   `json:"keyFile"`
		} `json:"external"`
	} `json:"etcd"`
}

// extras is what the configuration adds to one component's manifest.
type extras struct {
	ExtraArgs    arguments   `json:"extraArgs"`
	ExtraEnvs    []nameValue `json:"extraEnvs"`
	ExtraVolumes []struct {
		HostPath  string `json:"hostPath"`
		MountPath string `json:"mountPath"`
	} `json:"extraVolumes"`
}

type nameValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// arguments is a list in v1beta4 and a map in v1beta3.
type arguments []nameValue

func (a *arguments) UnmarshalJSON(data []byte) error {
	var byName map[string]string
	if json.Unmarshal(data, &byName) != nil {
		return json.Unmarshal(data, (*[]nameValue)(a))
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		*a = append(*a, nameValue{name, byName[name]})
	}
	return nil
}

func (a arguments) values(name string) []string {
	var values []string
	for _, argument := range a {
		if argument.Name == name {
			values = append(values, argument.Value)
		}
	}
	return values
}

// ParseConfig reads the ConfigMap's ClusterConfiguration key.
func ParseConfig(text string) (*Config, error) {
	c := Config{text: text}
	if err := yaml.Unmarshal([]byte(text), &c); err != nil {
		return nil, fmt.Errorf("kubeadm-config: %w", err)
	}
	if c.Kind != "ClusterConfiguration" {
		return nil, errors.New("kubeadm-config holds no ClusterConfiguration")
	}
	return &c, nil
}

// Version returns kubernetesVersion, or the zero Version if that is a label such as "stable".
func (c *Config) Version() manifest.Version {
	version, _ := manifest.ParseVersion(c.KubernetesVersion)
	return version
}

// Repository returns the repository from which kubeadm takes a component's image.
func (c *Config) Repository(component manifest.Component) string {
	if component == manifest.Etcd && c.Etcd.Local.ImageRepository != "" {
		return c.Etcd.Local.ImageRepository
	}
	return cmp.Or(c.ImageRepository, defaultImageRepository)
}
