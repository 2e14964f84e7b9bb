package lint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func TestInputPastALimitIsRefused(t *testing.T) {
	repeat := func(format string, count int) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(format, i+1)
		}
		return strings.Join(items, ", ")
	}
	for name, test := range map[string]struct {
		limit int
		// pod returns what the container and the pod have besides a name and an image.
		pod func(count int) (container, spec string)
	}{
		"flags":     {1000, func(n int) (string, string) { return "args: [" + repeat("--v=%d", n) + "]", "" }},
		"gates":     {1000, func(n int) (string, string) { return `args: ["--feature-gates=` + repeat("G%d=true", n) + `"]`, "" }},
		"variables": {1000, func(n int) (string, string) { return "env: [" + repeat("{name: V%d}", n) + "]", "" }},
		"ports":     {1000, func(n int) (string, string) { return "ports: [" + repeat("{containerPort: %d}", n) + "]", "" }},
		"volumes":   {1000, func(n int) (string, string) { return "", "volumes: [" + repeat("{name: v%d}", n) + "]" }},
		"containers": {100, func(n int) (string, string) {
			return "", "initContainers: [" + repeat("{name: c%d, image: a}", n-1) + "]"
		}},
	} {
		for count, want := range map[int]bool{test.limit - 1: false, test.limit + 1: true} {
			container, spec := test.pod(count)
			file := manifest.Parse("kube-scheduler.yaml", fmt.Appendf(nil, "apiVersion: v1\nkind: Pod\nmetadata: {name: kube-scheduler}\n"+
				"spec: {containers: [{name: a, image: 'kube-scheduler:v1.34.0', command: [kube-scheduler], %s}], %s}", container, spec))
			refused := slices.ContainsFunc(lint.Check([]manifest.File{file}, lint.Options{}), func(f lint.Finding) bool {
				return f.Rule == lint.RuleLimitExceeded && f.Severity == lint.Error &&
					strings.Contains(f.Message, fmt.Sprint("the limit is ", test.limit))
			})
			if refused != want || file.Err != nil {
				t.Errorf("%d %s: refused is %t (%v)", count, name, refused, file.Err)
			}
		}
	}
}
