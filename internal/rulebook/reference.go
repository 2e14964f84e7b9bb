package rulebook

import (
	"fmt"
	"strings"
)

// Explain describes the rule for a terminal.
func (e Entry) Explain() string {
	return fmt.Sprintf("%s (%s)\n%s\n\n%s\n", e.Name, e.terms(), e.Summary, strings.TrimSpace(e.Explanation))
}

func (e Entry) terms() string {
	if e.Skippable {
		return string(e.Severity)
	}
	return string(e.Severity) + ", cannot be skipped"
}

const referenceIntroduction = `<!-- Generated from internal/rulebook/rules by "go generate ./internal/rulebook". -->

# Rules

Every finding names one of these rules. ` + "`kubestep lint --explain RULE`" + ` prints the same text, and
` + "`--skip-check RULE`" + ` lowers a rule's findings to info. Each rule is listed with the worst severity that it reports.

| Severity | Meaning |
|---|---|
| error | Will not start, or loses data. Stops an upgrade. |
| warning | Starts, but probably not as meant. |
| info | Worth knowing. |
`

// reference renders docs/rules.md.
func reference(all []Entry) string {
	var page strings.Builder
	page.WriteString(referenceIntroduction)
	family := ""
	for _, entry := range all {
		if entry.Family != family {
			family = entry.Family
			fmt.Fprintf(&page, "\n## %s\n", family)
		}
		fmt.Fprintf(&page, "\n### %s\n\n**%s** (%s)\n\n%s\n", entry.Name, entry.Summary, entry.terms(), strings.TrimSpace(entry.Explanation))
	}
	return page.String()
}
