package upgrade

import (
	"fmt"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

// The rules that planning checks. internal/rulebook/rules/plan.yaml explains each.
const (
	ruleNodeLocked        lint.Rule = "node-locked"
	ruleNodeUnusable      lint.Rule = "node-unusable"
	ruleKubeletDown       lint.Rule = "kubelet-down"
	ruleDirectoryUnused   lint.Rule = "manifests-dir-unused"
	ruleDiskSpace         lint.Rule = "disk-space"
	ruleHistoryUnreadable lint.Rule = "history-unreadable"
	ruleRunUnfinished     lint.Rule = "run-unfinished"
	rulePlanDrifted       lint.Rule = "plan-drifted"
	ruleChecksNotMade     lint.Rule = "checks-not-made"

	ruleComponentMissing lint.Rule = "component-missing"
	ruleComponentDown    lint.Rule = "component-down"
	ruleDependencyDown   lint.Rule = "dependency-down"
	ruleNotEditable      lint.Rule = "manifest-not-editable"
	ruleManifestChanged  lint.Rule = "manifest-changed"
	ruleDowngrade        lint.Rule = "downgrade-minor"
	ruleViaSeveralNodes  lint.Rule = "via-several-nodes"
	ruleFinishEarly      lint.Rule = "finish-too-early"
	ruleCertsFresh       lint.Rule = "certs-fresh"

	ruleTagNotVersion  lint.Rule = "image-tag-not-version"
	ruleImagePinned    lint.Rule = "image-pinned"
	ruleVendorSuffix   lint.Rule = "image-vendor-suffix"
	ruleImageAbsent    lint.Rule = "image-absent"
	ruleImagePull      lint.Rule = "image-pull"
	ruleOldImagePull   lint.Rule = "image-old-pull"
	ruleImageNotTried  lint.Rule = "image-not-tried"
	ruleNoReturn       lint.Rule = "etcd-no-return"
	ruleNoSnapshot     lint.Rule = "etcd-snapshot-impossible"
	ruleBadSnapshot    lint.Rule = "etcd-snapshot-invalid"
	ruleSnapshotAge    lint.Rule = "etcd-snapshot-age"
	ruleStandInUnfit   lint.Rule = "stand-in-unfit"
	ruleRollbackTarget lint.Rule = "rollback-target"
	ruleRollbackEdits  lint.Rule = "rollback-conflict"
	ruleRollbackKeeps  lint.Rule = "rollback-partial"
)

// findings collects what checks have found.
type findings []lint.Finding

// add records a finding about a component, and gives it for a hint or a place to be added.
func (f *findings) add(severity lint.Severity, rule lint.Rule, component manifest.Component, format string, args ...any) remark {
	*f = append(*f, lint.Finding{Rule: rule, Severity: severity, Component: component, Message: fmt.Sprintf(format, args...)})
	return remark{&(*f)[len(*f)-1]}
}

// A remark is the finding that was added last.
type remark struct{ finding *lint.Finding }

func (r remark) hint(format string, args ...any) remark {
	r.finding.Hint = fmt.Sprintf(format, args...)
	return r
}

func (r remark) atImage(file manifest.File) remark {
	r.finding.File, r.finding.Line = file.Name(), file.ImageLine()
	return r
}

// Findings about no one pod name one of these.
const (
	aboutKubestep manifest.Component = "kubestep"
	aboutKubeadm  manifest.Component = "kubeadm"
	aboutKubelet  manifest.Component = "kubelet"
)
