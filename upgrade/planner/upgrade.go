package planner

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/lint"
	"kubestep/upgrade/model"
)

// upgrade plans certificates, then etcd, then each minor: API server, controller manager, scheduler, kubeadm's records.
func (p *planner) upgrade() {
	hops := p.hops()
	if p.tooFar(hops) {
		return
	}
	p.upgradeEtcd()
	for i, version := range hops {
		last := i == len(hops)-1
		p.upgradeKubernetes(version, last)
		p.keepEtcdReversible()
		p.recordVersions()
		if !last {
			p.finishAt(version)
		}
	}
	p.renewCerts()
	p.warnOfTheKubelet()
	if len(p.steps) == 0 && !lint.HasError(p.findings) {
		p.findings.Add(lint.Error, model.RuleComponentMissing, model.AboutKubestep,
			"%s holds no manifest to upgrade", p.opts.ManifestsDir).
			Hint("check --manifests-dir")
	}
}

// hops returns the versions to go through, without those that an earlier run has left behind.
func (p *planner) hops() []manifest.Version {
	apiServer, _ := p.facts.Manifests.Component(manifest.APIServer)
	via := slices.DeleteFunc(slices.Clone(p.req.Via), func(v manifest.Version) bool {
		return p.version(apiServer).MinorsAfter(v) > 0
	})
	slices.SortFunc(via, manifest.Version.Compare)
	if len(via) > 0 && p.inventory != nil && !p.onlyAPIServer() {
		p.findings.Add(lint.Error, model.RuleViaSeveralNodes, manifest.APIServer,
			"--via is for a single control-plane node, and this cluster has %d", len(p.inventory.ControlPlane())).
			Hint("take every node to %s and run `kubestep finish` on each, before the next minor", via[0])
	}
	return append(via, p.req.To)
}

// selected reports whether the request moves a Kubernetes component.
func (p *planner) selected(c manifest.Component) bool {
	movesRepository := p.req.Repository != "" && p.req.Etcd.IsZero() && !p.req.EtcdAuto
	everything := len(p.req.Components) == 0 && (!p.req.To.IsZero() || movesRepository)
	return c.IsKubernetes() && (everything || slices.Contains(p.req.Components, c) || p.req.Images[c] != "")
}

func (p *planner) upgradeKubernetes(version manifest.Version, last bool) {
	order := manifest.Components()
	// Clients may never be newer than their API server.
	apiServer, ok := p.manifests.Component(manifest.APIServer)
	if ok && !version.IsZero() && version.MinorsAfter(p.version(apiServer)) < 0 {
		slices.Reverse(order)
	}
	for _, component := range order {
		if !p.selected(component) {
			continue
		}
		severity := lint.Warning
		if slices.Contains(p.req.Components, component) || p.req.Images[component] != "" {
			severity = lint.Error
		}
		if file, ok := p.find(component, severity); ok {
			p.retag(file, version, last)
		}
	}
}

func (p *planner) upgradeEtcd() {
	if p.req.Etcd.IsZero() && !p.req.EtcdAuto && p.req.Images[manifest.Etcd] == "" {
		return
	}
	if p.facts.ExternalEtcd && p.req.EtcdAuto {
		return // checkEtcd says when it is behind
	}
	file, ok := p.find(manifest.Etcd, lint.Error)
	if !ok {
		return
	}
	if p.req.EtcdAuto {
		p.followEtcdRoute(file)
	} else {
		p.retag(file, p.req.Etcd, true)
	}
}

// retag adds the step that moves a component to a version; with none, it keeps its tag.
func (p *planner) retag(file manifest.File, version manifest.Version, last bool) {
	image := p.req.Images[file.Component()]
	if image == "" || !last {
		if image = p.imageAt(file, version); image == "" {
			return
		}
	}
	after, err := file.WithImage(image)
	version = cmp.Or(image.Version(), version)
	if err == nil {
		after, err = p.withEmulation(file, after, version)
	}
	if release := cmp.Or(p.req.To, p.nodeVersion()); err == nil && last && !release.IsZero() {
		after = p.withKubeadmDefaults(after, release)
	}
	if err == nil && p.req.Fix {
		var made []lint.Finding
		after, made, err = lint.Fix(after, lintAt(file.Component(), version))
		p.findings = append(p.findings, made...)
	}
	if err != nil {
		p.findings.Add(lint.Error, model.RuleNotEditable, file.Component(),
			"the manifest cannot be changed safely: %v", err).AtImage(file).
			Hint("write the value out in full, or make the change with `kubestep edit %s`", file.Component())
		return
	}
	p.change(after).Version = version
}

// imageAt derives a component's next image from its present one, or returns "" and a finding.
func (p *planner) imageAt(file manifest.File, version manifest.Version) manifest.Image {
	component, old, image := file.Component(), file.Image(), p.derivedImage(file, version)
	switch suffix := image.Version().Suffix; {
	case old.Pinned() && !image.Pinned():
		p.findings.Add(lint.Error, model.RuleImagePinned, component,
			"the image is pinned to a digest, which would override a new tag").AtImage(file).
			Hint("name the new image with its digest:\n  --image %s=%s@sha256:DIGEST\nor without one, to drop the pin",
				component, image)
		return ""
	case !version.IsZero() && old.Version().IsZero():
		p.findings.Add(lint.Error, model.RuleTagNotVersion, component,
			"the tag of %s is not a version, so the new one cannot be derived from it", old).AtImage(file).
			Hint("name the new image with --image %s=REF", component)
		return ""
	case version.Suffix == "" && version.MinorsAfter(old.Version()) != 0 && namesMinor(suffix, old.Version()):
		p.findings.Add(lint.Error, model.RuleVendorSuffix, component,
			"the new tag would be %s, whose suffix still names %s", image.Tag(), old.Version().Series()).AtImage(file).
			Hint("give the vendor's suffix with the version, or pass --image %s=REF", component)
	case image.Tag() != old.Tag() && version.Suffix == "" && strings.Trim(suffix, "-0123456789") != "":
		p.findings.Add(lint.Warning, model.RuleVendorSuffix, component,
			"the new tag %s keeps the old one's suffix", image.Tag()).AtImage(file).
			Hint("if the vendor's suffix has changed, give it with the version, or pass --image %s=REF", component)
	}
	if _, err := manifest.ParseImage(string(image)); err != nil {
		p.findings.Add(lint.Error, model.RuleNotEditable, component, "%v", err).AtImage(file).
			Hint("check --image-repository, or pass --image %s=REF", component)
		return ""
	}
	return image
}

// namesMinor reports whether a suffix repeats a minor release, as in v1.33.4-eks-1-33-5.
func namesMinor(suffix string, version manifest.Version) bool {
	return regexp.MustCompile(fmt.Sprintf(`\D%d[-._]%d(\D|$)`, version.Major, version.Minor)).MatchString(suffix)
}

func (p *planner) derivedImage(file manifest.File, version manifest.Version) manifest.Image {
	image := file.Image()
	if p.req.Repository != "" {
		image = image.WithRepository(p.req.Repository)
	}
	if !version.IsZero() {
		image = image.WithVersion(version)
	}
	return image
}

// lintAt judges a component at a version, whatever its tag.
func lintAt(component manifest.Component, version manifest.Version) lint.Options {
	switch {
	case component == manifest.Etcd:
		return lint.Options{Etcd: version}
	case component.IsKubernetes():
		return lint.Options{Kubernetes: version}
	}
	return lint.Options{}
}
