package nodeagent

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/node"
)

// recovery holds all reconcilers back until the node has been told what the API shows, and has recovered.
type recovery struct {
	mu   sync.Mutex
	done bool
}

// awaitRecovery begins each Reconcile. The first to come does the work, which takes only the cache and the local disk.
func (r reconciler) awaitRecovery(ctx context.Context) error {
	r.recovery.mu.Lock()
	defer r.recovery.mu.Unlock()
	if r.recovery.done {
		return nil
	}
	shown, err := r.shownSessions(ctx)
	if err != nil {
		return err
	}
	if err := r.Node.Recover(ctx, shown); err != nil {
		return err
	}
	r.recovery.done = true
	return nil
}

func (r reconciler) shownSessions(ctx context.Context) (all []node.Shown, err error) {
	sessions, err := index.SessionsByNode.List(ctx, r.api, client.ObjectKey{Name: r.Name})
	if err != nil {
		return nil, err
	}
	for i := range sessions {
		session := &sessions[i]
		if session.DeletionTimestamp != nil { // Its events may be half removed.
			continue
		}
		turns, err := index.TurnsBySession.List(ctx, r.api, client.ObjectKeyFromObject(session))
		if err != nil {
			return nil, err
		}
		all = append(all, shown(session, turns))
	}
	return all, nil
}

func shown(session *v1alpha1.Session, turns []v1alpha1.Turn) node.Shown {
	result := node.Shown{ID: session.ID(), LastSeq: session.Status.LastSeq, Spent: status.Totals(session.Status.Usage)}
	slices.SortFunc(turns, func(a, b v1alpha1.Turn) int { return cmp.Compare(a.Status.Order, b.Status.Order) })
	for i := range turns {
		turn := &turns[i]
		if turn.Status.SessionID != session.ID() || turn.Status.FirstSeq == 0 && !status.MayHaveStarted(turn) {
			continue
		}
		result.Turns = append(result.Turns, node.ShownTurn{
			UID: string(turn.UID), Name: turn.Name, Finished: turn.Finished(),
			FirstSeq: turn.Status.FirstSeq, LastSeq: turn.Status.LastSeq, Spent: status.Totals(turn.Status.Usage),
		})
	}
	return result
}
