package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

const maxListedTurns = 50

// sessionPage shows one of a Session's transcript, timeline and diff.
type sessionPage struct {
	sessionRow
	Gone bool
	// Open are its unfinished Turns, in order, and Started the last that have run, latest first.
	Open, Started table[turnRow]
	// Refused is its last Turn, if that has failed to start, and so has no events to say why.
	Refused *turnRow

	View string
	// Turn is what the user has narrowed the timeline or the diff to.
	Turn       string
	Transcript window
	Timeline   timeline
	Diff       diff
}

// Steerable says that a message could go into a running Turn.
func (p sessionPage) Steerable() bool {
	return p.Status.Engine == v1alpha1.EngineBuiltin && len(p.Open.Rows) > 0 && p.Open.Rows[0].Status.Phase == v1alpha1.TurnRunning
}

func (p sessionPage) key() client.ObjectKey { return client.ObjectKeyFromObject(p.Session) }

// describe adds what the mirror has of the Session's Turns.
func (d *Dashboard) describe(r *http.Request, session *v1alpha1.Session) sessionPage {
	var all v1alpha1.TurnList
	d.mirror.list(r.Context(), &all, client.InNamespace(session.Namespace), client.MatchingFields{bySession: session.Name})
	var open, started []turnRow
	var last *turnRow
	for i := range all.Items {
		turn := turnRow{&all.Items[i]}
		if last == nil || turn.Status.Order > last.Status.Order {
			last = &turn
		}
		if !turn.Finished() {
			open = append(open, turn)
		}
		if turn.Status.FirstSeq != 0 && turn.Status.Steered == "" {
			started = append(started, turn)
		}
	}
	slices.SortFunc(open, func(a, b turnRow) int { return cmp.Compare(uint64(a.Status.Order-1), uint64(b.Status.Order-1)) }) // One with no place yet is last.
	slices.SortFunc(started, func(a, b turnRow) int { return cmp.Compare(b.Status.FirstSeq, a.Status.FirstSeq) })
	if last != nil && (!last.Finished() || last.Status.FirstSeq != 0 || last.Status.Phase == v1alpha1.TurnCancelled) {
		last = nil
	}
	return sessionPage{
		sessionRow: sessionRow{Session: session, Turns: len(all.Items)}, Open: tableOf(open, defaultRows), Started: tableOf(started, maxListedTurns),
		Refused: last, View: r.URL.Query().Get("view"), Turn: r.URL.Query().Get("turn"),
	}
}

func (d *Dashboard) session(w http.ResponseWriter, r *http.Request) error {
	ctx, session := r.Context(), &v1alpha1.Session{}
	if err := d.api.Get(ctx, keyOf(r), session); err != nil {
		return err
	}
	page := d.describe(r, session)
	if !d.fillPanel(ctx, &page) {
		page.View, page.Transcript = "", d.open(ctx, page.key(), r.URL.Query().Get("from"))
	}
	return d.page(w, http.StatusOK, "session", page)
}

// fillPanel reports whether the page has a view that is drawn whole.
func (d *Dashboard) fillPanel(ctx context.Context, page *sessionPage) bool {
	switch page.View {
	case "timeline":
		page.Timeline = d.timeline(ctx, page)
	case "diff":
		page.Diff = d.diff(ctx, page)
	default:
		return false
	}
	return true
}
