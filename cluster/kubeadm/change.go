package kubeadm

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Field is the path of a setting that kubestep keeps up to date in kubeadm-config.
type Field string

// The fields. Write a version with FormatVersion.
const (
	KubernetesVersion   Field = "kubernetesVersion"
	ImageRepository     Field = "imageRepository"
	EtcdImageTag        Field = "etcd.local.imageTag"
	EtcdImageRepository Field = "etcd.local.imageRepository"
)

// Change sets one field. An empty value stands for a field that is not set.
type Change struct {
	Field Field  `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}

// Undo returns the opposite change.
func (c Change) Undo() Change { return Change{Field: c.Field, From: c.To, To: c.From} }

// Get returns a field as it is written, or "".
func (c *Config) Get(field Field) string {
	return map[Field]string{
		KubernetesVersion:   c.KubernetesVersion,
		ImageRepository:     c.ImageRepository,
		EtcdImageTag:        c.Etcd.Local.ImageTag,
		EtcdImageRepository: c.Etcd.Local.ImageRepository,
	}[field]
}

// Change returns the change that sets a field, and whether it would change anything.
func (c *Config) Change(field Field, to string) (change Change, needed bool) {
	return Change{Field: field, From: c.Get(field), To: to}, c.Get(field) != to
}

// Edit applies changes to the text of a ClusterConfiguration. It keeps the other fields, their order and the comments.
// Text that needs no change is returned as it is.
func Edit(text string, changes ...Change) (string, error) {
	config, err := ParseConfig(text)
	if err != nil {
		return "", err
	}
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return config.Get(c.Field) == c.To })
	if len(changes) == 0 {
		return text, nil
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return "", fmt.Errorf("kubeadm-config: %w", err)
	}
	for _, change := range changes {
		path := strings.Split(string(change.Field), ".")
		if path[0] == "etcd" && config.Etcd.External != nil {
			return "", fmt.Errorf("kubeadm-config: cannot set %s: etcd is external", change.Field)
		}
		if err := set(document.Content[0], path, change.To); err != nil {
			return "", fmt.Errorf("kubeadm-config: cannot set %s: %w", change.Field, err)
		}
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return "", fmt.Errorf("kubeadm-config: %w", err)
	}
	// A duplicate key, or one merged in from elsewhere, can override the one that was set.
	edited, err := ParseConfig(out.String())
	if err != nil || slices.ContainsFunc(changes, func(c Change) bool { return edited.Get(c.Field) != c.To }) {
		return "", errors.New("kubeadm-config: the change had no effect, perhaps because a key is given twice; " +
			"edit the ConfigMap by hand")
	}
	return out.String(), nil
}

func set(node *yaml.Node, path []string, value string) error {
	if node.Kind == yaml.AliasNode || node.Anchor != "" {
		return errors.New("it is shared through a YAML anchor; edit the ConfigMap by hand")
	}
	if len(path) == 0 {
		node.SetString(value)
		return nil
	}
	if node.Kind != yaml.MappingNode { // new or null: ParseConfig has refused anything else
		*node = yaml.Node{Kind: yaml.MappingNode}
	}
	for i := 0; i < len(node.Content); i += 2 {
		switch {
		case node.Content[i].Value != path[0]:
		case len(path) == 1 && value == "":
			node.Content = slices.Delete(node.Content, i, i+2)
			return nil
		default:
			return set(node.Content[i+1], path[1:], value)
		}
	}
	// kubeadm sorts its keys. Inserting in sorted order lets an undo restore exactly the same bytes.
	at := 0
	for at < len(node.Content) && node.Content[at].Value < path[0] {
		at += 2
	}
	key, child := &yaml.Node{}, &yaml.Node{}
	key.SetString(path[0])
	node.Content = slices.Insert(node.Content, at, key, child)
	return set(child, path[1:], value)
}
