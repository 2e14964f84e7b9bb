// Package shell writes commands for people to paste.
package shell

import (
	"regexp"
	"strings"
)

var plain = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Join returns a POSIX shell command line that yields exactly these words.
//
// mvdan.cc/sh's syntax.Quote does not fit: for a POSIX shell it fails on a word with a tab or a newline, and it puts
// every --flag=value in quotes.
func Join(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plain.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
