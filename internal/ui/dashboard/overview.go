package dashboard

import (
	"context"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

type overview struct {
	filter
	Namespaces, Phases []string
	Ranges             []timeRange
	// Empty says that there is no Session and no Turn, whatever the filter.
	Empty     bool
	Approvals []approval
	Alerts    table[alert]
	Charts    []chart
	Sessions  table[sessionRow]
	Turns     table[turnRow]
}

// Concerns counts all that needs the user.
func (o overview) Concerns() int { return len(o.Approvals) + o.Alerts.Total }

// ShowsNamespaces reports whether a name alone could be ambiguous.
func (o overview) ShowsNamespaces() bool {
	return len(o.Namespaces) > 1 || len(o.Namespaces) == 1 && o.Namespaces[0] != "default"
}

// table holds the first rows of a longer list.
type table[Row any] struct {
	Rows  []Row
	Total int
	// Older counts the rows that the range has left out of the list.
	Older int
}

func tableOf[Row any](rows []Row, most int) table[Row] {
	return table[Row]{Rows: rows[:min(len(rows), most)], Total: len(rows)}
}

func (t table[Row]) Hidden() int { return t.Total - len(t.Rows) }

func (d *Dashboard) overview(w http.ResponseWriter, r *http.Request) error {
	d.writePage(w, http.StatusOK, "overview", d.buildOverview(r.Context(), filterOf(r.URL.Query(), time.Now())))
	return nil
}

func (d *Dashboard) liveOverview(w http.ResponseWriter, r *http.Request) error {
	s := newStream(w)
	d.keepLive(r.Context(), s, func() time.Duration {
		page := d.buildOverview(r.Context(), filterOf(r.URL.Query(), time.Now()))
		d.draw(s, page, "concerns", "namespaces", "charts", "sessions", "turns")
		return time.Minute // The range moves on.
	})
	return nil
}

func (d *Dashboard) buildOverview(ctx context.Context, f filter) overview {
	var sessions v1alpha1.SessionList
	d.resources.listShared(ctx, &sessions)
	var turns v1alpha1.TurnList
	d.resources.listShared(ctx, &turns)
	var ledgers v1alpha1.LedgerList
	d.resources.listShared(ctx, &ledgers)

	allSessions, allTurns := rowsOf(sessions.Items, turns.Items)
	pickedSessions, olderSessions := pick(f, allSessions)
	pickedTurns, olderTurns := pick(f, allTurns)
	page := overview{
		filter:     f,
		Namespaces: namespacesOf(sessions.Items, turns.Items, ledgers.Items, f.Namespace),
		Phases:     phases,
		Ranges:     ranges,
		Empty:      len(allSessions) == 0 && len(allTurns) == 0,
		Approvals:  d.approvals(ctx),
		Alerts:     tableOf(d.alerts(ctx, sessions.Items, turns.Items), f.Rows),
		Sessions:   tableOf(pickedSessions, f.Rows),
		Turns:      tableOf(pickedTurns, f.Rows),
	}
	page.Sessions.Older, page.Turns.Older = olderSessions, olderTurns
	if !page.Empty || len(ledgers.Items) > 0 {
		page.Charts = chartsOf(f, pickedTurns, f.ledgerEntries(ledgers.Items))
	}
	return page
}

// rowsOf gives each Session the number of its Turns and the time of its last activity, and each child its parent.
func rowsOf(sessions []v1alpha1.Session, turns []v1alpha1.Turn) ([]sessionRow, []turnRow) {
	sessionRows := make([]sessionRow, len(sessions))
	byKey := map[client.ObjectKey]*sessionRow{}
	for i := range sessions {
		sessionRows[i] = sessionRow{Session: &sessions[i]}
		byKey[client.ObjectKeyFromObject(&sessions[i])] = &sessionRows[i]
	}
	turnRows := make([]turnRow, len(turns))
	for i := range turns {
		turn := turnRow{Turn: &turns[i]}
		if session := byKey[turn.SessionKey()]; session != nil {
			session.add(turn)
			if parent := session.Spec.Parent; parent != nil {
				turn.parent = client.ObjectKey{Namespace: turn.Namespace, Name: string(parent.TurnName)}
			}
		}
		turnRows[i] = turn
	}
	return sessionRows, turnRows
}

// namespacesOf lists the namespaces that the user can choose. The chosen namespace is listed even if it is empty.
func namespacesOf(sessions []v1alpha1.Session, turns []v1alpha1.Turn, ledgers []v1alpha1.Ledger, chosen string) []string {
	namespaces := sets.New(chosen)
	for i := range sessions {
		namespaces.Insert(sessions[i].Namespace)
	}
	for i := range turns {
		namespaces.Insert(turns[i].Namespace)
	}
	for i := range ledgers {
		namespaces.Insert(ledgers[i].Namespace)
	}
	return sets.List(namespaces.Delete(""))
}
