package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/pkg/engine"
)

const maxListedTurns = 50

// sessionPage shows one of a Session's transcript, timeline and diff.
type sessionPage struct {
	sessionRow
	Gone bool
	// Open has the unfinished Turns, in order. Choices has the Turns to pick from, latest first.
	Open    table[turnRow]
	Choices []turnRow
	// Refused has the Turns that have failed to start since the last that did. The transcript has nothing of them.
	Refused []turnRow
	// Approvals has those of subagents too.
	Approvals []approval

	View string
	// Turn is the name that the user has picked, and Picked that Turn, unless it has been deleted.
	Turn       string
	Picked     *turnRow
	Transcript window
	Timeline   timeline
	Diff       diff

	// latest is the last Turn that has started.
	latest *turnRow
}

// Steerable reports whether a message could go into a running Turn.
func (p sessionPage) Steerable() bool {
	return p.isRunning() && engines.Capabilities(p.Status.Engine).Steering
}

func (p sessionPage) isRunning() bool {
	return len(p.Open.Rows) > 0 && p.Open.Rows[0].Status.Phase == v1alpha1.TurnRunning
}

// ForkPoint says where in its source a fork began. It is empty until that is known.
func (p sessionPage) ForkPoint() string {
	_, point, _ := strings.Cut(p.Status.Condition(v1alpha1.ConditionContinuity).Message, engine.OriginPrefix)
	if name := p.Spec.ForkFrom.TurnName; name != "" {
		return fmt.Sprintf("as of Turn %q", name)
	}
	return strings.TrimSuffix(point, ".")
}

func (p sessionPage) key() client.ObjectKey { return client.ObjectKeyFromObject(p.Session) }

// buildSessionPage fills in the parts of the page that need no request to the Session's node.
func (d *Dashboard) buildSessionPage(r *http.Request, session *v1alpha1.Session) sessionPage {
	var list v1alpha1.TurnList
	d.resources.listShared(r.Context(), &list, client.InNamespace(session.Namespace), client.MatchingFields{bySession: session.Name})
	page := sessionPage{
		sessionRow: sessionRow{Session: session, Turns: len(list.Items)},
		Approvals:  d.approvalsIn(r.Context(), client.ObjectKeyFromObject(session)),
		View:       r.URL.Query().Get("view"),
		Turn:       r.URL.Query().Get("turn"),
	}
	if !page.hasPanel() {
		page.View = ""
	}
	turns := make([]turnRow, len(list.Items))
	for i := range turns {
		turns[i] = turnRow{Turn: &list.Items[i]}
	}
	page.setTurns(turns)
	return page
}

func (p *sessionPage) setTurns(turns []turnRow) {
	slices.SortFunc(turns, func(a, b turnRow) int {
		return cmp.Or(piloopclient.CompareOrder(a.Turn, b.Turn), cmp.Compare(a.UID, b.UID))
	})
	p.Open = tableOf(slices.DeleteFunc(slices.Clone(turns), turnRow.Finished), defaultRows)
	for _, turn := range slices.Backward(turns) {
		hasOwnWork := turn.Status.FirstSeq != 0 && turn.Status.Steered == ""
		if turn.Name == p.Turn {
			p.Picked = &turn
		}
		if p.latest == nil && hasOwnWork {
			p.latest = &turn
		}
		if p.latest == nil && turn.Unsuccessful() && turn.Status.FirstSeq == 0 && len(p.Refused) < defaultRows {
			p.Refused = slices.Insert(p.Refused, 0, turn)
		}
		if turn.Name == p.Turn || len(p.Choices) < maxListedTurns && (hasOwnWork || !p.hasPanel()) {
			p.Choices = append(p.Choices, turn)
		}
	}
}

func (d *Dashboard) session(w http.ResponseWriter, r *http.Request) error {
	ctx := r.Context()
	session := &v1alpha1.Session{}
	if err := d.api.Get(ctx, keyOf(r), session); err != nil {
		return err
	}
	page := d.buildSessionPage(r, session)
	from, _ := strconv.ParseInt(r.URL.Query().Get("from"), 10, 64) // Anything else means the end.
	switch {
	case page.Picked != nil && page.Picked.Status.FirstSeq == 0:
		http.Redirect(w, r, d.turnLink(page.Picked.Turn), http.StatusSeeOther)
		return nil
	case page.hasPanel():
		d.fillPanel(ctx, &page)
	case page.Picked != nil:
		page.Transcript = d.firstWindow(ctx, page.key(), page.Picked.Status.FirstSeq)
	default:
		page.Transcript = d.firstWindow(ctx, page.key(), from)
	}
	d.writePage(w, http.StatusOK, "session", page)
	return nil
}

// hasPanel reports whether the page shows the timeline or the diff. Unlike the transcript, these are rendered as a whole.
func (p sessionPage) hasPanel() bool { return p.View == "timeline" || p.View == "diff" }

func (d *Dashboard) fillPanel(ctx context.Context, page *sessionPage) {
	if page.View == "timeline" {
		page.Timeline = d.timeline(ctx, page)
	} else {
		page.Diff = d.diff(ctx, page)
	}
}
