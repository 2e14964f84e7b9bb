package editcheck

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"

	"kubestep/cluster/etcd"
	"kubestep/manifest"
)

const encryptionFlag = "encryption-provider-config"

// encryptionConfig is the part of an EncryptionConfiguration that says what can be read.
type encryptionConfig struct {
	Resources []struct {
		Resources []string
		Providers []provider
	}
}

// A provider has one entry, named after its type.
type provider map[string]struct {
	Keys []struct{ Name, Secret string }
	// These are for a KMS plugin.
	Name, APIVersion string
}

// An encryptionKey goes by the prefix of what it writes, as etcd.Stored does. That of identity is empty.
type encryptionKey struct{ prefix, secret string }

func (k encryptionKey) String() string { return describeProvider(k.prefix) }

func describeProvider(prefix string) string {
	parts := strings.SplitN(prefix, ":", 3)
	if len(parts) < 3 {
		return "the provider identity"
	}
	return fmt.Sprintf("the %s key %q", parts[0], parts[2])
}

func (p provider) keys() (keys []encryptionKey) {
	for kind, settings := range p {
		switch kind {
		case "identity":
			keys = append(keys, encryptionKey{})
		case "kms":
			keys = append(keys, encryptionKey{prefix: "kms:" + cmp.Or(settings.APIVersion, "v1") + ":" + settings.Name})
		}
		for _, key := range settings.Keys {
			keys = append(keys, encryptionKey{kind + ":v1:" + key.Name, key.Secret})
		}
	}
	return keys
}

// builtInResources are by group, which etcd's keys for them leave out.
var builtInResources = map[string]string{
	"": `configmaps endpoints events limitranges namespaces nodes persistentvolumeclaims persistentvolumes pods
		podtemplates replicationcontrollers resourcequotas secrets serviceaccounts services`,
	"admissionregistration.k8s.io": `mutatingadmissionpolicies mutatingadmissionpolicybindings mutatingwebhookconfigurations
		validatingadmissionpolicies validatingadmissionpolicybindings validatingwebhookconfigurations`,
	"apps":                         "controllerrevisions daemonsets deployments replicasets statefulsets",
	"autoscaling":                  "horizontalpodautoscalers",
	"batch":                        "cronjobs jobs",
	"certificates.k8s.io":          "certificatesigningrequests clustertrustbundles podcertificaterequests",
	"coordination.k8s.io":          "leasecandidates leases",
	"discovery.k8s.io":             "endpointslices",
	"flowcontrol.apiserver.k8s.io": "flowschemas prioritylevelconfigurations",
	"networking.k8s.io":            "ingressclasses ingresses ipaddresses networkpolicies servicecidrs",
	"node.k8s.io":                  "runtimeclasses",
	"policy":                       "poddisruptionbudgets",
	"rbac.authorization.k8s.io":    "clusterrolebindings clusterroles rolebindings roles",
	"resource.k8s.io":              "deviceclasses resourceclaims resourceclaimtemplates resourceslices",
	"scheduling.k8s.io":            "priorityclasses",
	"storage.k8s.io": `csidrivers csinodes csistoragecapacities storageclasses volumeattachments
		volumeattributesclasses`,
}

func builtInGroupOf(resource string) (group string, known bool) {
	for group, resources := range builtInResources {
		if slices.Contains(strings.Fields(resources), resource) {
			return group, true
		}
	}
	return "", false
}

func matches(pattern, group, resource string) bool {
	name, wanted, _ := strings.Cut(pattern, ".")
	known := group != ""
	if !known {
		group, known = builtInGroupOf(resource)
	}
	if !known {
		// The group is not known, so a wildcard for one group is taken to be for another.
		return pattern == "*.*" || name == resource
	}
	return (name == "*" || name == resource) && (wanted == "*" || wanted == group)
}

// keysFor returns the keys that read a resource. The first also writes it.
func (c encryptionConfig) keysFor(group, resource string) (keys []encryptionKey) {
	matched := ""
	for _, entry := range c.Resources {
		for _, pattern := range entry.Resources {
			// The first pattern that matches decides, and entries that repeat it add their providers.
			if matched == "" && matches(pattern, group, resource) || pattern == matched {
				matched = pattern
				for _, p := range entry.Providers {
					keys = append(keys, p.keys()...)
				}
			}
		}
	}
	if matched == "" {
		return []encryptionKey{{}}
	}
	return keys
}

// NeedsStored reports whether going from one side to the other can only be judged by what etcd holds.
func NeedsStored(before, after Side) bool {
	old, known := before.content(encryptionFlag)
	data, _ := after.content(encryptionFlag)
	return after.Component() == manifest.APIServer && (before.Pod == nil || !known || !bytes.Equal(old, data))
}

