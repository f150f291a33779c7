package main

import (
	"fmt"
	"time"
)

const (
	columns = "| %-58s | %10s | %-32s | %10s | %-14s | %s\n"

	noLimit = 0
)

// row is one line of the results.
type row struct {
	work, against    string
	piloop, baseline string
	figure, limit    float64
	// unit is empty for a ratio.
	unit string
	// atLeast says that the limit is a minimum.
	atLeast bool
}

// ratio compares a time with a baseline's time.
func ratio(work string, took time.Duration, against string, baseline time.Duration, limit float64) row {
	return row{
		work:     work,
		piloop:   fmt.Sprintf("%.1f ms", millis(took)),
		against:  against,
		baseline: fmt.Sprintf("%.1f ms", millis(baseline)),
		figure:   float64(took) / float64(baseline),
		limit:    limit,
	}
}

// overhead is like ratio, but its figure and its limit are for the difference, in milliseconds.
func overhead(work string, took time.Duration, against string, baseline time.Duration, limit float64) row {
	r := ratio(work, took, against, baseline, limit)
	r.figure = millis(took - baseline)
	r.unit = " ms more"
	return r
}

// absolute has no baseline.
func absolute(work string, figure, limit float64, unit string) row {
	return row{work: work, figure: figure, limit: limit, unit: " " + unit}
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func (r row) withinLimit() bool {
	switch {
	case r.limit == noLimit:
		return true
	case r.atLeast:
		return r.figure >= r.limit
	}
	return r.figure <= r.limit
}

func printHeader() { fmt.Printf(columns, "Work", "piloop", "Against", "Baseline", "Result", "Limit") }

func (r row) print() {
	decimals := 2
	if r.figure > 0 && r.figure < 0.1 {
		decimals = 3
	}
	limit := fmt.Sprintf("at most %g%s", r.limit, r.unit)
	if r.limit == noLimit {
		limit = "none"
	} else if r.atLeast {
		limit = fmt.Sprintf("at least %g%s", r.limit, r.unit)
	}
	if !r.withinLimit() {
		limit += "  MISSED"
	}
	fmt.Printf(columns, r.work, r.piloop, r.against, r.baseline, fmt.Sprintf("%.*f%s", decimals, r.figure, r.unit), limit)
}
