package kubeadm

import (
	"bytes"
	"context"
	_ "embed"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/merge"
)

// A three-way merge needs to know what the earlier kubeadm wrote, and that kubeadm is rarely still on the node. So kubestep
// carries what each release writes from one reference configuration. The kubeadm at hand is given the same
// configuration, and the difference is what kubeadm itself has changed. Any other difference on a node is a hand edit.

// stockTable has a line for each form of each object: the first release that wrote it, a tab, and JSON.
// TestStockIsCurrent writes it.
//
//go:embed stock.tsv
var stockTable string

var referenceEndpoint = netip.MustParseAddrPort("192.0.2.1:16443")

// renderStock returns what a kubeadm writes from the reference configuration. Its flags for etcd depend on etcd's tag.
func (b Binary) renderStock(ctx context.Context, p phase, etcdTag string) (objects, error) {
	config, err := ParseConfig("apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n")
	if err != nil {
		return nil, err
	}
	all, err := b.render(ctx, p, Inputs{
		Config: config, Node: "reference", Endpoint: referenceEndpoint, Version: b.Version, EtcdTag: etcdTag,
	})
	for i := range all {
		all[i] = withoutVaryingFields(all[i])
	}
	return all, err
}

// withoutVaryingFields removes what depends on the version or on the machine, and what the API server ignores.
func withoutVaryingFields(object *merge.Value) *merge.Value {
	remove := func(path ...string) { object = object.With(merge.Change{Path: path}) }
	remove(imagePath(object)...)
	if object.At("kind").Text() != "Pod" {
		remove("metadata", "creationTimestamp")
		remove("metadata", "resourceVersion")
		return object
	}
	container := containerPath(object)
	for _, dir := range trustStores {
		mount := slices.Concat(container, merge.Path{"volumeMounts", dir})
		remove("spec", "volumes", object.At(mount...).At("name").Text())
		remove(mount...)
	}
	return object
}

// containerPath leads to the main container of a pod or a workload that kubeadm writes, which has the object's name.
func containerPath(object *merge.Value) merge.Path {
	name := object.At("metadata", "name").Text()
	if object.At("kind").Text() == "Pod" {
		return merge.Path{"spec", "containers", name}
	}
	return merge.Path{"spec", "template", "spec", "containers", name}
}

func imagePath(object *merge.Value) merge.Path { return append(containerPath(object), "image") }

// earlierStock returns each form that an object has had up to a release, oldest first.
func earlierStock(id string, upTo manifest.Version) (forms objects) {
	for line := range strings.Lines(stockTable) {
		release, text, _ := strings.Cut(line, "\t")
		version, _ := manifest.ParseVersion(release) // the table is compiled in, and the tests read it
		if object, _ := merge.Parse([]byte(text)); identity(object) == id && version.MinorsAfter(upTo) <= 0 {
			forms = append(forms, object)
		}
	}
	return forms
}

// changesSince returns how this kubeadm's stock form of an object differs from the form that a live copy was made from.
// That is taken to be the form whose own values the copy has most, and whose later values it has least.
func (b Binary) changesSince(live, stock *merge.Value, endpoint netip.AddrPort) (best []merge.Change) {
	bestScore := 0
	for _, earlier := range earlierStock(identity(stock), b.Version) {
		changes, score := merge.Diff(atEndpoint(earlier, endpoint), atEndpoint(stock, endpoint)), 0
		for _, change := range changes {
			if found := live.At(change.Path...); found.Contains(change.From) {
				score++
			} else if found.Contains(change.To) {
				score--
			}
		}
		if score >= bestScore {
			best, bestScore = changes, score
		}
	}
	return best
}

func atEndpoint(object *merge.Value, endpoint netip.AddrPort) *merge.Value {
	port := func(e netip.AddrPort) []byte { return strconv.AppendUint(nil, uint64(e.Port()), 10) }
	text := bytes.ReplaceAll(object.JSON(), port(referenceEndpoint), port(endpoint))
	text = bytes.ReplaceAll(text, []byte(referenceEndpoint.Addr().String()), []byte(endpoint.Addr().String()))
	moved, _ := merge.Parse(text) // numbers and addresses have replaced their like
	return moved
}

// toward gives changes the values that kubeadm writes for this cluster, which its configuration may override.
func toward(target *merge.Value, changes []merge.Change) []merge.Change {
	changes = slices.Clone(changes)
	for i, change := range changes {
		siblings := target.At(change.Path[:len(change.Path)-1]...).Keys()
		changes[i].To = target.At(change.Path...)
		if at := slices.Index(siblings, change.Path[len(change.Path)-1]); at > 0 {
			changes[i].After = siblings[at-1]
		}
	}
	return changes
}

// NewerDefaults works out what this kubeadm writes differently from the one that wrote a control-plane manifest, and
// merges that with the manifest's hand edits. It leaves the image alone.
func (b Binary) NewerDefaults(ctx context.Context, in Inputs, file manifest.File) (merge.Result, error) {
	live, err := file.Fields()
	if err != nil {
		return merge.Result{}, err
	}
	if file.Component() == manifest.Etcd {
		in.EtcdTag = file.Image().Tag()
	}
	p := phaseOf(file.Component())
	stock, err := b.renderStock(ctx, p, in.EtcdTag)
	changes := b.changesSince(live, stock.find(identity(live)), in.Endpoint)
	if err != nil || len(changes) == 0 {
		return merge.Result{}, err
	}
	target, err := b.renderOne(ctx, p, in, identity(live))
	if err != nil {
		return merge.Result{}, err
	}
	result := merge.Onto(live, toward(target, changes))
	// A probe keeps its port number if a conflict leaves the port without kubeadm's name for it.
	undeclared := undeclaredProbePorts(live.With(result.Changes...))
	result.Changes = slices.DeleteFunc(result.Changes, func(c merge.Change) bool {
		return slices.ContainsFunc(undeclared, func(port merge.Path) bool { return slices.Equal(port, c.Path) })
	})
	return result, nil
}

// probePorts returns the paths of the ports that the main container's probes use.
func probePorts(pod *merge.Value) (paths []merge.Path) {
	for _, probe := range []string{"livenessProbe", "readinessProbe", "startupProbe"} {
		paths = append(paths, append(containerPath(pod), probe, "httpGet", "port"))
	}
	return paths
}

// undeclaredProbePorts returns those that are names, and that no port of the container has.
func undeclaredProbePorts(pod *merge.Value) []merge.Path {
	declared := pod.At(append(containerPath(pod), "ports")...)
	return slices.DeleteFunc(probePorts(pod), func(path merge.Path) bool {
		name := pod.At(path...).Text()
		return name == "" || slices.ContainsFunc(declared.Keys(), func(key string) bool { return declared.At(key, "name").Text() == name })
	})
}
