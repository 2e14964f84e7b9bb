package lint

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the candidate that a name is most likely a typo for, or "" if none is within that many typos.
func Nearest(name string, candidates []string, typos int) string {
	const maxLength = 100
	if len(name) > maxLength {
		return ""
	}
	best, bestDistance := "", typos+1
	for _, candidate := range candidates {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	return best
}

// nearest allows one typo for every four letters, or short names would all resemble each other.
func nearest(name string, candidates []string) string {
	return Nearest(name, candidates, min(len(name)/4, 3))
}

// suggest makes "did you mean" the hint, if a candidate is near enough.
func (r *result) suggest(prefix, name string, candidates []string) *result {
	if candidate := nearest(name, candidates); candidate != "" {
		r.hint("did you mean %s%s?", prefix, candidate)
	}
	return r
}
