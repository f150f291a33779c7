package dashboard

import (
	"slices"
	"time"
)

const day = 24 * time.Hour

// timeRange is how far back the overview reaches.
type timeRange struct {
	Name, Label string
	// length is zero for a range without a start.
	length time.Duration
	bars   int
}

var ranges = []timeRange{
	{Name: "", Label: "Last 24 hours", length: day, bars: 24},
	{Name: "hour", Label: "Last hour", length: time.Hour, bars: 30},
	{Name: "week", Label: "Last 7 days", length: 7 * day, bars: 28},
	{Name: "month", Label: "Last 30 days", length: 30 * day, bars: 30},
	{Name: "all", Label: "Any time", bars: 30},
}

// rangeNamed returns the default for an unknown name.
func rangeNamed(name string) timeRange {
	return ranges[max(slices.IndexFunc(ranges, func(r timeRange) bool { return r.Name == name }), 0)]
}

func (r timeRange) start(now time.Time) time.Time {
	if r.length == 0 {
		return time.Time{}
	}
	return now.Add(-r.length)
}
