package catalog_test

import (
	"fmt"
	"slices"
	"testing"

	"kubestep/manifest"
	"kubestep/manifest/catalog"
)

func nearest(t *testing.T, component manifest.Component, text string) (*catalog.Release, bool) {
	t.Helper()
	version, err := manifest.ParseVersion(text)
	if err != nil {
		t.Fatal(err)
	}
	return catalog.Nearest(component, version)
}

func TestNoMinorIsMissingOrHollow(t *testing.T) {
	for _, component := range manifest.Components() {
		versions := catalog.Versions(component)
		for i, version := range versions {
			if i > 0 && version.MinorsAfter(versions[i-1]) > 1 {
				t.Errorf("%s skips from %s to %s", component, versions[i-1], version)
			}
			release, _ := catalog.Nearest(component, version)
			flags, gates := release.Names(catalog.Flags), release.Names(catalog.Gates)
			if release.Source == "" || len(flags) < 40 || component.IsKubernetes() && len(gates) < 100 {
				t.Errorf("%s %s has the source %q, %d flags and %d gates", component, version, release.Source, len(flags), len(gates))
			}
			if i := slices.IndexFunc(flags, func(name string) bool { f, _ := release.Flag(name); return f.Type == "" }); i >= 0 {
				t.Errorf("--%s of %s %s has no type", flags[i], component, version)
			}
		}
	}
}

func TestNearest(t *testing.T) {
	for _, c := range []struct {
		asked, want string
		sameMinor   bool
	}{
		{"1.34.0_vendor.1", "1.34.0", true},
		{"1.34.1", "1.34.3", true},
		{"1.34.99", "1.34.3", true},
		{"1.20.0", "1.29.4", false},
	} {
		if release, sameMinor := nearest(t, manifest.APIServer, c.asked); release.Version.String() != c.want || sameMinor != c.sameMinor {
			t.Errorf("%s: got %s, %t", c.asked, release.Version, sameMinor)
		}
	}
	if release, _ := nearest(t, "kube-vip", "1.34.0"); release != nil {
		t.Errorf("kube-vip has the release %s", release.Version)
	}
}

func TestHistory(t *testing.T) {
	release, _ := nearest(t, manifest.APIServer, "1.34.3")
	if h := release.History(catalog.Flags, "cloud-provider"); h.Last.Version.Series() != "1.32" || h.Gone.Version.Series() != "1.33" || h.Next != nil {
		t.Errorf("got %+v", h)
	}
	if h := release.History(catalog.Flags, "no-such-flag"); h != (catalog.History{}) {
		t.Errorf("got %+v", h)
	}
}

func TestRequirementsNameWhatTheReleaseHas(t *testing.T) {
	for minor := 29; minor <= 37; minor++ {
		release, _ := nearest(t, manifest.APIServer, fmt.Sprintf("1.%d.0", minor))
		hasGate := func(name string) bool { _, known := release.Gate(name); return known }
		all := slices.Concat(catalog.Requirements(manifest.APIServer, minor), catalog.Requirements(manifest.Scheduler, minor))
		if len(all) == 0 {
			t.Errorf("1.%d has no requirements", minor)
		}
		for _, r := range all {
			// A gate that has been removed needs nothing.
			if hasGate(r.Gate) && r.NeedsAPI() && !release.Has(catalog.APIs, r.Needs) {
				t.Errorf("1.%d lacks the API of %+v", minor, r)
			}
			if gate, _ := release.Gate(r.Needs); hasGate(r.Gate) && hasGate(r.Needs) && gate.Locked && !gate.Default {
				t.Errorf("1.%d cannot meet %+v", minor, r)
			}
		}
	}
}
