package model

import (
	"cmp"
	"fmt"
	"slices"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// The rules that planning checks. internal/rulebook/rules/plan.yaml explains each.
const (
	RuleNodeLocked        lint.Rule = "node-locked"
	RuleNodeUnusable      lint.Rule = "node-unusable"
	RuleKubeletDown       lint.Rule = "kubelet-down"
	RuleDirectoryUnused   lint.Rule = "manifests-dir-unused"
	RuleDiskSpace         lint.Rule = "disk-space"
	RuleHistoryUnreadable lint.Rule = "history-unreadable"
	RuleRunUnfinished     lint.Rule = "run-unfinished"
	RulePlanDrifted       lint.Rule = "plan-drifted"
	RuleChecksNotMade     lint.Rule = "checks-not-made"

	RuleComponentMissing lint.Rule = "component-missing"
	RuleComponentDown    lint.Rule = "component-down"
	RuleDependencyDown   lint.Rule = "dependency-down"
	RuleNotEditable      lint.Rule = "manifest-not-editable"
	RuleManifestChanged  lint.Rule = "manifest-changed"
	RuleFileNotNamed     lint.Rule = "file-not-named"
	RuleFileNoCopy       lint.Rule = "file-no-good-copy"
	RuleDowngrade        lint.Rule = "downgrade-minor"
	RuleNotReversible    lint.Rule = "upgrade-not-reversible"
	RuleUncommitted      lint.Rule = "upgrade-uncommitted"
	RuleCommitEarly      lint.Rule = "commit-too-early"
	RuleCommitFinal      lint.Rule = "commit-no-return"
	RuleComponentRemoval lint.Rule = "component-removal"
	RuleViaSeveralNodes  lint.Rule = "via-several-nodes"
	RuleFinishEarly      lint.Rule = "finish-too-early"
	RuleCannotRenew      lint.Rule = "certs-not-renewable"
	RuleKubeletConfig    lint.Rule = "kubelet-config-unknown"
	RuleCertsFresh       lint.Rule = "certs-fresh"

	RuleNewerDefaults    lint.Rule = "kubeadm-defaults"
	RuleDefaultsConflict lint.Rule = "kubeadm-defaults-conflict"
	RuleNotRendered      lint.Rule = "kubeadm-render-failed"
	RuleAddonConflict    lint.Rule = "addon-conflict"
	RuleAddonUnavailable lint.Rule = "addon-unavailable"
	RuleKubeletUnusable  lint.Rule = "kubelet-unusable"
	RuleKubeletRejects   lint.Rule = "kubelet-rejects"
	RuleKubeletNotReady  lint.Rule = "kubelet-not-ready"
	RuleKubeletRunFailed lint.Rule = "kubelet-run-failed"
	RuleDrainBlocked     lint.Rule = "drain-blocked"

	RuleTagNotVersion   lint.Rule = "image-tag-not-version"
	RuleImagePinned     lint.Rule = "image-pinned"
	RuleVendorSuffix    lint.Rule = "image-vendor-suffix"
	RuleImageAbsent     lint.Rule = "image-absent"
	RuleImagePull       lint.Rule = "image-pull"
	RuleOldImagePull    lint.Rule = "image-old-pull"
	RuleImageNotTried   lint.Rule = "image-not-tried"
	RuleEtcdRoute       lint.Rule = "etcd-route"
	RuleNoReturn        lint.Rule = "etcd-no-return"
	RuleNoSnapshot      lint.Rule = "etcd-snapshot-impossible"
	RuleBadSnapshot     lint.Rule = "etcd-snapshot-invalid"
	RuleSnapshotAge     lint.Rule = "etcd-snapshot-age"
	RuleRestoreStage    lint.Rule = "etcd-restore-stage"
	RuleRestoreRepeated lint.Rule = "etcd-restore-repeated"
	RuleRestoreKeeps    lint.Rule = "etcd-restore-manifests"
	RuleStandInUnfit    lint.Rule = "stand-in-unfit"
	RuleRollbackTarget  lint.Rule = "rollback-target"
	RuleRollbackEdits   lint.Rule = "rollback-conflict"
	RuleRollbackKeeps   lint.Rule = "rollback-partial"
)

// Findings about no one pod name one of these.
const (
	AboutKubestep manifest.Component = "kubestep"
	AboutKubeadm  manifest.Component = "kubeadm"
	AboutKubelet  manifest.Component = "kubelet"
)

// Findings collects what checks have found.
type Findings []lint.Finding

// Add records a finding about a component.
func (f *Findings) Add(
	severity lint.Severity, rule lint.Rule, component manifest.Component, format string, args ...any,
) FindingBuilder {
	message := fmt.Sprintf(format, args...)
	return f.Append(lint.Finding{Rule: rule, Severity: severity, Component: component, Message: message})
}

// Append records a finding that another package has made.
func (f *Findings) Append(finding lint.Finding) FindingBuilder {
	*f = append(*f, finding)
	return FindingBuilder{&(*f)[len(*f)-1]}
}

// Sorted returns the findings without repeats, errors last.
func (f Findings) Sorted() Findings {
	var kept Findings
	for _, finding := range f {
		if !slices.Contains(kept, finding) {
			kept = append(kept, finding)
		}
	}
	order := []lint.Severity{lint.Info, lint.Warning, lint.Error}
	slices.SortStableFunc(kept, func(a, b lint.Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	return kept
}

// A FindingBuilder completes the finding that was added last.
type FindingBuilder struct{ finding *lint.Finding }

// Hint says what to do next.
func (b FindingBuilder) Hint(format string, args ...any) FindingBuilder {
	b.finding.Hint = fmt.Sprintf(format, args...)
	return b
}

// AtImage places the finding at the line of a manifest's image.
func (b FindingBuilder) AtImage(file manifest.File) FindingBuilder {
	if file.Path != "" { // an add-on's step has no manifest
		b.finding.File, b.finding.Line = file.Name(), file.ImageLine()
	}
	return b
}
