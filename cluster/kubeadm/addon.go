package kubeadm

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/coredns/corefile-migration/migration"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"kubestep/manifest"
	"kubestep/manifest/merge"
)

// Addon is one of the add-ons that kubeadm manages, by the name of its phase.
type Addon string

// kubeadm's add-ons.
const (
	CoreDNS   Addon = "coredns"
	KubeProxy Addon = "kube-proxy"
)

// Addons returns the add-ons that the configuration does not disable.
func (c *Config) Addons() []Addon {
	return slices.DeleteFunc([]Addon{CoreDNS, KubeProxy}, func(a Addon) bool {
		return a == CoreDNS && c.DNS.Disabled || a == KubeProxy && c.Proxy.Disabled
	})
}

// WorkloadPath returns the API path of the add-on's Deployment or DaemonSet.
func (a Addon) WorkloadPath() string {
	if a == CoreDNS {
		return "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
	}
	return "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy"
}

// An AddonUpgrade is what upgrading an add-on does to its objects.
type AddonUpgrade struct {
	From, To manifest.Image
	// Objects are those that change. The workload is last, since its pods need the others.
	Objects []ObjectChange
	// Conflicts are the fields that both kubeadm and the operator have changed. Objects leave them as they are.
	Conflicts []merge.Change
	Notes     []string
}

// An ObjectChange has an object as YAML, without its status. Before is nil for an object that is new.
type ObjectChange struct {
	Path          string
	Before, After []byte
}

// An ObjectReader returns the object at an API path, or nil if there is none.
type ObjectReader func(path string) (*merge.Value, error)

// UpgradeAddon merges what this kubeadm has changed in an add-on into the cluster's objects, around their hand edits.
// It changes nothing. An add-on that the cluster does not have gets no objects.
func (b Binary) UpgradeAddon(ctx context.Context, addon Addon, in Inputs, read ObjectReader) (u AddonUpgrade, err error) {
	workload, err := read(addon.WorkloadPath())
	if err != nil || workload == nil {
		return u, err
	}
	stock, unpatched, target, err := b.renderAddon(ctx, addon, in)
	if err != nil {
		return u, err
	}
	id := identity(workload)
	image := u.chooseImage(addon, workload, unpatched.find(id), target.find(id))
	others := slices.DeleteFunc(slices.Clone(target), func(object *merge.Value) bool {
		// kube-proxy's configuration is the operator's, and Kubespray points its kubeconfig at a local proxy.
		return identity(object) == id || identity(object) == "ConfigMap/kube-proxy"
	})
	for _, wanted := range append(others, target.find(id)) {
		live, err := read(apiPath(wanted))
		if err != nil {
			return u, err
		}
		if live == nil {
			if len(earlierStock(identity(wanted), b.Version)) == 0 { // otherwise the operator has removed it
				u.Objects = append(u.Objects, ObjectChange{Path: apiPath(wanted), After: wanted.YAML()})
			}
			continue
		}
		live = withoutServerFields(live)
		byPatches := merge.Diff(withoutVaryingFields(unpatched.find(identity(wanted))), withoutVaryingFields(wanted))
		patched := merge.Onto(live, byPatches)
		merged := merge.Onto(live.With(patched.Changes...), toward(wanted, b.changesSince(live, stock.find(identity(wanted)), in.Endpoint)))
		after := live.With(patched.Changes...).With(merged.Changes...)
		switch identity(wanted) {
		case id:
			after = after.With(image)
		case "ConfigMap/coredns":
			after, merged.Conflicts = u.migrateCorefile(after), nil
		}
		u.Conflicts = slices.Concat(u.Conflicts, patched.Conflicts, merged.Conflicts)
		if len(merge.Diff(live, after)) > 0 {
			u.Objects = append(u.Objects, ObjectChange{Path: apiPath(wanted), Before: live.YAML(), After: after.YAML()})
		}
	}
	return u, nil
}

