package cluster

import (
	"slices"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/lint"
)

func wantRules(t *testing.T, findings []lint.Finding, want ...lint.Rule) {
	t.Helper()
	if !slices.EqualFunc(findings, want, func(f lint.Finding, rule lint.Rule) bool { return f.Rule == rule }) {
		t.Errorf("got %+v, want %v", findings, want)
	}
}

func v(text string) manifest.Version {
	version, err := manifest.ParseVersion(text)
	if err != nil {
		panic(err)
	}
	return version
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
