package dashboard

import (
	"cmp"
	"context"
	"maps"
	"net/http"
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
	Namespace, Phase, Text, Range string
	Rows                          int
	words                         []string
}

func filterOf(query url.Values) filter {
	rows, _ := strconv.Atoi(query.Get("rows")) // Anything else is the default.
	f := filter{Namespace: query.Get("namespace"), Phase: query.Get("phase"), Text: query.Get("text"), Range: query.Get("range")}
	f.Rows, f.words = min(max(rows, defaultRows), maxRows), strings.Fields(strings.ToLower(f.Text))
	return f
}

// Narrows reports whether it hides anything.
func (f filter) Narrows() bool { return f.Namespace+f.Phase != "" || len(f.words) > 0 }

// More is the query for longer tables, and empty if there is none.
func (f filter) More() string {
	if f.Rows == maxRows {
		return ""
	}
	return "?" + url.Values{"namespace": {f.Namespace}, "phase": {f.Phase}, "text": {f.Text}, "range": {f.Range}, "rows": {strconv.Itoa(4 * f.Rows)}}.Encode()
}

func (f filter) admits(namespace, phase string, texts ...string) bool {
	if cmp.Or(f.Namespace, namespace) != namespace || cmp.Or(f.Phase, phase) != phase {
		return false
	}
	if len(f.words) == 0 {
		return true
	}
	all := strings.ToLower(strings.Join(texts, " "))
	return !slices.ContainsFunc(f.words, func(word string) bool { return !strings.Contains(all, word) })
}

type overview struct {
	filter
	Namespaces, Phases []string
	Ranges             []timeRange
	// Empty says that there is nothing at all, whatever the filter.
	Empty    bool
	Concerns table[concern]
	Charts   []chart
	Sessions table[sessionRow]
	Turns    table[turnRow]
}

// table is the first rows of more.
type table[Row any] struct {
	Rows  []Row
	Total int
}

func tableOf[Row any](rows []Row, most int) table[Row] {
	return table[Row]{rows[:min(len(rows), most)], len(rows)}
}

func (t table[Row]) Hidden() int { return t.Total - len(t.Rows) }

func (d *Dashboard) overview(w http.ResponseWriter, r *http.Request) error {
	return d.page(w, http.StatusOK, "overview", d.survey(r.Context(), filterOf(r.URL.Query())))
}

func (d *Dashboard) liveOverview(w http.ResponseWriter, r *http.Request) error {
	s, f := newStream(w), filterOf(r.URL.Query())
	d.keepDrawing(r.Context(), s, func() time.Duration {
		d.draw(s, d.survey(r.Context(), f), "concerns", "namespaces", "charts", "sessions", "turns")
		return time.Minute // The charts move on.
	})
	return nil
}

func (d *Dashboard) survey(ctx context.Context, f filter) overview {
	var sessions v1alpha1.SessionList
	var turns v1alpha1.TurnList
	d.mirror.list(ctx, &sessions)
	d.mirror.list(ctx, &turns)

	namespaces, byKey := map[string]bool{f.Namespace: true}, map[client.ObjectKey]*sessionRow{}
	for i := range sessions.Items {
		session := &sessions.Items[i]
		namespaces[session.Namespace], byKey[client.ObjectKeyFromObject(session)] = true, &sessionRow{Session: session, At: session.CreationTimestamp.Time}
	}
	var turnRows []turnRow
	history := newHistory(f.Range, time.Now())
	for i := range turns.Items {
		turn := turnRow{&turns.Items[i]}
		session := byKey[turn.SessionKey()]
		if namespaces[turn.Namespace] = true; session != nil {
			if session.Turns++; turn.At().After(session.At) {
				session.At = turn.At()
			}
		}
		if f.admits(turn.Namespace, string(turn.Status.Phase), turn.Name, string(turn.Spec.SessionName), turn.Spec.Prompt, turn.State().Reason) {
			turnRows = append(turnRows, turn)
			history.add(turn, session != nil && session.Spec.Parent != nil)
		}
	}
	var sessionRows []sessionRow
	for _, s := range byKey {
		if f.admits(s.Namespace, string(s.Status.Phase), s.Name, string(s.Spec.AgentName), s.Status.NodeName, s.Status.Condition(v1alpha1.ConditionReady).Reason) {
			sessionRows = append(sessionRows, *s)
		}
	}
	slices.SortFunc(turnRows, func(a, b turnRow) int {
		return cmp.Or(urgency(string(b.Status.Phase))-urgency(string(a.Status.Phase)), b.At().Compare(a.At()), cmp.Compare(b.Status.Order, a.Status.Order), cmp.Compare(a.UID, b.UID))
	})
	slices.SortFunc(sessionRows, func(a, b sessionRow) int {
		return cmp.Or(urgency(string(b.Status.Phase))-urgency(string(a.Status.Phase)), b.At.Compare(a.At), cmp.Compare(a.UID, b.UID))
	})
	delete(namespaces, "")
	return overview{
		filter: f, Namespaces: slices.Sorted(maps.Keys(namespaces)), Phases: phases, Ranges: ranges, Empty: len(sessions.Items)+len(turns.Items) == 0,
		Concerns: tableOf(d.concerns(ctx, sessions.Items, turns.Items), f.Rows), Charts: history.charts(),
		Sessions: tableOf(sessionRows, f.Rows), Turns: tableOf(turnRows, f.Rows),
	}
}

// urgency puts first what runs, and then what waits.
func urgency(phase string) int { return slices.Index([]string{"Pending", "Running"}, phase) }
