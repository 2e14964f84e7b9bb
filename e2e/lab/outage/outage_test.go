package outage

import (
	"slices"
	"testing"
	"time"
)

func TestGaps(t *testing.T) {
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	// Concurrent writes are acknowledged out of order, and the last gap is still open at the end.
	gaps := Gaps([]time.Time{at(1), at(0), at(6), at(2), at(7)}, at(10), time.Second)
	want := []Gap{{at(2), 4 * time.Second}, {at(7), 3 * time.Second}}
	if !slices.Equal(gaps, want) {
		t.Fatalf("got %v, want %v", gaps, want)
	}
	if total, longest := Total(gaps), Longest(gaps); total != 7*time.Second || longest != 4*time.Second {
		t.Errorf("total %v and longest %v, want 7s and 4s", total, longest)
	}
	if gaps := Gaps(nil, at(10), 0); gaps != nil {
		t.Errorf("without a first success: got %v, want none", gaps)
	}
}
