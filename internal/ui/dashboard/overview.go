package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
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
	return filter{
		Namespace: query.Get("namespace"),
		Phase:     query.Get("phase"),
		Text:      query.Get("text"),
		Range:     query.Get("range"),
		Rows:      min(max(rows, defaultRows), maxRows),
		words:     strings.Fields(strings.ToLower(query.Get("text"))),
	}
}

// Narrows reports whether the filter hides anything.
func (f filter) Narrows() bool { return f.Namespace+f.Phase != "" || len(f.words) > 0 }

// More is the query for longer tables, and empty if there is none.
func (f filter) More() string {
	if f.Rows == maxRows {
		return ""
	}
	query := url.Values{"namespace": {f.Namespace}, "phase": {f.Phase}, "text": {f.Text}, "range": {f.Range}}
	query.Set("rows", strconv.Itoa(4*f.Rows))
	return "?" + query.Encode()
}

// matches reports whether an object is in the namespace and the phase, and has each word in one of its texts.
func (f filter) matches(namespace, phase string, texts ...string) bool {
	if f.Namespace != "" && f.Namespace != namespace {
		return false
	}
	if f.Phase != "" && f.Phase != phase {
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
	Alerts   table[alert]
	Charts   []chart
	Sessions table[sessionRow]
	Turns    table[turnRow]
}

// table holds the first rows of a longer list.
type table[Row any] struct {
	Rows  []Row
	Total int
}

func tableOf[Row any](rows []Row, most int) table[Row] {
	return table[Row]{Rows: rows[:min(len(rows), most)], Total: len(rows)}
}

func (t table[Row]) Hidden() int { return t.Total - len(t.Rows) }

func (d *Dashboard) overview(w http.ResponseWriter, r *http.Request) error {
	d.writePage(w, http.StatusOK, "overview", d.buildOverview(r.Context(), filterOf(r.URL.Query())))
	return nil
}

func (d *Dashboard) liveOverview(w http.ResponseWriter, r *http.Request) error {
	s := newStream(w)
	f := filterOf(r.URL.Query())
	d.keepDrawing(r.Context(), s, func() time.Duration {
		d.draw(s, d.buildOverview(r.Context(), f), "concerns", "namespaces", "charts", "sessions", "turns")
		return time.Minute // The charts' time axis moves on.
	})
	return nil
}

func (d *Dashboard) buildOverview(ctx context.Context, f filter) overview {
	var sessions v1alpha1.SessionList
	d.resources.listShared(ctx, &sessions)
	var turns v1alpha1.TurnList
	d.resources.listShared(ctx, &turns)

	sessionsByKey := sessionRows(sessions.Items, turns.Items)
	shownTurns := f.turns(turns.Items)
	series := newTimeSeries(f.Range, time.Now())
	for _, turn := range shownTurns {
		session := sessionsByKey[turn.SessionKey()]
		series.add(turn, session != nil && session.Spec.Parent != nil)
	}
	return overview{
		filter:     f,
		Namespaces: namespacesOf(sessions.Items, turns.Items, f.Namespace),
		Phases:     phases,
		Ranges:     ranges,
		Empty:      len(sessions.Items) == 0 && len(turns.Items) == 0,
		Alerts:     tableOf(d.alerts(ctx, sessions.Items, turns.Items), f.Rows),
		Charts:     series.charts(),
		Sessions:   tableOf(f.sessions(sessionsByKey), f.Rows),
		Turns:      tableOf(shownTurns, f.Rows),
	}
}

// sessionRows gives each Session the number of its Turns, and the time of its last activity.
func sessionRows(sessions []v1alpha1.Session, turns []v1alpha1.Turn) map[client.ObjectKey]*sessionRow {
	rows := map[client.ObjectKey]*sessionRow{}
	for i := range sessions {
		session := &sessions[i]
		rows[client.ObjectKeyFromObject(session)] = &sessionRow{Session: session, At: session.CreationTimestamp.Time}
	}
	for i := range turns {
		turn := turnRow{&turns[i]}
		row := rows[turn.SessionKey()]
		if row == nil {
			continue
		}
		row.Turns++
		if turn.At().After(row.At) {
			row.At = turn.At()
		}
	}
	return rows
}

// namespacesOf lists the namespaces that the user can choose. The chosen namespace is listed even if it is empty.
func namespacesOf(sessions []v1alpha1.Session, turns []v1alpha1.Turn, chosen string) []string {
	namespaces := sets.New[string]()
	if chosen != "" {
		namespaces.Insert(chosen)
	}
	for i := range sessions {
		namespaces.Insert(sessions[i].Namespace)
	}
	for i := range turns {
		namespaces.Insert(turns[i].Namespace)
	}
	return sets.List(namespaces)
}

// turns returns the matching Turns, in the order in which they are shown.
func (f filter) turns(all []v1alpha1.Turn) []turnRow {
	var rows []turnRow
	for i := range all {
		t := turnRow{&all[i]}
		if f.matches(t.Namespace, string(t.Status.Phase), t.Name, string(t.Spec.SessionName), t.Spec.Prompt, t.State().Reason) {
			rows = append(rows, t)
		}
	}
	slices.SortFunc(rows, func(a, b turnRow) int {
		return cmp.Or(
			activeFirst(a.Status.Phase, b.Status.Phase),
			b.At().Compare(a.At()),
			cmp.Compare(b.Status.Order, a.Status.Order),
			cmp.Compare(a.UID, b.UID),
		)
	})
	return rows
}

// sessions returns the matching Sessions, in the order in which they are shown.
func (f filter) sessions(all map[client.ObjectKey]*sessionRow) []sessionRow {
	var rows []sessionRow
	for _, s := range all {
		ready := s.Status.Condition(v1alpha1.ConditionReady)
		if f.matches(s.Namespace, string(s.Status.Phase), s.Name, string(s.Spec.AgentName), s.Status.NodeName, ready.Reason) {
			rows = append(rows, *s)
		}
	}
	slices.SortFunc(rows, func(a, b sessionRow) int {
		return cmp.Or(activeFirst(a.Status.Phase, b.Status.Phase), b.At.Compare(a.At), cmp.Compare(a.UID, b.UID))
	})
	return rows
}

// activeFirst sorts Running before Pending, and Pending before every other phase.
func activeFirst[Phase ~string](a, b Phase) int {
	active := []Phase{"Pending", "Running"}
	return cmp.Compare(slices.Index(active, b), slices.Index(active, a))
}
