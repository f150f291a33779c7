package status

import (
	"maps"
	"slices"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/events"
)

const day = 24 * time.Hour

// periodOf returns the start of the period in a Ledger that a time falls in. Older periods are longer, which keeps a Ledger small.
func periodOf(at, now time.Time) time.Time {
	for _, tier := range []struct{ period, keptFor time.Duration }{
		{2 * time.Minute, time.Hour}, {time.Hour, day}, {6 * time.Hour, 7 * day}, {day, 31 * day},
	} {
		if now.Sub(at) <= tier.keptFor {
			return at.UTC().Truncate(tier.period)
		}
	}
	return at.UTC().Truncate(30 * day)
}

// Book adds a node's Spendings to the Ledger, but for those that it has already.
func Book(ledger *v1alpha1.Ledger, node string, spendings []events.Spending, now time.Time) {
	var all []events.Spending
	for _, entry := range ledger.Entries {
		all = append(all, events.Spending{Time: entry.Time.Time, Spent: Totals(&entry.Usage)})
	}
	if ledger.Booked == nil {
		ledger.Booked = map[string]int64{}
	}
	for _, spending := range spendings {
		if spending.Number > ledger.Booked[node] {
			all = append(all, spending)
			ledger.Booked[node] = spending.Number
		}
	}
	// A node that has been gone for long has nothing left to repeat.
	maps.DeleteFunc(ledger.Booked, func(other string, number int64) bool {
		return other != node && now.Sub(time.UnixMicro(number)) > 31*day
	})
	ledger.Entries, ledger.Total = entriesOf(all, now)
}

// entriesOf sums the Spendings of each period, and all of them.
func entriesOf(spendings []events.Spending, now time.Time) ([]v1alpha1.LedgerEntry, v1alpha1.Usage) {
	slices.SortFunc(spendings, func(a, b events.Spending) int { return a.Time.Compare(b.Time) })
	var entries []v1alpha1.LedgerEntry
	var inPeriod, total events.Totals
	for i, spending := range spendings {
		inPeriod = inPeriod.Plus(spending.Spent)
		total = total.Plus(spending.Spent)
		if i+1 == len(spendings) || !periodOf(spendings[i+1].Time, now).Equal(periodOf(spending.Time, now)) {
			entries = append(entries, v1alpha1.LedgerEntry{Time: *Timestamp(spending.Time), Usage: *usage(inPeriod)})
			inPeriod = events.Totals{}
		}
	}
	return entries, *usage(total)
}
