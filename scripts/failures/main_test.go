package main

import (
	"strings"
	"testing"
)

func TestDigest(t *testing.T) {
	for name, c := range map[string]struct{ output, want string }{
		"nothing failed": {output: "=== RUN   TestA\n    a_test.go:1: fine\n--- PASS: TestA (0.00s)\nPASS\n"},
		"a long message keeps its first line and its end": {
			output: "=== RUN   TestA\n    a_test.go:1: wrong\n        early\n" + strings.Repeat("        late\n", shownLines) + "--- FAIL: TestA (0.00s)\n",
			want:   "TestA failed\n    a_test.go:1: wrong\n" + strings.Repeat("        late\n", shownLines),
		},
		"a subtest and its parent each have their own messages": {
			output: `=== RUN   TestNodes
=== RUN   TestNodes/upgrade
    nodes_test.go:27: kubestep upgrade
        [  0.1s] asking the cluster
    nodes_test.go:49: want it said once
        --- stderr
=== NAME  TestNodes
    cluster.go:97: state of cp1:
        --- manifests
--- FAIL: TestNodes (240.90s)
    --- FAIL: TestNodes/upgrade (154.56s)
`,
			want: `TestNodes failed
    cluster.go:97: state of cp1:
TestNodes/upgrade failed
    nodes_test.go:27: kubestep upgrade
    nodes_test.go:49: want it said once
        --- stderr
`,
		},
	} {
		if got := digest(c.output); got != c.want {
			t.Errorf("%s: got\n%s\nwant\n%s", name, got, c.want)
		}
	}
}
