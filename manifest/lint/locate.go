package lint

import (
	"strings"

	"kubestep/manifest"
	"kubestep/manifest/argv"
)

// Locate sets the position of a finding from another checker: the first of the component's arguments that contains
// text, or else its image. It returns false if a comment on that line silences the finding.
func Locate(file manifest.File, finding Finding, text string) (Finding, bool) {
	c := &checker{file: file}
	at := c.container().field("image").at
	for _, word := range argv.Resolve(file.Container()).Args {
		if text != "" && strings.Contains(word.Text, text) {
			at = c.within(word, text)
			break
		}
	}
	r := c.report(finding.Rule, finding.Severity, at, "%s", finding.Message)
	r.Component, r.Hint = file.Component(), finding.Hint
	shown := !r.silenced()
	c.maskSecrets(r)
	return r.Finding, shown
}
