package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kubestep/manifest"
	"kubestep/upgrade/model"
)

func (a *app) planCommand() *cobra.Command {
	return a.withUpgrade(true, &cobra.Command{
		Use:   "plan --to VERSION",
		Short: "Show the checks, route and diffs of an upgrade, and change nothing",
		Long: `Plan makes every check that upgrade makes, and shows what would change and each
state on the way. It is the same as upgrade --dry-run. With -o diff it prints
only a diff, which "patch -p1" applies inside the manifests directory.`,
		Example: `  kubestep plan --to v1.34.3
  kubestep plan --to v1.34.3 --pull
  kubestep plan --to v1.34.3 --offline --manifests-dir ./manifests -o diff`,
	})
}

func (a *app) upgradeCommand() *cobra.Command {
	return a.withUpgrade(false, &cobra.Command{
		Use:   "upgrade --to VERSION",
		Short: "Upgrade this node's control plane",
		Long: `Upgrade changes the image of etcd (with --etcd), the API server, the controller
manager and the scheduler, in that order. It proves that each pod came back
before it touches the next, and undoes a step that fails. If it is interrupted,
the same command finishes the job.`,
		Example: `  kubestep upgrade --to v1.34.3
  kubestep upgrade --to v1.34.3 --etcd auto --fix --yes
  kubestep upgrade --to v1.34.3 --reversible
  kubestep upgrade --via 1.33.4 --to 1.34.3 --kubeadm ./kubeadm-1.33`,
	})
}

func (a *app) withUpgrade(dryRun bool, cmd *cobra.Command) *cobra.Command {
	req, common := model.Request{Kind: model.KindUpgrade}, &changeFlags{}
	var images []exactImage
	flags := cmd.Flags()
	flags.Var(versionFlag{&req.To}, "to", "Kubernetes `version` to upgrade to")
	flags.Var(listFlag[manifest.Version]{&req.Via, manifest.ParseVersion}, "via",
		"`version` to go through on the way (repeatable)")
	flags.Var(listFlag[manifest.Component]{&req.Components, parseComponent}, "component",
		"upgrade only the one with this `name` (repeatable)")
	flags.Var(etcdFlag{&req}, "etcd", "etcd `version` to upgrade to, or auto")
	flags.Var(listFlag[exactImage]{&images, parseExactImage}, "image",
		"exact image of a component, as `NAME=REF` (repeatable)")
	flags.StringVar(&req.Repository, "image-repository", "", "`repository` to take the images from")
	flags.BoolVar(&req.Fix, "fix", false, "add lint's mechanical repairs to the same steps")
	flags.BoolVar(&req.KubeadmDefaults, "kubeadm-defaults", false, "add what the new kubeadm changes in the manifests")
	flags.BoolVar(&req.Reversible, "reversible", false, "behave as the present minor until kubestep commit")
	renew := flags.Bool("renew-certs", true, "renew the certificates of the upgraded pods; if given, renew them all")
	addKubeadmFlags(cmd, &req)
	addStandInFlag(cmd, &req)
	common.DryRun = dryRun
	common.addTo(cmd)

	cmd.Args = cobra.NoArgs
	cmd.RunE = a.run(func(*cobra.Command, []string) (output, error) {
		req.RenewByDefault, req.RenewCerts = *renew, *renew && flags.Changed("renew-certs")
		req.Images = map[manifest.Component]manifest.Image{}
		for _, i := range images {
			req.Images[i.component] = i.image
		}
		if err := checkUpgrade(req); err != nil {
			return nil, err
		}
		if req.KubeadmDefaults && common.Offline {
			return nil, usageErrorf("--kubeadm-defaults needs the cluster's kubeadm-config, so it cannot go with --offline")
		}
		return a.change(common, req)
	}, formatDiff)
	return cmd
}

func checkUpgrade(req model.Request) error {
	movesEtcd := !req.Etcd.IsZero() || req.EtcdAuto || req.Images[manifest.Etcd] != ""
	switch {
	case req.To.IsZero() && !movesEtcd && len(req.Images) == 0 && req.Repository == "" && !req.RenewCerts:
		return usageErrorf("say what to upgrade to: pass --to, --etcd or --image")
	case len(req.Via) > 0 && (req.To.IsZero() || len(req.Components) > 0):
		return usageErrorf("--via takes the whole node to --to, so it needs that flag and cannot go with --component")
	case slices.ContainsFunc(req.Via, func(v manifest.Version) bool { return req.To.MinorsAfter(v) <= 0 }):
		return usageErrorf("each --via must be of a minor before that of --to")
	case len(req.Via) > 0 && req.Reversible:
		return usageErrorf("--reversible is for one minor, so it cannot go with --via")
	case req.EtcdAuto && req.Images[manifest.Etcd] != "":
		return usageErrorf("--etcd auto cannot go with --image etcd=")
	case slices.Contains(req.Components, manifest.Etcd) && !movesEtcd:
		return usageErrorf("etcd has versions of its own: pass --etcd VERSION or --etcd auto")
	}
	for _, component := range req.Components {
		if component.IsKubernetes() && req.To.IsZero() && req.Repository == "" && req.Images[component] == "" {
			return usageErrorf("--component %s needs --to", component)
		}
	}
	for component, image := range req.Images {
		want, tagged := req.To, image.Version()
		if component == manifest.Etcd {
			want = req.Etcd
		}
		if !want.IsZero() && !tagged.IsZero() && tagged.Compare(want) != 0 {
			return usageErrorf("--image gives %s version %s, but the upgrade is to %s", component, tagged, want)
		}
	}
	return nil
}

// fullName accepts a component's name without its "kube-".
func fullName(text string) manifest.Component {
	if long := manifest.Component("kube-" + text); long.IsControlPlane() {
		return long
	}
	return manifest.Component(text)
}

func parseComponent(text string) (manifest.Component, error) {
	if component := fullName(text); component.IsControlPlane() {
		return component, nil
	}
	return "", fmt.Errorf("expected one of %s", listFlag[manifest.Component]{values: new(manifest.Components())})
}

type exactImage struct {
	component manifest.Component
	image     manifest.Image
}

func parseExactImage(text string) (i exactImage, err error) {
	name, reference, ok := strings.Cut(text, "=")
	if !ok {
		return i, errors.New("expected NAME=REF, such as kube-apiserver=example.com/kube-apiserver:v1.34.3")
	}
	if i.component, err = parseComponent(name); err == nil {
		i.image, err = manifest.ParseImage(reference)
	}
	return i, err
}

// etcdFlag takes a version or "auto".
type etcdFlag struct{ req *model.Request }

func (f etcdFlag) Type() string   { return "version" }
func (f etcdFlag) String() string { return versionFlag{&f.req.Etcd}.String() }

func (f etcdFlag) Set(text string) error {
	if f.req.Etcd, f.req.EtcdAuto = (manifest.Version{}), text == "auto"; f.req.EtcdAuto {
		return nil
	}
	return versionFlag{&f.req.Etcd}.Set(text)
}
