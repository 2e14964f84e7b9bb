package kubeadm

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"kubestep/manifest"
	"kubestep/manifest/merge"
)

// A Patch is one file for kubeadm's --patches.
type Patch struct {
	Name string
	Data []byte
}

// HandEdits are the differences between one of a node's files and what kubeadm would write, and the patches that keep them.
type HandEdits struct {
	// Target is a component's name, or "kubeletconfiguration".
	Target  string
	Changes []merge.Change
	Patches []Patch

	phase    phase
	identity string
}

// addPatch names the file so that kubeadm applies it after those with a usual suffix, and after the earlier ones here.
func (h *HandEdits) addPatch(kind string, patch *merge.Value) {
	name := fmt.Sprintf("%s%s%d+%s.yaml", h.Target, generatedSuffix, len(h.Patches)+1, kind)
	header := "# `kubestep patches` wrote this file, and replaces it when it is run again.\n"
	h.Patches = append(h.Patches, Patch{Name: name, Data: append([]byte(header), patch.YAML()...)})
}

// ManifestEdits finds the hand edits in a control-plane manifest, beyond those that in.Patches already has. What only an
// older kubeadm wrote differently is no hand edit.
func (b Binary) ManifestEdits(ctx context.Context, in Inputs, file manifest.File) (h HandEdits, err error) {
	h.Target, h.phase, h.identity = string(file.Component()), phaseOf(file.Component()), "Pod/"+string(file.Component())
	newer, err := b.NewerDefaults(ctx, in, file)
	if err != nil {
		return h, err
	}
	rendered, err := b.renderOne(ctx, h.phase, in, h.identity)
	if err != nil {
		return h, err
	}
	live, _ := file.Fields() // NewerDefaults has read them
	stock, wanted := normalized(rendered), normalized(live.With(newer.Changes...))
	if identity(wanted) != h.identity || wanted.At(containerPath(wanted)...) == nil {
		return h, fmt.Errorf("the pod and its container in %s must both be called %s", file.Name(), h.Target)
	}
	command := append(containerPath(stock), "command")
	// The image must follow the version. etcd reads the next two flags only when it has no data, and kubeadm writes them
	// differently for a node that joins. The others belong to an upgrade that has not been committed.
	notEdits := []merge.Path{imagePath(stock)}
	for _, flag := range append([]string{"initial-cluster", "initial-cluster-state"}, manifest.EmulationFlags()...) {
		notEdits = append(notEdits, append(slices.Clip(command), "--"+flag))
	}
	for _, path := range notEdits {
		wanted = wanted.With(merge.Change{Path: path, To: stock.At(path...)})
	}
	h.Changes = merge.Diff(stock, wanted)
	return h, h.addManifestPatches(stock, wanted, command)
}

// addManifestPatches names no flag by its position, and does not replace the list of flags. The patches therefore still
// fit a later kubeadm that has other flags.
func (h *HandEdits) addManifestPatches(stock, wanted *merge.Value, command merge.Path) error {
	var appended, removed []string
	// A command that runs another program, such as a shell, is replaced as a whole.
	if program := stock.At(command...).Keys()[0]; slices.Index(wanted.At(command...).Keys(), program) == 0 {
		container := slices.Index(stock.At("spec", "containers").Keys(), h.Target)
		flags := merge.Diff(stock.At(command...), wanted.At(command...))
		for _, change := range flags {
			if change.From != nil {
				removed = append(removed, string(change.From.JSON()))
			}
			if change.To != nil {
				appended = append(appended,
					fmt.Sprintf(`{"op": "add", "path": "/spec/containers/%d/command/-", "value": %s}`, container, change.To.JSON()))
			}
		}
		wanted = wanted.With(merge.Change{Path: command, To: stock.At(command...)})
	}
	// The JSON patch comes before any that adds a sidecar, which may move the container in the list.
	var patches [][2]string
	if len(removed) > 0 {
		patches = append(patches, [2]string{"strategic", fmt.Sprintf(
			`{"spec": {"containers": [{"name": %q, "$deleteFromPrimitiveList/command": [%s]}]}}`, h.Target, strings.Join(removed, ","))})
	}
	if len(appended) > 0 {
		patches = append(patches, [2]string{"json", "[" + strings.Join(appended, ",") + "]"})
	}
	// Ports are merged by their number, so a patch may rename the one that a later kubeadm's probes name. It then sets their ports too.
	if ports := append(containerPath(stock), "ports"); len(merge.Diff(stock.At(ports...), wanted.At(ports...))) > 0 {
		for _, port := range probePorts(stock) {
			stock = stock.With(merge.Change{Path: port})
		}
	}
	rest, err := strategicpatch.CreateTwoWayMergePatch(stock.JSON(), wanted.JSON(), corev1.Pod{})
	if err != nil {
		return err
	}
	if len(merge.Diff(stock, wanted)) > 0 {
		patches = append(patches, [2]string{"strategic", string(rest)})
	}
	for _, patch := range patches {
		value, err := merge.Parse([]byte(patch[1]))
		if err != nil {
			return err
		}
		h.addPatch(patch[0], value)
	}
	return nil
}

