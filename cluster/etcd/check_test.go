package etcd

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kubestep/manifest/lint"
)

// clusterOf takes members such as "3.5.32", "3.5.32 learner", "silent" or "stopped". The first is the local one.
func clusterOf(version string, members ...string) Cluster {
	c := Cluster{Version: v(version), Source: FromMembers}
	for i, text := range members {
		m := Member{ID: ID(i + 1), Name: fmt.Sprint("cp", i+1), PeerURLs: []string{fmt.Sprintf("https://10.0.0.%d:2380", i+1)}, Local: i == 0, Health: Healthy}
		for word := range strings.FieldsSeq(text) {
			switch word {
			case "silent", "stopped", "answering":
				m.Health = Health(word)
			case "learner":
				m.Learner, m.Health = true, Answering
			case "removed":
				m.Local = false
			case "NOSPACE", "CORRUPT":
				m.Alarms = append(m.Alarms, Alarm(word))
			default:
				m.Version = v(word)
			}
		}
		c.Members = append(c.Members, m)
	}
	return c
}

func wantFindings(t testing.TB, findings []lint.Finding, want ...string) {
	t.Helper()
	var got []string
	for _, f := range findings {
		got = append(got, fmt.Sprint(f.Severity, " ", f.Rule))
		if f.Message == "" || (f.Severity == lint.Error && f.Hint == "") {
			t.Errorf("no cause or no hint: %+v", f)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v, want %q", findings, want)
	}
}

func TestCheckAndRaises(t *testing.T) {
	const (
		old, next = "3.5.32", "3.6.12"
		outage    = "info etcd-outage"
		repair    = "info etcd-member-down"
		down      = "warning etcd-member-down"
		quorum    = "error etcd-quorum"
		minimum   = "error etcd-minimum-patch"
	)
	for _, test := range []struct {
		name     string
		cluster  Cluster
		from, to string
		raises   bool
		want     []string
	}{
		{"single, patch", clusterOf("3.5.0", "3.5.21"), "3.5.21-0", old, false, []string{outage}},
		{"single, older patch", clusterOf("3.5.0", old), old, "3.5.21", false, []string{outage}},
		{"single, minor", clusterOf("3.5.0", old), old, next, true, []string{outage}},
		{"single, with a learner", clusterOf("3.5.0", old, old+" learner"), old, next, false, []string{outage}},
		{"two", clusterOf("3.5.0", old, old), old, old, false, []string{quorum}},
		{"two and a learner", clusterOf("3.5.0", old, old, old+" learner"), old, old, false, []string{quorum}},
		{"first of three", clusterOf("3.5.0", old, old, old), old, next, false, nil},
		{"last of three", clusterOf("3.5.0", old, next, next), old, next, true, nil},
		{"three, one down", clusterOf("3.5.0", old, old, "silent"), old, old, false, []string{quorum}},
		{"three, one lagging", clusterOf("3.5.0", old, old, old+" answering"), old, old, false, []string{quorum}},
		{"three, this one hung", clusterOf("3.5.0", "silent", old, old), old, old, false, []string{down}},
		{"three, all unheard", clusterOf("3.5.0", "silent", "silent", "silent"), old, old, false, []string{quorum}},
		{"four, one down", clusterOf("3.5.0", old, old, old, "silent"), old, old, false, []string{quorum}},
		{"five, one down, patch", clusterOf("3.5.0", "3.5.21", old, old, old, "silent"), "3.5.21", old, false, []string{down}},
		{"five, one down, minor", clusterOf("3.5.0", old, next, next, next, "silent"), old, next, true, []string{down, minimum}},
		{"repair without a quorum", clusterOf("3.5.0", "stopped", old+" answering", "silent"), old, old, false, []string{down, down, repair}},
		{"repair of one of two", clusterOf("3.5.0", "stopped", old+" answering"), old, old, false, []string{down, repair}},
		{"repair of a tag too new", clusterOf("3.5.0", "stopped"), "3.7.4", old, false, []string{repair}},
		{"repair of a tag too old", clusterOf("3.6.0", "stopped"), "3.5.21", next, false, []string{repair}},
		{"below the minimum", clusterOf("3.5.0", "3.5.25"), "3.5.25", next, true, []string{outage, minimum}},
		{"at the minimum", clusterOf("3.5.0", "3.5.26"), "3.5.26", next, true, []string{outage, "warning etcd-minimum-patch"}},
		{"another below the minimum", clusterOf("3.6.0", "3.6.11", "3.6.10", next), "3.6.11", "3.7.4", false, []string{minimum}},
		{"the file is ahead of the pod", clusterOf("3.5.0", "3.5.21"), next, next, true, []string{outage, minimum}},
		{"skipped minor", clusterOf("3.5.0", old), old, "3.7.4", true, []string{outage, "error etcd-minor-skipped"}},
		{"ahead of the others", clusterOf("3.5.0", next, old, next), next, "3.7.4", false, []string{"error etcd-minor-skipped"}},
		{"downgrade", clusterOf("3.6.0", next, next, next), next, old, false, []string{"error etcd-downgrade"}},
		{"downgrade just before the raise", clusterOf("3.5.0", next, next, next), next, old, false, []string{"error etcd-downgrade"}},
		{"back in a mixed cluster", clusterOf("3.5.0", next, old, old), next, old, false, nil},
		{"no cluster version", clusterOf("", old, old, old), old, next, false, nil},
		{"alarms", clusterOf("3.5.0", old, old+" NOSPACE", old+" CORRUPT"), old, old, false, []string{"error etcd-alarm", "error etcd-alarm"}},
		{"local learner", clusterOf("3.5.0", old+" learner", old), old, old, false, []string{"error etcd-membership"}},
		{"removed", clusterOf("3.5.0", old+" removed"), old, old, false, []string{"error etcd-membership"}},
		{"nothing known", Cluster{}, old, next, true, []string{"error etcd-unreachable"}},
		{"tag is no version", clusterOf("3.5.0", old), old, "", false, []string{outage, "error etcd-version-unknown"}},
		{"restart of such a tag", clusterOf("3.5.0", old), "", "", false, []string{outage}},
		{"a future minor", clusterOf("3.7.0", "3.7.4"), "3.7.4", "3.8.0", true, []string{outage, "warning etcd-version-unknown"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			wantFindings(t, Check(test.cluster, v(test.from), v(test.to)), test.want...)
			if got := Raises(test.cluster, v(test.to)); got != test.raises {
				t.Errorf("Raises = %v", got)
			}
		})
	}
}

func TestCheckExternal(t *testing.T) {
	for _, test := range []struct {
		name    string
		cluster Cluster
		want    []string
	}{
		{"healthy", clusterOf("3.6.0", "3.6.5", "3.6.5"), nil},
		{"one down", clusterOf("3.6.0", "3.6.5", "3.6.5", "silent"), []string{"warning etcd-member-down"}},
		{"no quorum", clusterOf("3.6.0", "3.6.5 answering", "silent"), []string{"error etcd-external-unhealthy"}},
		{"alarm", clusterOf("3.6.0", "3.6.5 NOSPACE"), []string{"error etcd-alarm"}},
		{"a minor behind", clusterOf("3.5.0", "3.6.5", "3.5.32"), []string{"warning etcd-behind"}},
		{"a patch behind", clusterOf("3.6.0", "3.6.4"), []string{"info etcd-behind"}},
		{"ahead", clusterOf("3.7.0", "3.7.4"), nil},
	} {
		t.Run(test.name, func(t *testing.T) { wantFindings(t, CheckExternal(test.cluster, v("1.34.3")), test.want...) })
	}
}

func TestNotServingSaysWhatIsMissing(t *testing.T) {
	cluster := Cluster{Members: []Member{{RaftIndex: 40}, {RaftIndex: 900}}}
	wantError(t, notServing(Member{AppliedIndex: 40}, cluster), "applied entry 40 of 900")
	wantError(t, notServing(Member{AppliedIndex: 900, Problem: "it is a learner"}, cluster), "does not serve yet: it is a learner")
}

func TestCheckQuorum(t *testing.T) {
	const (
		up     = "3.6.12"
		down   = "warning etcd-member-down"
		quorum = "error etcd-quorum"
	)
	for _, test := range []struct {
		name    string
		members []string
		want    []string
	}{
		{"no list of members", nil, []string{"error etcd-unreachable"}},
		{"a member that was removed", []string{"removed", up, up}, []string{"error etcd-membership"}},
		{"a learner", []string{"learner", up, up}, []string{"error etcd-membership"}},
		{"one", []string{up}, []string{"info etcd-outage"}},
		{"two", []string{up, up}, []string{quorum}},
		{"three", []string{up, up, up}, nil},
		{"three, one down", []string{up, up, "silent"}, []string{quorum}},
		{"three, one lagging", []string{up, up, "answering"}, []string{quorum}},
		{"three, one down, and a learner", []string{up, up, "silent", "learner"}, []string{quorum}},
		{"three, this one hung and one down", []string{"silent", up, "silent"}, []string{quorum}},
		{"three, this one stopped and one down", []string{"stopped", up, "silent"}, []string{down, "info etcd-member-down"}},
		{"five, one down", []string{up, up, up, up, "silent"}, []string{down}},
		{"five, two down", []string{up, up, up, "silent", "silent"}, []string{quorum}},
		{"an alarm, which is left to Check", []string{"NOSPACE", up, up}, nil},
	} {
		t.Run(test.name, func(t *testing.T) {
			wantFindings(t, CheckQuorum(clusterOf("3.6.0", test.members...)), test.want...)
		})
	}
}
