package cluster

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// inFlightPath lists the requests that are queued or executing. A watch is listed only while it starts.
const inFlightPath = "/debug/api_priority_and_fairness/dump_requests"

// OldestRequest asks one API server for how long its oldest request has been in flight.
func (c *Client) OldestRequest(ctx context.Context, local Local) (time.Duration, error) {
	s, err := c.newLocalServer(local)
	if err != nil {
		return 0, err
	}
	listing, err := c.read(ctx, s, inFlightPath)
	if err != nil {
		return 0, err
	}
	return oldestRequest(string(listing))
}

// oldestRequest uses the newest arrival time as now, since the listing includes the request for it.
func oldestRequest(listing string) (time.Duration, error) {
	reader := csv.NewReader(strings.NewReader(listing))
	reader.TrimLeadingSpace = true
	rows, err := reader.ReadAll()
	if err != nil {
		return 0, fmt.Errorf("reading %s: %w", inFlightPath, err)
	}
	if len(rows) < 2 || !slices.Contains(rows[0], "ArriveTime") {
		return 0, errors.New(inFlightPath + " lists no request, not even this one")
	}
	column := slices.Index(rows[0], "ArriveTime")
	var arrivals []time.Time
	for _, row := range rows[1:] {
		arrival, err := time.Parse(time.RFC3339Nano, row[column])
		if err != nil {
			return 0, fmt.Errorf("reading %s: %w", inFlightPath, err)
		}
		arrivals = append(arrivals, arrival)
	}
	return slices.MaxFunc(arrivals, time.Time.Compare).Sub(slices.MinFunc(arrivals, time.Time.Compare)), nil
}
