package kubeadm

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"kubestep/manifest"
	"kubestep/manifest/argv"
	"kubestep/manifest/lint"
	"kubestep/manifest/mask"
)

const (
	ruleDrift    lint.Rule = "kubeadm-drift"
	ruleHandEdit lint.Rule = "kubeadm-hand-edit"
)

const usePatchHint = "to keep hand edits when kubeadm next writes the manifests, run `kubestep patches /etc/kubernetes/patches`"

// Drift warns of what kubeadm would change if it generated a control-plane manifest again from c. It ignores the
// Kubernetes version, which is checked for the cluster as a whole. f may be a mirror pod with no text; the findings
// then have no line.
//
// A patch can keep what the second list is about, and cannot keep an image.
func (c *Config) Drift(f manifest.File) (ofImage, ofOtherFields []lint.Finding) {
	if !f.Component().IsControlPlane() || f.Component() == manifest.Etcd && c.Etcd.External != nil {
		return nil, nil
	}
	d := drift{file: f, defaults: c.defaults(f.Component())}
	d.image(c)
	aboutImage := len(d.findings)
	d.flags()
	d.mounts()
	d.environment()
	d.podSettings()
	secrets := mask.For(f)
	for i := range d.findings {
		d.findings[i].Message = secrets.Text(d.findings[i].Message)
	}
	return slices.Clip(d.findings[:aboutImage]), d.findings[aboutImage:]
}

// Summarize makes one finding of what Drift has found in the other fields of a node's manifests.
func Summarize(found []lint.Finding) []lint.Finding {
	if len(found) == 0 {
		return nil
	}
	summary := lint.Finding{Rule: ruleDrift, Severity: lint.Warning, Component: "kubeadm", Hint: usePatchHint}
	if len(found) == 1 {
		summary = found[0]
		summary.Hint = usePatchHint
		return []lint.Finding{summary}
	}
	summary.Message = fmt.Sprintf("the manifests differ in %d ways from what kubeadm would write:", len(found))
	for _, f := range found {
		summary.Message += fmt.Sprintf("\n  %s: %s", f.Component, f.Message)
		if f.Rule == ruleHandEdit {
			summary.Rule = ruleHandEdit
		}
	}
	return []lint.Finding{summary}
}

type drift struct {
	file     manifest.File
	defaults defaults
	findings []lint.Finding
}

// warn puts the finding on the first line that holds the word near.
func (d *drift) warn(rule lint.Rule, near, message, hint string) {
	f := lint.Finding{Rule: rule, Severity: lint.Warning, Component: d.file.Component(), Message: message, Hint: hint}
	if d.file.Path != "" {
		f.File = d.file.Name()
	}
	word := regexp.MustCompile(`^(?:[^#]*[\s"'\[,])?` + regexp.QuoteMeta(near) + `(?:[\s"'=:,\]}]|$)`)
	if near != "" {
		f.Line = 1 + slices.IndexFunc(strings.Split(string(d.file.Data), "\n"), word.MatchString)
	}
	d.findings = append(d.findings, f)
}

func (d *drift) recordHint(list string) string {
	return fmt.Sprintf("run `kubestep patches DIR`, or for every node, record it under %s.%s in kubeadm-config", d.defaults.section, list)
}

func (d *drift) image(c *Config) {
	image, component := d.file.Image(), d.file.Component()
	report := func(field Field, part, have, want string) {
		d.warn(ruleDrift, string(image),
			fmt.Sprintf("kubeadm would change the image's %s from %s to %s", part, have, want),
			fmt.Sprintf("set %s in kubeadm-config", field))
	}
	if want := c.Repository(component); image.Repository() != want {
		field := ImageRepository
		if component == manifest.Etcd {
			field = EtcdImageRepository
		}
		report(field, "repository", image.Repository(), want)
	}
	if want := c.Etcd.Local.ImageTag; component == manifest.Etcd && want != "" && image.Tag() != want {
		report(EtcdImageTag, "tag", image.Tag(), want)
	}
	if image.Pinned() {
		d.warn(ruleHandEdit, string(image), "kubeadm would drop the image's digest", "pin it again after kubeadm has written the manifest")
	}
}

