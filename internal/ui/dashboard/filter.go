package dashboard

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

const (
	defaultRows = 15
	maxRows     = 1000
)

var phases = []string{"Running", "Pending", "Idle", "Stopped", "Succeeded", "Failed", "TimedOut", "Cancelled"}

// filter is the overview's query.
type filter struct {
	Namespace, Phase, Text string
	Range                  timeRange
	Rows                   int

	words []string
	now   time.Time
}

func filterOf(query url.Values, now time.Time) filter {
	rows, _ := strconv.Atoi(query.Get("rows")) // Anything else is the default.
	return filter{
		Namespace: query.Get("namespace"),
		Phase:     query.Get("phase"),
		Text:      query.Get("text"),
		Range:     rangeNamed(query.Get("range")),
		Rows:      min(max(rows, defaultRows), maxRows),
		words:     strings.Fields(strings.ToLower(query.Get("text"))),
		now:       now,
	}
}

// Narrows reports whether the filter hides anything but what is old.
func (f filter) Narrows() bool { return f.Namespace != "" || f.picksRows() }

func (f filter) picksRows() bool { return f.Phase != "" || len(f.words) > 0 }

// More is the query for longer tables, and empty if there is none.
func (f filter) More() string {
	if f.Rows == maxRows {
		return ""
	}
	return f.with("rows", strconv.Itoa(4*f.Rows))
}

// AnyTime is the query that also shows what is old.
func (f filter) AnyTime() string { return f.with("range", "all") }

func (f filter) with(name, value string) string {
	query := url.Values{"namespace": {f.Namespace}, "phase": {f.Phase}, "text": {f.Text}, "range": {f.Range.Name}}
	query.Set(name, value)
	return "?" + query.Encode()
}

// row is a line in one of the overview's lists.
type row interface {
	client.Object
	phase() string
	// texts returns all that the line shows, but for its time.
	texts() []string
	At() time.Time
}

// activePhases are listed whatever the range, with the last one first.
var activePhases = []string{"Pending", "Running"}

// pick returns the rows that match, in the order in which they are shown, and counts those that are only too old.
func pick[Row row](f filter, all []Row) (rows []Row, older int) {
	start := f.Range.start(f.now)
	for _, each := range all {
		switch {
		case !f.matches(each):
		case each.At().Before(start) && !slices.Contains(activePhases, each.phase()):
			older++
		default:
			rows = append(rows, each)
		}
	}
	slices.SortFunc(rows, func(a, b Row) int {
		return cmp.Or(
			cmp.Compare(slices.Index(activePhases, b.phase()), slices.Index(activePhases, a.phase())),
			b.At().Compare(a.At()),
			cmp.Compare(orderOf(b), orderOf(a)),
			cmp.Compare(a.GetUID(), b.GetUID()))
	})
	return rows, older
}

// orderOf tells apart the Turns of one second.
func orderOf(r row) int64 {
	if turn, isTurn := r.(turnRow); isTurn {
		return turn.Status.Order
	}
	return 0
}

// matches reports whether a row is in the namespace and the phase, and has each word in one of its texts.
func (f filter) matches(r row) bool {
	if f.Namespace != "" && f.Namespace != r.GetNamespace() || f.Phase != "" && f.Phase != r.phase() {
		return false
	}
	if len(f.words) == 0 {
		return true
	}
	all := strings.ToLower(strings.Join(r.texts(), " "))
	return !slices.ContainsFunc(f.words, func(word string) bool { return !strings.Contains(all, word) })
}

// ledgerEntries returns what the Ledgers have within the range. It returns none for a filter that Ledgers know nothing of.
func (f filter) ledgerEntries(ledgers []v1alpha1.Ledger) (entries []v1alpha1.LedgerEntry) {
	for _, ledger := range ledgers {
		if f.picksRows() || f.Namespace != "" && f.Namespace != ledger.Namespace {
			continue
		}
		entries = append(entries, ledger.Entries...)
	}
	start := f.Range.start(f.now)
	return slices.DeleteFunc(entries, func(entry v1alpha1.LedgerEntry) bool { return entry.Time.Time.Before(start) })
}
