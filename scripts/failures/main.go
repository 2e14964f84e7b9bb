// Command failures reads the output of `go test -v` and repeats what the tests that failed said,
// which in a lab test is otherwise hundreds of lines above its verdict.
package main

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
)

// shownLines is how much of a long message follows its first line. A command's errors are at its end.
const shownLines = 25

var (
	turn    = regexp.MustCompile(`^=== (?:RUN|CONT|NAME) +(\S+)`)
	verdict = regexp.MustCompile(`^ *--- (PASS|FAIL|SKIP): (\S+)`)
	message = regexp.MustCompile(`^    \S+\.go:\d+: `)
	// routine matches what the lab tests log of a command that went as expected, and of the nodes.
	routine = regexp.MustCompile(message.String() + `(kubestep |lab: |state of )`)
)

func main() {
	output, err := io.ReadAll(os.Stdin)
	if err != nil {
		fmt.Fprintln(os.Stderr, "failures:", err)
		os.Exit(1)
	}
	fmt.Print(digest(string(output)))
}

func digest(output string) string {
	var report strings.Builder
	said := map[string][][]string{}
	var test string // the test that the following messages belong to
	for line := range strings.Lines(output) {
		if m := turn.FindStringSubmatch(line); m != nil {
			test = m[1]
		} else if m := verdict.FindStringSubmatch(line); m != nil {
			if m[1] == "FAIL" {
				report.WriteString(m[2] + " failed\n" + shorten(said[m[2]]))
			}
			delete(said, m[2])
		} else if message.MatchString(line) {
			said[test] = append(said[test], []string{line})
		} else if n := len(said[test]); n > 0 && strings.HasPrefix(line, "        ") {
			said[test][n-1] = append(said[test][n-1], line)
		}
	}
	return report.String()
}

func shorten(messages [][]string) string {
	var shown []string
	for _, lines := range messages {
		if shown = append(shown, lines[0]); !routine.MatchString(lines[0]) {
			shown = append(shown, lines[max(1, len(lines)-shownLines):]...)
		}
	}
	return strings.Join(shown, "")
}
