package skew

import (
	"time"

	"kubestep/manifest"
)

// lastDays holds the last day of upstream support of consecutive 1.x releases, oldest first.
var lastDays = []struct {
	minor, year int
	month       time.Month
	day         int
}{
	{32, 2026, time.February, 28},
	{33, 2026, time.June, 28},
	{34, 2026, time.October, 27},
	{35, 2027, time.February, 28},
	{36, 2027, time.June, 28},
	{37, 2027, time.October, 28},
}

// EndOfLife returns the last day on which upstream supports v's minor, and
// whether that day is over at now. The day is zero for a release outside the
// table: an older one has ended, and a newer one is taken not to have.
func EndOfLife(v manifest.Version, now time.Time) (lastDay time.Time, ended bool) {
	if v.Major != 1 {
		return time.Time{}, false
	}
	for _, release := range lastDays {
		if release.minor == v.Minor {
			lastDay = time.Date(release.year, release.month, release.day, 0, 0, 0, 0, time.UTC)
			return lastDay, !now.Before(lastDay.AddDate(0, 0, 1))
		}
	}
	return time.Time{}, v.Minor < lastDays[0].minor
}
