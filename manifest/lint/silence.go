package lint

import (
	"regexp"
	"slices"
	"strings"
)

var ignoreComment = regexp.MustCompile(`(?:^|\s)#.*\bkubestep:\s*ignore[ =]\s*([a-z0-9-]+(?:\s*,\s*[a-z0-9-]+)*)`)

// silenced reports whether the finding's line has "# kubestep:ignore RULE[,RULE]".
func (r *result) silenced() bool {
	if r.Rule == ruleManifestInvalid || r.Rule == rulePodDuplicate || r.Rule == RuleLimitExceeded {
		return false
	}
	match := ignoreComment.FindStringSubmatch(r.Source)
	return match != nil && slices.Contains(strings.Fields(strings.ReplaceAll(match[1], ",", " ")), string(r.Rule))
}
