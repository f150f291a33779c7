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
	{"", "Last 24 hours", time.Hour, 24},
	{"hour", "Last hour", 2 * time.Minute, 30},
	{"week", "Last 7 days", 6 * time.Hour, 28},
	{"month", "Last 30 days", 24 * time.Hour, 30},
}

// history sums Turns by the time at which they ended, or else began.
type history struct {
	timeRange
	start                 time.Time
	turns, failed         []float64
	tokens, costInDollars []float64
}

func newHistory(name string, now time.Time) *history {
	h := &history{timeRange: ranges[max(slices.IndexFunc(ranges, func(r timeRange) bool { return r.Name == name }), 0)]}
	h.start = now.Truncate(h.step).Add(-time.Duration(h.steps-1) * h.step)
	for _, series := range []*[]float64{&h.turns, &h.failed, &h.tokens, &h.costInDollars} {
		*series = make([]float64, h.steps)
	}
	return h
}

// add leaves out the usage of a subagent, which its parent's holds.
func (h *history) add(turn turnRow, isChild bool) {
	if turn.At().Before(h.start) {
		return
	}
	i := min(int(turn.At().Sub(h.start)/h.step), h.steps-1) // The server's clock may be ahead.
	if h.turns[i]++; turn.Status.Phase == v1alpha1.TurnFailed || turn.Status.Phase == v1alpha1.TurnTimedOut {
		h.failed[i]++
	}
	if spent := turn.Spent(); !isChild {
		h.tokens[i] += float64(spent.Tokens)
		h.costInDollars[i] += spent.Cost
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
	// FailedY and Failed are the part of it that stands for failures.
	FailedY, Failed float64
	Label           string
}

func (h *history) charts() []chart {
	whole := func(n float64) string { return count(int64(n)) }
	turns := h.chart("Turns", h.turns, h.failed, whole)
	if failed := sum(h.failed); failed > 0 {
		turns.Aside = whole(failed) + " failed"
	}
	cost := h.chart("Cost", h.costInDollars, nil, dollars)
	if sum(h.costInDollars) == 0 && sum(h.tokens) > 0 {
		cost.Total, cost.Aside = "–", "no prices in Settings"
	}
	return []chart{turns, h.chart("Tokens", h.tokens, nil, whole), cost}
}

func (h *history) chart(title string, values, failed []float64, format func(float64) string) chart {
	peak, slot := slices.Max(values), 100/float64(h.steps)
	c := chart{Title: title, Total: format(sum(values)), Start: h.start}
	for i, value := range values {
		if value == 0 {
			continue
		}
		b := bar{X: (float64(i) + 0.12) * slot, Width: 0.76 * slot, Height: max(100*value/peak, 2), Label: format(value)}
		if failed != nil && failed[i] > 0 {
			b.Failed, b.Label = b.Height*failed[i]/value, fmt.Sprint(b.Label, ", ", format(failed[i]), " failed")
		}
		b.Y, b.FailedY = 100-b.Height, 100-b.Failed
		c.Bars, c.Peak = append(c.Bars, b), format(peak)
	}
	return c
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}
