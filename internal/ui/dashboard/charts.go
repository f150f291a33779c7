package dashboard

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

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

// axis divides a time into bars.
type axis struct {
	start, end time.Time
	bars       int
}

// barAt gives the first bar to a Turn that has been unfinished for long, and the last to one from a clock that is ahead.
func (a axis) barAt(at time.Time) int {
	return min(max(int(at.Sub(a.start)/(a.end.Sub(a.start)/time.Duration(a.bars))), 0), a.bars-1)
}

// chartsOf counts the listed Turns, and sums what was spent. The Ledgers also know of Turns that have been deleted. But they are a
// second behind, and not every user may read them, so the Turns are used if they have more.
func chartsOf(f filter, turns []turnRow, entries []v1alpha1.LedgerEntry) []chart {
	a := axis{start: f.Range.start(f.now), end: f.now, bars: f.Range.bars}
	if a.start.IsZero() {
		a.start = earliest(f.now.Add(-time.Hour), turns, entries)
	}
	ofTurns, ofLedgers := newSpendings(a), newSpendings(a)
	listed := sets.New[client.ObjectKey]()
	for _, turn := range turns {
		listed.Insert(client.ObjectKeyFromObject(turn.Turn))
	}
	for _, turn := range turns {
		if !listed.Has(turn.parent) {
			ofTurns.add(turn.At(), turn.Spent())
		}
	}
	for _, entry := range entries {
		ofLedgers.add(entry.Time.Time, spendingOf(&entry.Usage))
	}
	spent := ofLedgers
	if sum(ofTurns.tokens) > sum(ofLedgers.tokens) {
		spent = ofTurns
	}
	return []chart{turnChart(a, turns), a.chart("Tokens", spent.tokens, nil, whole), spent.costChart()}
}

func earliest(latest time.Time, turns []turnRow, entries []v1alpha1.LedgerEntry) time.Time {
	times := []time.Time{latest}
	for _, turn := range turns {
		times = append(times, turn.At())
	}
	for _, entry := range entries {
		times = append(times, entry.Time.Time)
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// turnChart counts failures by phase, as the filter picks them.
func turnChart(a axis, turns []turnRow) chart {
	all, unsuccessful := make([]float64, a.bars), make([]float64, a.bars)
	byPhase := map[v1alpha1.TurnPhase]int64{}
	for _, turn := range turns {
		i := a.barAt(turn.At())
		all[i]++
		byPhase[turn.Status.Phase]++
		if turn.Unsuccessful() {
			unsuccessful[i]++
		}
	}
	var asides []string
	if n := byPhase[v1alpha1.TurnFailed]; n > 0 {
		asides = append(asides, count(n)+" failed")
	}
	if n := byPhase[v1alpha1.TurnTimedOut]; n > 0 {
		asides = append(asides, count(n)+" timed out")
	}
	c := a.chart("Turns", all, unsuccessful, whole)
	c.Aside = strings.Join(asides, ", ")
	return c
}

// spendings has what was spent in each bar.
type spendings struct {
	axis
	tokens, dollars  []float64
	priced, unpriced bool
}

func newSpendings(a axis) *spendings {
	return &spendings{axis: a, tokens: make([]float64, a.bars), dollars: make([]float64, a.bars)}
}

func (s *spendings) add(at time.Time, spent spending) {
	s.tokens[s.barAt(at)] += float64(spent.Tokens)
	s.dollars[s.barAt(at)] += spent.Cost
	s.priced = s.priced || spent.Priced
	s.unpriced = s.unpriced || spent.PartlyPriced || !spent.Priced && spent.Tokens > 0
}

func (s *spendings) costChart() chart {
	c := s.chart("Cost", s.dollars, nil, dollars)
	switch {
	case s.unpriced && s.priced:
		c.Aside = "leaves out unpriced Turns"
	case s.unpriced:
		c.Total = "–"
		c.Aside = "no prices in Settings"
	}
	return c
}

func (a axis) chart(title string, values, failed []float64, format func(float64) string) chart {
	peak := slices.Max(values)
	column := 100 / float64(a.bars)
	c := chart{Title: title, Total: format(sum(values)), Start: a.start}
	for i, value := range values {
		if value == 0 {
			continue
		}
		b := bar{X: (float64(i) + 0.12) * column, Width: 0.76 * column, Height: max(100*value/peak, 2), Label: format(value)}
		if failed != nil && failed[i] > 0 {
			b.Failed = b.Height * failed[i] / value
			b.Label += ", " + format(failed[i]) + " failed or timed out"
		}
		b.Y = 100 - b.Height
		b.FailedY = 100 - b.Failed
		c.Bars = append(c.Bars, b)
		c.Peak = format(peak)
	}
	return c
}

func whole(n float64) string { return count(int64(n)) }

func sum(values []float64) float64 {
	var total float64
	for _, value := range values {
		total += value
	}
	return total
}
