package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
)

// timeRange is how far back the charts reach.
type timeRange struct {
	Name, Label string
	step        time.Duration
	steps       int
}

var ranges = []timeRange{
	{Name: "", Label: "Last 24 hours", step: time.Hour, steps: 24},
	{Name: "hour", Label: "Last hour", step: 2 * time.Minute, steps: 30},
	{Name: "week", Label: "Last 7 days", step: 6 * time.Hour, steps: 28},
	{Name: "month", Label: "Last 30 days", step: 24 * time.Hour, steps: 30},
}

// timeSeries sums Turns by the time at which they ended, or else began.
type timeSeries struct {
	timeRange
	start                 time.Time
	turns, failed         []float64
	tokens, costInDollars []float64
}

func newTimeSeries(name string, now time.Time) *timeSeries {
	index := slices.IndexFunc(ranges, func(r timeRange) bool { return r.Name == name })
	s := &timeSeries{timeRange: ranges[max(index, 0)]} // An unknown name gets the default.
	s.start = now.Truncate(s.step).Add(-time.Duration(s.steps-1) * s.step)
	for _, series := range []*[]float64{&s.turns, &s.failed, &s.tokens, &s.costInDollars} {
		*series = make([]float64, s.steps)
	}
	return s
}

// add leaves out the usage of a child, because its parent's usage includes it.
func (s *timeSeries) add(turn turnRow, isChild bool) {
	if turn.At().Before(s.start) {
		return
	}
	i := min(int(turn.At().Sub(s.start)/s.step), s.steps-1) // The server's clock may be ahead.
	s.turns[i]++
	if turn.Status.Phase == v1alpha1.TurnFailed || turn.Status.Phase == v1alpha1.TurnTimedOut {
		s.failed[i]++
	}
	if !isChild {
		spent := turn.Spent()
		s.tokens[i] += float64(spent.Tokens)
		s.costInDollars[i] += spent.Cost
	}
}

// chart has its bars in percent of its box.
type chart struct {
	Title, Total, Aside, Peak string
	Start                     time.Time
	Bars                      []bar
}

type bar struct {
	X, Width, Y, Height float64
	// FailedY and Failed are the part of the bar that stands for failures.
	FailedY, Failed float64
	Label           string
}

func (s *timeSeries) charts() []chart {
	whole := func(n float64) string { return count(int64(n)) }
	turns := s.chart("Turns", s.turns, s.failed, whole)
	if failed := sum(s.failed); failed > 0 {
		turns.Aside = whole(failed) + " failed"
	}
	cost := s.chart("Cost", s.costInDollars, nil, dollars)
	if sum(s.costInDollars) == 0 && sum(s.tokens) > 0 {
		cost.Total = "–"
		cost.Aside = "no prices in Settings"
	}
	return []chart{turns, s.chart("Tokens", s.tokens, nil, whole), cost}
}

func (s *timeSeries) chart(title string, values, failed []float64, format func(float64) string) chart {
	peak := slices.Max(values)
	column := 100 / float64(s.steps)
	c := chart{Title: title, Total: format(sum(values)), Start: s.start}
	for i, value := range values {
		if value == 0 {
			continue
		}
		b := bar{X: (float64(i) + 0.12) * column, Width: 0.76 * column, Height: max(100*value/peak, 2), Label: format(value)}
		if failed != nil && failed[i] > 0 {
			b.Failed = b.Height * failed[i] / value
			b.Label = fmt.Sprint(b.Label, ", ", format(failed[i]), " failed")
		}
		b.Y = 100 - b.Height
		b.FailedY = 100 - b.Failed
		c.Bars = append(c.Bars, b)
		c.Peak = format(peak)
	}
	return c
}

func sum(values []float64) float64 {
	var total float64
	for _, value := range values {
		total += value
	}
	return total
}
