package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/engines"
)

const maxListedTurns = 50

// sessionPage shows one of a Session's transcript, timeline and diff.
type sessionPage struct {
	sessionRow
	Gone bool
	// Open has the unfinished Turns, in order. Started has the Turns that have run, latest first.
	Open, Started table[turnRow]
	// Refused is the last Turn if it has failed to start, because the transcript then has nothing that says why.
	Refused *turnRow

	View string
	// Turn is what the user has narrowed the timeline or the diff to.
	Turn       string
	Transcript window
	Timeline   timeline
	Diff       diff
}

// Steerable reports whether a message could go into a running Turn.
func (p sessionPage) Steerable() bool {
	running := len(p.Open.Rows) > 0 && p.Open.Rows[0].Status.Phase == v1alpha1.TurnRunning
	return running && engines.Capabilities(p.Status.Engine).Steering
}

func (p sessionPage) key() client.ObjectKey { return client.ObjectKeyFromObject(p.Session) }

// buildSessionPage fills in the parts of the page that need no request to the Session's node.
func (d *Dashboard) buildSessionPage(r *http.Request, session *v1alpha1.Session) sessionPage {
	var turns v1alpha1.TurnList
	d.resources.listShared(r.Context(), &turns, client.InNamespace(session.Namespace), client.MatchingFields{bySession: session.Name})
	var open, started []turnRow
	for i := range turns.Items {
		turn := turnRow{&turns.Items[i]}
		if !turn.Finished() {
			open = append(open, turn)
		}
		if turn.Status.FirstSeq != 0 && turn.Status.Steered == "" {
			started = append(started, turn)
		}
	}
	slices.SortFunc(open, func(a, b turnRow) int { return piloopclient.CompareOrder(a.Turn, b.Turn) })
	slices.SortFunc(started, func(a, b turnRow) int { return cmp.Compare(b.Status.FirstSeq, a.Status.FirstSeq) })
	return sessionPage{
		sessionRow: sessionRow{Session: session, Turns: len(turns.Items)},
		Open:       tableOf(open, defaultRows),
		Started:    tableOf(started, maxListedTurns),
		Refused:    lastIfRefused(turns.Items),
		View:       r.URL.Query().Get("view"),
		Turn:       r.URL.Query().Get("turn"),
	}
}

// lastIfRefused returns the last Turn if it has ended without starting, and was not cancelled.
func lastIfRefused(turns []v1alpha1.Turn) *turnRow {
	if len(turns) == 0 {
		return nil
	}
	last := slices.MaxFunc(turns, func(a, b v1alpha1.Turn) int { return cmp.Compare(a.Status.Order, b.Status.Order) })
	if !last.Finished() || last.Status.FirstSeq != 0 || last.Status.Phase == v1alpha1.TurnCancelled {
		return nil
	}
	return &turnRow{&last}
}

func (d *Dashboard) session(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	session := &v1alpha1.Session{}
	if err := d.api.Get(ctx, keyOf(r), session); err != nil {
		return err
	}
	page := d.buildSessionPage(r, session)
	if page.hasPanel() {
		d.fillPanel(ctx, &page)
	} else {
		page.View = ""
		page.Transcript = d.firstWindow(ctx, page.key(), r.URL.Query().Get("from"))
	}
	d.writePage(w, http.StatusOK, "session", page)
	return nil
}

// hasPanel reports whether the page shows the timeline or the diff. Unlike the transcript, these are redrawn as a whole.
func (p sessionPage) hasPanel() bool { return p.View == "timeline" || p.View == "diff" }

func (d *Dashboard) fillPanel(ctx context.Context, page *sessionPage) {
	if page.View == "timeline" {
		page.Timeline = d.timeline(ctx, page)
	} else {
		page.Diff = d.diff(ctx, page)
	}
}