// Unreadable describes each group of stored objects that an API server could not read.
func Unreadable(apiServer Side, stored []etcd.Stored) (problems []string) {
	config, ok := decode[encryptionConfig](apiServer, encryptionFlag)
	if !ok {
		return nil // lint or the rehearsal reports that
	}
	for _, s := range stored {
		// These are the API server's own records, which no configuration covers.
		if s.Provider == "" &&
			(s.Resource == "masterleases" || s.Resource == "ranges" || s.Resource == "peerserverleases") {
			continue
		}
		named := slices.DeleteFunc(config.keysFor(s.Group, s.Resource), func(k encryptionKey) bool {
			return k.prefix != s.Provider
		})
		objects := fmt.Sprintf("%d of the cluster's %s", s.Count, strings.TrimSuffix(s.Resource+"."+s.Group, "."))
		switch {
		case len(named) == 0 && s.Provider == "":
			problems = append(problems, objects+" are not encrypted, and there is no provider identity to read them")
		case len(named) == 0:
			problems = append(problems,
				fmt.Sprintf("%s are encrypted with %s, which is missing", objects, describeProvider(s.Provider)))
		case !slices.ContainsFunc(named, func(k encryptionKey) bool { return k.decrypts(s) }):
			problems = append(problems,
				fmt.Sprintf("%s are encrypted with %s, whose secret has changed", objects, named[0]))
		}
	}
	return problems
}

// decrypts tries a key on an object. Only the plugin has the key of a KMS provider, so its name has to do.
func (k encryptionKey) decrypts(s etcd.Stored) bool {
	kind, _, _ := strings.Cut(k.prefix, ":")
	secret, _ := base64.StdEncoding.DecodeString(k.secret)
	block, err := aes.NewCipher(secret)
	switch data := s.Value; {
	case kind != "aescbc" && kind != "aesgcm" && kind != "secretbox":
		return true
	case err != nil || len(data) < 2*aes.BlockSize:
		return false
	case kind == "aescbc":
		first := make([]byte, aes.BlockSize)
		cipher.NewCBCDecrypter(block, data[:aes.BlockSize]).CryptBlocks(first, data[aes.BlockSize:2*aes.BlockSize])
		// protobuf, JSON, CBOR
		return slices.ContainsFunc([]string{"k8s\x00", `{"`, "\xd9\xd9\xf7"}, func(start string) bool {
			return bytes.HasPrefix(first, []byte(start))
		})
	case kind == "aesgcm":
		gcm, err := cipher.NewGCM(block)
		if err == nil {
			_, err = gcm.Open(nil, data[:gcm.NonceSize()], data[gcm.NonceSize():], s.Key)
		}
		return err == nil
	}
	const nonceSize, keySize = 24, 32
	if len(secret) != keySize {
		return false
	}
	_, ok := secretbox.Open(nil, s.Value[nonceSize:], (*[nonceSize]byte)(s.Value), (*[keySize]byte)(secret))
	return ok
}

const rotateKeys = "keep the old key or provider after the new one, rewrite the objects " +
	"(`kubectl get secrets -A -o json | kubectl replace -f -`), and only then remove it"

func (e Edit) unreadableObjects() (losses []*loss) {
	if e.StoredErr != nil && e.KnownGood == nil {
		return []*loss{{rule: RuleLosesEncryptionKey, flag: encryptionFlag, procedure: "see `kubestep doctor`",
			message: "the encryption configuration changes, and etcd cannot be asked which keys are in use: " +
				e.StoredErr.Error()}}
	}
	for _, problem := range Unreadable(e.After, e.Stored) {
		losses = append(losses, &loss{rule: RuleLosesEncryptionKey, flag: encryptionFlag, procedure: rotateKeys,
			message: "the API server could not read its data: " + problem})
	}
	return losses
}

// writeKeys is for objects that have yet to be written: by the old pod until it stops, and then by the new one.
func (c *comparison) writeKeys() {
	before, knownBefore := decode[encryptionConfig](c.before, encryptionFlag)
	after, knownAfter := decode[encryptionConfig](c.after, encryptionFlag)
	if !knownBefore || !knownAfter || len(Unreadable(c.after, c.Stored)) > 0 {
		return
	}
	seen := map[encryptionKey]bool{}
	for _, s := range append([]etcd.Stored{{Resource: "secrets"}}, c.Stored...) {
		old, next := before.keysFor(s.Group, s.Resource), after.keysFor(s.Group, s.Resource)
		switch {
		case len(old) == 0 || len(next) == 0 || seen[old[0]] && seen[next[0]]:
		case !slices.Contains(next, old[0]):
			seen[old[0]], seen[next[0]] = true, true
			c.lose(RuleLosesEncryptionKey, encryptionFlag,
				"%s are written with %s until the old API server stops, and the new one lacks it",
				s.Resource, old[0]).safely(rotateKeys).unless(false)
		case c.SeveralAPIServers && !slices.Contains(old, next[0]):
			seen[old[0]], seen[next[0]] = true, true
			c.lose(RuleLosesEncryptionKey, encryptionFlag,
				"%s would be written with %s, which the other API servers may lack",
				s.Resource, next[0]).safely("first add it after the present one on every node, and then move it to the front").unless(false)
		}
	}
}
