package cluster

import (
	"testing"
	"time"
)

func TestOldestRequest(t *testing.T) {
	// The header and the first row are as 1.34 prints them.
	const header = "PriorityLevelName, FlowSchemaName, QueueIndex, RequestIndexInQueue, FlowDistingsher,  " +
		"ArriveTime,                     InitialSeats, FinalSeats, AdditionalLatency, StartTime\n"
	row := func(flow, arrival string) string {
		return "global-default,    global-default, 13,         -1,                  " + flow + ", " + arrival +
			", 1,            0,          0s,                0001-01-01T00:00:00Z\n"
	}
	own := row("kubernetes-admin", "2027-01-02T10:42:49.830954512Z")
	const unknown = time.Duration(-1)
	for name, tc := range map[string]struct {
		listing string
		want    time.Duration
	}{
		"only the request for the listing": {header + own, 0},
		"an older one after it":            {header + own + row("", "2027-01-02T10:42:48.330954512Z"), 1500 * time.Millisecond},
		"a user with a comma in the name":  {header + own + row("cn=a,dc=b", "2027-01-02T10:42:48Z"), unknown},
		"no request":                       {header, unknown},
		"another format":                   {"Name, Since\na, b\n", unknown},
		"a time that cannot be read":       {header + row("a", "<none>"), unknown},
		"nothing":                          {"", unknown},
	} {
		got, err := oldestRequest(tc.listing)
		if err != nil {
			got = unknown
		}
		if got != tc.want {
			t.Errorf("%s: got %s (%v), want %s", name, got, err, tc.want)
		}
	}
}
