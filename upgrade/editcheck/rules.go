// Package editcheck finds the edits that cut a cluster off from its own data or clients. It compares two sides of a
// step, each a manifest and the files that it names, by what they mean. It has no effects.
package editcheck

import "kubestep/manifest/lint"

// The rules of this package. internal/rulebook/rules/edits.yaml explains each.
const (
	RuleLosesData           lint.Rule = "edit-loses-data"
	RuleLosesEncryptionKey  lint.Rule = "edit-loses-encryption-key"
	RuleRejectsTokens       lint.Rule = "edit-rejects-tokens"
	RuleRejectsClients      lint.Rule = "edit-rejects-clients"
	RuleChangesServiceRange lint.Rule = "edit-changes-service-range"
	RuleChangesPodRange     lint.Rule = "edit-changes-pod-range"
)
