package etcd

import (
	"kubestep/manifest"
	"kubestep/manifest/lint"
)

const (
	ruleUnreachable    lint.Rule = "etcd-unreachable"
	ruleMembership     lint.Rule = "etcd-membership"
	ruleQuorum         lint.Rule = "etcd-quorum"
	ruleOutage         lint.Rule = "etcd-outage"
	ruleMemberDown     lint.Rule = "etcd-member-down"
	ruleAlarm          lint.Rule = "etcd-alarm"
	ruleMinorSkipped   lint.Rule = "etcd-minor-skipped"
	ruleDowngrade      lint.Rule = "etcd-downgrade"
	ruleMinimumPatch   lint.Rule = "etcd-minimum-patch"
	ruleVersionUnknown lint.Rule = "etcd-version-unknown"
	ruleBehind         lint.Rule = "etcd-behind"
	ruleDataDirectory  lint.Rule = "etcd-data-directory"
	ruleExternal       lint.Rule = "etcd-external-unhealthy"

	ruleSnapshotForeign lint.Rule = "etcd-snapshot-foreign"
	ruleSnapshotAlarm   lint.Rule = "etcd-snapshot-alarm"
	ruleRestoreMembers  lint.Rule = "etcd-restore-several-members"
	ruleRestoreMismatch lint.Rule = "etcd-restore-mismatch"
	ruleRestoreVersion  lint.Rule = "etcd-restore-version"
	ruleRestoreWALDir   lint.Rule = "etcd-restore-wal-dir"
)

func finding(rule lint.Rule, severity lint.Severity, message, hint string) lint.Finding {
	return lint.Finding{Rule: rule, Severity: severity, Component: manifest.Etcd, Message: message, Hint: hint}
}

func refusal(rule lint.Rule, message, hint string) []lint.Finding {
	return []lint.Finding{finding(rule, lint.Error, message, hint)}
}
