// Package outage holds what the load program reports, and the arithmetic behind it.
package outage

import (
	"slices"
	"time"
)

// Report is what clients went through while the load ran. Durations are nanoseconds in JSON.
type Report struct {
	Writes       int `json:"writes"`
	Acknowledged int `json:"acknowledged"`
	// Lost counts the acknowledged writes that could not be read back at the end.
	Lost int `json:"lost"`

	// Outage adds up WriteGaps.
	Outage time.Duration `json:"outageNs"`
	// LongestGap is the longest time between two acknowledgements, however short.
	LongestGap time.Duration `json:"longestGapNs"`
	// NoControllerManager adds up ControllerGaps.
	NoControllerManager time.Duration `json:"noControllerManagerNs"`
	// NoScheduler adds up SchedulerGaps, which only a load with pods measures.
	NoScheduler time.Duration `json:"noSchedulerNs"`

	// Failures are the requests of client-go that ended in an error, or took over a second.
	Failures []Failure `json:"failures"`

	WriteGaps      []Gap `json:"writeGaps"`
	ControllerGaps []Gap `json:"controllerGaps"`
	SchedulerGaps  []Gap `json:"schedulerGaps"`
	// Recovered is false if the load gave up waiting at the end, so that the last gap is a lower bound.
	Recovered bool `json:"recovered"`
}

// Failure is a request that failed.
type Failure struct {
	Start time.Time `json:"start"`
	Error string    `json:"error"`
}

// Gap is the time between two successes.
type Gap struct {
	Start  time.Time     `json:"start"`
	Length time.Duration `json:"lengthNs"`
}

// Gaps finds the silences longer than threshold between the first success and end.
func Gaps(successes []time.Time, end time.Time, threshold time.Duration) []Gap {
	instants := slices.SortedFunc(slices.Values(successes), time.Time.Compare)
	instants = append(instants, end)
	var gaps []Gap
	for i, next := range instants[1:] {
		if length := next.Sub(instants[i]); length > threshold {
			gaps = append(gaps, Gap{Start: instants[i], Length: length})
		}
	}
	return gaps
}

// Total is the length of all the gaps together.
func Total(gaps []Gap) time.Duration {
	var total time.Duration
	for _, gap := range gaps {
		total += gap.Length
	}
	return total
}

// Longest is the length of the longest gap.
func Longest(gaps []Gap) time.Duration {
	var longest time.Duration
	for _, gap := range gaps {
		longest = max(longest, gap.Length)
	}
	return longest
}