func (d *drift) flags() {
	command := argv.Resolve(d.file.Container())
	if command.Opaque != "" {
		d.warn(ruleHandEdit, "command", "kubeadm would replace the container's command", usePatchHint)
		return
	}
	names := slices.Collect(maps.Keys(d.defaults.flags))
	for _, argument := range d.defaults.extras.ExtraArgs {
		names = append(names, argument.Name)
	}
	for _, word := range command.Args {
		if name, _, _ := strings.Cut(word.Text, "="); word.IsFlag() && name != "--" {
			names = append(names, strings.ReplaceAll(strings.TrimLeft(name, "-"), "_", "-"))
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		d.flag(name, command.Values(name))
	}
}

func (d *drift) flag(name string, have []string) {
	want := d.defaults.extras.ExtraArgs.values(name)
	if value, ok := d.defaults.flags[name]; ok && want == nil {
		want = []string{value}
	}
	varies := func(value string) bool {
		return slices.Contains(d.defaults.varying, name) || slices.Contains(d.defaults.varying, name+"="+value)
	}
	// kubeadm writes the configured text, and the kubelet expands $(VAR) in it later.
	expanded := slices.ContainsFunc(want, func(value string) bool { return strings.Contains(value, "$(") })
	flag := "--" + name
	switch {
	case slices.Equal(slices.Sorted(slices.Values(have)), slices.Sorted(slices.Values(want))):
	case expanded && len(have) == len(want):
	case want == nil && len(have) == 1 && varies(have[0]):
	case want == nil && slices.Contains(manifest.EmulationFlags(), name): // status reports an uncommitted upgrade
	case want == nil:
		d.warn(ruleHandEdit, flag, fmt.Sprintf("kubeadm would lose %s=%s", flag, mask.Flag(name, have)),
			d.recordHint("extraArgs"))
	case have == nil:
		d.warn(ruleDrift, "", fmt.Sprintf("kubeadm would add %s=%s", flag, mask.Flag(name, want)),
			"add it to the manifest, or take it out in kubeadm-config or a patch")
	default:
		d.warn(ruleHandEdit, flag,
			fmt.Sprintf("kubeadm would change %s from %s to %s", flag, mask.Flag(name, have), mask.Flag(name, want)),
			d.recordHint("extraArgs"))
	}
}

func (d *drift) mounts() {
	want := maps.Clone(d.defaults.mounts)
	for _, volume := range d.defaults.extras.ExtraVolumes {
		want[path.Clean(volume.MountPath)] = path.Clean(volume.HostPath)
	}
	mounted := map[string]bool{}
	for _, mount := range d.file.Container().VolumeMounts {
		at := path.Clean(mount.MountPath)
		mounted[at] = true
		if source, ok := d.file.HostPath(at); !ok || source != want[at] {
			d.warn(ruleHandEdit, mount.MountPath,
				"kubeadm would lose the volume mounted at "+at, d.recordHint("extraVolumes"))
		}
	}
	for _, volume := range d.defaults.extras.ExtraVolumes {
		if !mounted[path.Clean(volume.MountPath)] {
			d.warn(ruleDrift, "", "kubeadm would add a volume at "+volume.MountPath,
				fmt.Sprintf("add it to the manifest, or take it out of %s.extraVolumes in kubeadm-config",
					d.defaults.section))
		}
	}
}

// environment never shows a value, as it may be a secret.
func (d *drift) environment() {
	for _, variable := range d.file.Container().Env {
		// kubeadm copies its own proxy settings into the manifests.
		if !strings.HasSuffix(strings.ToLower(variable.Name), "_proxy") &&
			!slices.Contains(d.defaults.extras.ExtraEnvs, nameValue{variable.Name, variable.Value}) {
			d.warn(ruleHandEdit, variable.Name,
				"kubeadm would lose the variable "+variable.Name, d.recordHint("extraEnvs"))
		}
	}
	for _, wanted := range d.defaults.extras.ExtraEnvs {
		if !slices.ContainsFunc(d.file.Container().Env, func(v corev1.EnvVar) bool { return v.Name == wanted.Name }) {
			d.warn(ruleDrift, "", "kubeadm would add the variable "+wanted.Name,
				fmt.Sprintf("add it to the manifest, or take it out of %s.extraEnvs in kubeadm-config",
					d.defaults.section))
		}
	}
}

// podSettings checks the settings that kubeadm-config cannot express, and that only a patch can keep.
func (d *drift) podSettings() {
	pod, container := d.file.Pod, d.file.Container()
	lose := func(near, what string) { d.warn(ruleHandEdit, near, "kubeadm would lose "+what, usePatchHint) }
	for _, other := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if other.Name != container.Name {
			lose(other.Name, "the container "+other.Name)
		}
	}
	requests := map[string]string{}
	for name, quantity := range container.Resources.Requests {
		requests[string(name)] = quantity.String()
	}
	if len(container.Resources.Limits) > 0 || !maps.Equal(requests, d.defaults.requests) {
		lose("resources", "the container's resource requests and limits")
	}
	if !isDefaultLiveness(container.LivenessProbe) {
		lose("livenessProbe", "the changes to the liveness probe")
	}
	if len(pod.Spec.HostAliases) > 0 {
		lose("hostAliases", "the host aliases")
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Labels)) {
		if key != "component" && key != "tier" && !strings.HasPrefix(key, "kubestep/") { // those belong to an unfinished run
			lose(key, "the label "+key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		// These are kubeadm's own, and those that the kubelet adds to a mirror pod.
		if !strings.HasPrefix(key, "kubeadm.kubernetes.io/") && !strings.HasPrefix(key, "kubernetes.io/config.") {
			lose(key, "the annotation "+key)
		}
	}
}

// isDefaultLiveness ignores the path and the port, which differ between kubeadm's releases.
func isDefaultLiveness(p *corev1.Probe) bool {
	return p != nil && p.HTTPGet != nil &&
		p.FailureThreshold == 8 && p.InitialDelaySeconds == 10 && p.PeriodSeconds == 10 && p.TimeoutSeconds == 15
}
