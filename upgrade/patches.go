package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"kubestep/cluster"
	"kubestep/cluster/kubeadm"
	"kubestep/internal/disk"
	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// Patches are the files with which kubeadm keeps this node's hand edits.
type Patches struct {
	Dir   string
	Edits []kubeadm.HandEdits
	// ProvedWith are the releases of kubeadm that have written every edit with them.
	ProvedWith []manifest.Version
	// Changes says that the directory, or what the Node remembers of it, is not yet as it should be.
	Changes  bool
	Findings model.Findings

	files, outdated []kubeadm.Patch
	checksums       []string
}

// PlanPatches works out the patches for a directory, and proves them with each kubeadm of this minor and the next.
// It changes nothing. A refusal is in the findings.
func (s *Session) PlanPatches(ctx context.Context, dir string, kubeadms []string) (*Patches, error) {
	g, err := s.gather(ctx, model.Request{Kind: model.KindPatches, Kubeadm: kubeadms, Patches: &dir})
	p := &Patches{Dir: g.Patches, Findings: g.findings}
	refuse := func(rule lint.Rule, hint, format string, args ...any) {
		p.Findings.Add(lint.Error, rule, model.AboutKubeadm, format, args...).Hint("%s", hint)
	}
	inside, _ := filepath.Rel(p.Dir, s.opts.ManifestsDir)
	switch last := model.Unfinished(g.Records); {
	case err != nil || g.blocked:
	case last != nil:
		refuse(model.RuleRunUnfinished, "first finish it with\n  "+last.Command, "run %s is unfinished", last.ID)
	case g.Inventory == nil:
		p.Findings.Append(cluster.Unreachable(g.Unreachable))
	case g.Inventory.Config == nil:
		refuse(model.RuleNotRendered, "see `kubestep status`", "kubeadm cannot write the manifests: %v", g.Inventory.ConfigErr)
	case filepath.IsLocal(inside) || disk.SameFile(p.Dir, s.opts.ManifestsDir):
		refuse(model.RuleNotRendered, "name a directory of their own, such as /etc/kubernetes/patches",
			"%s holds the manifests, which kubeadm would take for patches", p.Dir)
	default:
		err := s.makePatches(ctx, g, p)
		if unusable, ok := errors.AsType[*kubeadm.UnusableError](err); ok {
			p.Findings.Append(unusable.Finding())
		} else if err != nil {
			refuse(model.RuleNotRendered, "nothing was written; correct that, and run the same command again", "%v", err)
		}
	}
	return p, cmp.Or(err, ctx.Err())
}

func (s *Session) makePatches(ctx context.Context, g *gathered, p *Patches) error {
	apiServer, _ := g.Manifests.Component(manifest.APIServer)
	version := cmp.Or(apiServer.Version(), g.Inventory.Config.Version())
	binaries := slices.DeleteFunc(slices.Clone(g.Kubeadms), func(b kubeadm.Binary) bool {
		return b.Version.MinorsAfter(version) != 0 && b.Version.MinorsAfter(version) != 1
	})
	if len(binaries) == 0 {
		_, err := kubeadm.Pick(g.Kubeadms, version)
		return cmp.Or(g.KubeadmErr, err)
	}
	slices.SortStableFunc(binaries, func(a, b kubeadm.Binary) int { return a.Version.MinorsAfter(b.Version) })
	present, err := kubeadm.ReadPatches(p.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	operators := slices.DeleteFunc(slices.Clone(present), kubeadm.Patch.IsGenerated)
	in := g.kubeadmInputs(binaries[0].Version, "")
	member, _ := g.Manifests.Component(manifest.Etcd)
	in.EtcdTag = member.Image().Tag()
	if in.Kubelet, err = s.cluster.api.KubeletConfig(ctx); err != nil {
		return err
	}
	s.progress.Activityf("comparing this node's files with what kubeadm %s would write", binaries[0].Version)
	err = kubeadm.WithPatches(operators, func(dir string) error {
		in.Patches = dir
		return p.findEdits(ctx, g, binaries[0], in)
	})
	if err != nil {
		return err
	}
	err = kubeadm.WithPatches(slices.Concat(operators, p.files), func(dir string) error {
		for _, binary := range binaries {
			in.Patches, in.Version = dir, binary.Version
			for _, edits := range p.Edits {
				if err := binary.ProvePatches(ctx, in, edits); err != nil {
					return err
				}
			}
			p.ProvedWith = append(p.ProvedWith, binary.Version)
		}
		return nil
	})

	p.outdated = slices.DeleteFunc(present, func(old kubeadm.Patch) bool { return !old.IsGenerated() })
	isPresent := func(patch kubeadm.Patch) bool {
		return slices.ContainsFunc(p.outdated, func(old kubeadm.Patch) bool { return old.Name == patch.Name && bytes.Equal(old.Data, patch.Data) })
	}
	node := g.Inventory.Node(g.node.Name)
	p.Changes = len(p.outdated) != len(p.files) || node.Patches != p.Dir || !slices.Equal(node.Patched, p.checksums) ||
		!disk.Exists(p.Dir) || slices.ContainsFunc(p.files, func(patch kubeadm.Patch) bool { return !isPresent(patch) })
	return err
}

func (p *Patches) findEdits(ctx context.Context, g *gathered, binary kubeadm.Binary, in kubeadm.Inputs) error {
	add := func(edits kubeadm.HandEdits, err error) error {
		if len(edits.Changes) > 0 {
			p.Edits, p.files = append(p.Edits, edits), append(p.files, edits.Patches...)
		}
		return err
	}
	for _, component := range manifest.Components() {
		file, err := g.Manifests.Locate(component)
		if err != nil || component == manifest.Etcd && in.Config.Etcd.External != nil {
			continue
		}
		if file.Err != nil {
			return fmt.Errorf("%s cannot be parsed: %w", file.Name(), file.Err)
		}
		if err := add(binary.ManifestEdits(ctx, in, file)); err != nil {
			return err
		}
		ofImage, _ := in.Config.Drift(file)
		p.Findings, p.checksums = append(p.Findings, ofImage...), append(p.checksums, kubeadm.EditsChecksum(file))
	}
	return add(binary.KubeletEdits(ctx, in, g.ReadFile(kubeadm.KubeletConfigPath).Data))
}

// WritePatches writes the files for root alone, deletes those that it wrote earlier and no longer needs, and has the Node
// remember the directory.
func (s *Session) WritePatches(ctx context.Context, p *Patches) error {
	if err := disk.MakeDir(s.deps.fs, p.Dir); err != nil {
		return err
	}
	for _, patch := range p.files {
		path := filepath.Join(p.Dir, patch.Name)
		if err := errors.Join(disk.Replace(s.deps.fs, path, patch.Data, nil), os.Chmod(path, 0o600)); err != nil {
			return err
		}
	}
	for _, old := range p.outdated {
		if !slices.ContainsFunc(p.files, func(patch kubeadm.Patch) bool { return patch.Name == old.Name }) {
			if err := disk.Delete(s.deps.fs, filepath.Join(p.Dir, old.Name)); err != nil {
				return err
			}
		}
	}
	return s.cluster.api.RecordPatches(ctx, s.kubelet.NodeName, p.Dir, p.checksums)
}
