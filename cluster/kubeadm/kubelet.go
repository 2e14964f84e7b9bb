package kubeadm

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// KubeletDir is where kubeadm keeps the kubelet's files.
const KubeletDir = "/var/lib/kubelet"

// KubeletConfigPath is the file that kubeadm writes afresh from the ConfigMap kubelet-config.
const KubeletConfigPath = KubeletDir + "/config.yaml"

// A KubeletConfig is a KubeletConfiguration of any release, or part of one. Its values are JSON.
type KubeletConfig map[string]json.RawMessage

// ParseKubeletConfig reads YAML or JSON. No text gives an empty configuration.
func ParseKubeletConfig(text []byte) (config KubeletConfig, err error) {
	if text, err = yaml.YAMLToJSON(text); err == nil {
		err = json.Unmarshal(text, &config)
	}
	return config, err
}

func (c KubeletConfig) encode() json.RawMessage {
	if c == nil {
		return json.RawMessage("{}")
	}
	encoded, _ := json.Marshal(c) // its values have been parsed
	return encoded
}

// YAML returns the configuration as kubeadm writes it.
func (c KubeletConfig) YAML() []byte {
	text, _ := yaml.JSONToYAML(c.encode()) // it is valid JSON
	return text
}

// unset are the ways in which kubeadm writes a field that has no value.
var unset = []string{`""`, `"0s"`, `"0"`, `{}`, `[]`, `null`}

// Beyond returns the values of c that another configuration lacks or has differently.
func (c KubeletConfig) Beyond(other KubeletConfig) KubeletConfig {
	own := KubeletConfig{}
	for name, value := range c {
		var mine, theirs KubeletConfig
		isMap := json.Unmarshal(value, &mine) == nil && mine != nil
		if isMap {
			_ = json.Unmarshal(other[name], &theirs) // anything but a map counts as an empty one
			value = mine.Beyond(theirs).encode()
		}
		// An empty resolvConf turns the node's own resolver off.
		isUnset := slices.Contains(unset, string(value)) && (isMap || other[name] == nil && name != "resolvConf")
		if !isUnset && !bytes.Equal(value, other[name]) {
			own[name] = value
		}
	}
	return own
}

// within returns the values of c that another configuration has too.
func (c KubeletConfig) within(other KubeletConfig) KubeletConfig {
	within := KubeletConfig{}
	for name, value := range c {
		var mine, theirs KubeletConfig
		if json.Unmarshal(value, &mine) == nil && json.Unmarshal(other[name], &theirs) == nil {
			if shared := mine.within(theirs); len(shared) > 0 {
				within[name] = shared.encode()
			}
		} else if bytes.Equal(value, other[name]) {
			within[name] = value
		}
	}
	return within
}

// Names returns the path of each value, such as "evictionHard.memory.available", in order.
func (c KubeletConfig) Names() (names []string) {
	for _, name := range slices.Sorted(maps.Keys(c)) {
		var inner KubeletConfig
		if json.Unmarshal(c[name], &inner) != nil {
			names = append(names, name)
		}
		for _, below := range inner.Names() {
			names = append(names, name+"."+below)
		}
	}
	return names
}

func (c KubeletConfig) merged(patch KubeletConfig) (KubeletConfig, error) {
	encoded, err := jsonpatch.MergePatch(c.encode(), patch.encode())
	if err != nil {
		return nil, err
	}
	return ParseKubeletConfig(encoded)
}

// A KubeletChange is what finishing an upgrade does to the kubelet's configuration on one node.
type KubeletChange struct {
	// HandSet are the node's values that differ from the ConfigMap's, and that neither a reset nor a patch replaces.
	HandSet KubeletConfig
	// After is the file that kubeadm will write, but for the defaults that a newer kubeadm adds.
	After KubeletConfig
}

// nodeFields are those that kubeadm itself sets for each node.
var nodeFields = []string{"containerRuntimeEndpoint", "resolvConf"}

// PlanKubeletChange works out the next configuration from the node's file, the ConfigMap and a directory of patches,
// which may be "". With reset, the node's own values are given up.
func PlanKubeletChange(onNode, inCluster []byte, patches string, reset bool) (change KubeletChange, err error) {
	local, err := ParseKubeletConfig(onNode)
	if err != nil {
		return change, fmt.Errorf("%s: %w", KubeletConfigPath, err)
	}
	shared, err := ParseKubeletConfig(inCluster)
	if err != nil {
		return change, fmt.Errorf("the ConfigMap kubelet-config: %w", err)
	}
	own := local.Beyond(shared)
	if reset {
		maps.DeleteFunc(own, func(name string, _ json.RawMessage) bool { return !slices.Contains(nodeFields, name) })
	}
	if change.After, err = shared.merged(own); err != nil {
		return change, err
	}
	if change.After, err = applyPatches(change.After, patches); err != nil {
		return change, fmt.Errorf("--patches: %w", err)
	}
	change.HandSet = own.within(change.After)
	for _, name := range nodeFields {
		if own[name] != nil && (reset || name == "containerRuntimeEndpoint") {
			delete(change.HandSet, name)
		}
	}
	return change, nil
}

const patchTarget = "kubeletconfiguration"

// applyPatches does as kubeadm does. No list in this type has a merge key, so a strategic patch is a merge patch.
func applyPatches(config KubeletConfig, dir string) (KubeletConfig, error) {
	patches, err := OperatorsPatches(dir)
	for _, patch := range patches {
		name := filepath.Base(patch.Name)
		if !strings.HasPrefix(name, patchTarget) {
			continue
		}
		if config, err = applyPatchFile(config, patch.Data, strings.HasSuffix(name, "+json"+filepath.Ext(name))); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return config, err
}

func applyPatchFile(config KubeletConfig, data []byte, isJSONPatch bool) (KubeletConfig, error) {
	encoded := []byte(config.encode())
	for documents := utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(data)); ; {
		var patch json.RawMessage
		var operations jsonpatch.Patch
		err := documents.Decode(&patch)
		switch {
		case errors.Is(err, io.EOF):
			return ParseKubeletConfig(encoded)
		case err != nil, len(patch) == 0, string(patch) == "null":
		case !isJSONPatch:
			encoded, err = jsonpatch.MergePatch(encoded, patch)
		default:
			if operations, err = jsonpatch.DecodePatch(patch); err == nil {
				encoded, err = operations.Apply(encoded)
			}
		}
		if err != nil {
			return nil, err
		}
	}
}
