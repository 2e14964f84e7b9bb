package rulebook

import (
	"fmt"
	"slices"

	"kubestep/manifest/lint"
)

// CheckSkippable says why a rule cannot be given to --skip-check, if it cannot.
func CheckSkippable(rule lint.Rule) error {
	entry, err := Lookup(rule)
	if err != nil {
		return err
	}
	if !entry.Skippable {
		return fmt.Errorf("%q cannot be skipped; \"kubestep lint --explain %s\" says why", rule, rule)
	}
	return nil
}

// Skip returns the findings with the errors and warnings of the given rules
// lowered to info. They stay in the list so that a reader of the output sees
// what was waved through. Rules that cannot be skipped are left as they are.
func Skip(findings []lint.Finding, rules []lint.Rule) []lint.Finding {
	findings = slices.Clone(findings)
	for i, finding := range findings {
		if finding.Severity == lint.Info || !slices.Contains(rules, finding.Rule) || CheckSkippable(finding.Rule) != nil {
			continue
		}
		findings[i].Severity = lint.Info
		findings[i].Message += " (skipped by --skip-check)"
	}
	return findings
}