func (b Binary) renderAddon(ctx context.Context, addon Addon, in Inputs) (stock, unpatched, target objects, err error) {
	if stock, err = b.renderStock(ctx, addon.phase(), ""); err == nil {
		target, err = b.render(ctx, addon.phase(), in)
	}
	if unpatched = target; err == nil && in.Patches != "" {
		in.Patches = ""
		unpatched, err = b.render(ctx, addon.phase(), in)
	}
	if err == nil && !slices.ContainsFunc(target, func(object *merge.Value) bool { return apiPath(object) == addon.WorkloadPath() }) {
		err = fmt.Errorf("kubeadm %s has printed no workload for %s", b.Version, addon)
	}
	return stock, unpatched, target, err
}

// chooseImage sets From and To, and returns the change between them.
func (u *AddonUpgrade) chooseImage(addon Addon, live, unpatched, target *merge.Value) merge.Change {
	at := imagePath(target)
	have, want := manifest.Image(live.At(at...).Text()), manifest.Image(target.At(at...).Text())
	u.From, u.To = have, have
	version := want.Version()
	version.Suffix = "" // the image in use keeps its own
	order := have.Version().Compare(version)
	switch {
	case have == want:
	case string(want) != unpatched.At(at...).Text(): // a patch names it
		u.To = want
	case order > 0 && addon == CoreDNS:
		u.Notes = append(u.Notes, fmt.Sprintf("its image stays, since it is newer than kubeadm's %s", want.Tag()))
	case have.Pinned() && order == 0:
	case have.Pinned() || have.Version().IsZero():
		u.Conflicts = append(u.Conflicts, merge.Change{Path: at, From: live.At(at...), To: target.At(at...)})
	case strings.Split(have.Repository(), "/")[0] == defaultImageRepository:
		u.To = want
	default:
		if u.To = have.WithVersion(version); have.Repository() != want.Repository() {
			u.Notes = append(u.Notes, "its image stays in the repository "+have.Repository()+", which is not that of kubeadm-config")
		}
	}
	if u.To == "" {
		return merge.Change{Path: at}
	}
	return merge.Change{Path: at, To: merge.String(string(u.To))}
}

// migrateCorefile rewrites the plugins that the new CoreDNS deprecates, with the library that kubeadm uses for that.
func (u *AddonUpgrade) migrateCorefile(configMap *merge.Value) *merge.Value {
	at := merge.Path{"data", "Corefile"}
	from, to := strings.TrimPrefix(u.From.Tag(), "v"), strings.TrimPrefix(u.To.Tag(), "v")
	if from == to {
		return configMap
	}
	corefile := configMap.At(at...).Text()
	notices, err := migration.Deprecated(from, to, corefile)
	if !slices.ContainsFunc(notices, func(n migration.Notice) bool { return n.Severity != migration.SevNewDefault }) && err == nil {
		return configMap
	}
	if err == nil {
		corefile, err = migration.Migrate(from, to, corefile, false)
	}
	if err != nil {
		u.Notes = append(u.Notes, fmt.Sprintf("its Corefile stays as it is, since no migration from %s to %s is known", from, to))
		return configMap
	}
	for _, notice := range notices {
		u.Notes = append(u.Notes, "its Corefile is migrated: "+notice.ToString())
	}
	return configMap.With(merge.Change{Path: at, To: merge.String(corefile)})
}

func apiPath(object *merge.Value) string {
	apiVersion := object.At("apiVersion").Text()
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, object.At("kind").Text()))
	prefix := "/apis/" + apiVersion
	if resource.Group == "" {
		prefix = "/api/" + apiVersion
	}
	if namespace := object.At("metadata", "namespace").Text(); namespace != "" {
		prefix += "/namespaces/" + namespace
	}
	return path.Join(prefix, resource.Resource, object.At("metadata", "name").Text())
}

func withoutServerFields(object *merge.Value) *merge.Value {
	for _, field := range []string{"creationTimestamp", "generation", "managedFields", "resourceVersion", "uid"} {
		object = object.With(merge.Change{Path: merge.Path{"metadata", field}})
	}
	// This one repeats the whole object on one line, where a secret in it would not be masked.
	lastApplied := merge.Path{"metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration"}
	return object.With(merge.Change{Path: lastApplied}, merge.Change{Path: merge.Path{"status"}})
}