// normalized returns a pod as the kubelet reads it, without unknown fields and with each quantity in one form.
func normalized(object *merge.Value) *merge.Value {
	pod := manifest.Parse("", object.JSON()).Pod
	if pod == nil {
		return object
	}
	encoded, _ := json.Marshal(pod) // it was decoded from JSON
	object, _ = merge.Parse(encoded)
	return object
}

// KubeletEdits is ManifestEdits for the kubelet's configuration file.
func (b Binary) KubeletEdits(ctx context.Context, in Inputs, onNode []byte) (h HandEdits, err error) {
	h.Target, h.phase, h.identity = patchTarget, kubeletPhase, "KubeletConfiguration/"
	stock, err := b.renderOne(ctx, h.phase, in, h.identity)
	if err != nil {
		return h, err
	}
	live, err := merge.Parse(onNode)
	if err != nil || identity(live) != h.identity {
		return h, fmt.Errorf("%s cannot be read as a KubeletConfiguration", KubeletConfigPath)
	}
	shared, _ := merge.Parse(in.Kubelet) // kubeadm has read it
	h.Changes = slices.DeleteFunc(merge.Diff(stock, live), func(c merge.Change) bool {
		// A field that only the newer kubeadm sets has not been removed by hand.
		return c.Path[0] == "containerRuntimeEndpoint" || c.To == nil && !isSet(shared.At(c.Path...)) ||
			c.From == nil && !isSet(c.To) && c.Path[0] != "resolvConf"
	})
	if len(h.Changes) == 0 {
		return h, nil
	}
	encoded, err := jsonpatch.CreateMergePatch(stock.JSON(), stock.With(h.Changes...).JSON())
	if err != nil {
		return h, err
	}
	patch, err := merge.Parse(encoded)
	h.addPatch("merge", patch)
	return h, err
}

func isSet(value *merge.Value) bool {
	if keys := value.Keys(); len(keys) > 0 {
		return slices.ContainsFunc(keys, func(key string) bool { return isSet(value.At(key)) })
	}
	return value != nil && !slices.Contains(unset, string(value.JSON()))
}

// ProvePatches has kubeadm write the file with in.Patches, and fails unless every hand edit is in it.
func (b Binary) ProvePatches(ctx context.Context, in Inputs, h HandEdits) error {
	written, err := b.renderOne(ctx, h.phase, in, h.identity)
	if err != nil {
		return err
	}
	written = normalized(written)
	lost := slices.DeleteFunc(slices.Clone(h.Changes), func(c merge.Change) bool { return written.At(c.Path...).Contains(c.To) })
	if len(lost) > 0 {
		return fmt.Errorf("with the patches, kubeadm %s still loses this in %s: %s", b.Version, h.Target, DescribeChanges(lost))
	}
	if ports := undeclaredProbePorts(written); len(ports) > 0 {
		return fmt.Errorf("with the patches, %s of %s names a port that the container does not have", DescribePath(ports[0]), h.Target)
	}
	return nil
}

// DescribeChanges lists the fields that change.
func DescribeChanges(changes []merge.Change) string {
	var names []string
	for _, change := range changes {
		name := DescribePath(change.Path)
		if change.From == nil {
			name += " (added)"
		} else if change.To == nil {
			name += " (removed)"
		}
		names = append(names, name)
	}
	return strings.Join(slices.Compact(names), ", ")
}

// DescribePath names a field briefly. It leaves out the way to a pod's main container, and any argument that is not a flag's
// name, since that may be a secret.
func DescribePath(path merge.Path) string {
	if i := slices.Index(path, "containers"); i >= 0 && len(path) > i+2 {
		path = path[i+2:]
	}
	if last := len(path) - 1; last > 0 && slices.Contains([]string{"command", "args"}, path[last-1]) && !strings.HasPrefix(path[last], "--") {
		path = path[:last]
	}
	return path.String()
}

// EditsChecksum identifies a manifest's content apart from its image, and so changes with every hand edit.
func EditsChecksum(file manifest.File) string {
	fields, _ := file.Fields() // a file that does not parse has none
	fields = normalized(fields)
	return fmt.Sprintf("%.8x", sha256.Sum256(fields.With(merge.Change{Path: imagePath(fields)}).JSON()))
}
