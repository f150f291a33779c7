package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/dependency"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/problem"
)

// turnConditions are owned by turnBinder until the Turn has a node.
var turnConditions = status.TurnProgress

var errAlreadyRan = problem.New(reason.AlreadyRan,
	"This is a copy of a Turn that has had its one run, as from a back-up. To send its prompt again, give it another name, "+
		"or leave out its annotation "+v1alpha1.MarkAnnotation+".")

// turnBinder is the part of sessionReconciler that numbers a Session's Turns, and binds them to the Session's node in that order.
//
// creationTimestamp has only seconds. Ties are broken by resourceVersion, which any write changes, so the first write to a Turn has
// to store its number. A Turn stays unbound until its dependencies are met, because they may be on any node.
type turnBinder struct {
	api   apiclient.Client
	clock clock.PassiveClock
}

// bindAll handles the unbound Turns that name a Session. session is nil if that does not exist.
func (r *turnBinder) bindAll(ctx context.Context, key client.ObjectKey, session *v1alpha1.Session) (requeueAfter time.Duration, err error) {
	// Most reconciles have nothing to bind, and must not cost more as the Session's history grows.
	if len(index.UnboundTurnsBySession.Keys(ctx, r.api, key)) == 0 {
		return 0, nil
	}
	turns, err := index.TurnsBySession.List(ctx, r.api, key)
	if err != nil {
		return 0, err
	}

	var lastWaiting *v1alpha1.Turn
	unbound, lastOrder := unboundInOrder(turns)
	for _, before := range unbound {
		turn := before.DeepCopy()
		if turn.Status.Order == 0 {
			lastOrder++
			turn.Status.Order = lastOrder
		}
		if err := r.bind(ctx, turn, session, lastWaiting); err != nil {
			return 0, err
		}
		// Stop at the first write that fails, so that the node never sees a Turn before the Turns that precede it.
		if err := r.api.SaveStatus(ctx, before, turn); err != nil {
			return requeueAfter, err
		}
		if turn.Status.NodeName == "" && !turn.Finished() {
			lastWaiting = turn
			requeueAfter = apiclient.Sooner(requeueAfter, status.TimeLeftToStart(turn, r.clock.Now()))
		}
	}
	return requeueAfter, nil
}

// unboundInOrder returns the Turns that no node has, oldest first, and the highest number that any Turn has.
func unboundInOrder(turns []v1alpha1.Turn) (unbound []*v1alpha1.Turn, lastOrder int64) {
	for i := range turns {
		lastOrder = max(lastOrder, turns[i].Status.Order)
		if turns[i].Status.NodeName == "" {
			unbound = append(unbound, &turns[i])
		}
	}
	unnumbered := lastOrder + 1
	slices.SortFunc(unbound, func(a, b *v1alpha1.Turn) int {
		return cmp.Or(
			cmp.Compare(cmp.Or(a.Status.Order, unnumbered), cmp.Or(b.Status.Order, unnumbered)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(len(a.ResourceVersion), len(b.ResourceVersion)), // Compared as numbers, the shorter is the smaller.
			cmp.Compare(a.ResourceVersion, b.ResourceVersion))
	})
	return unbound, lastOrder
}

// bind gives the Turn its Session's node, or shows why it has none. earlier is the Turn before it, if that one still waits.
func (r *turnBinder) bind(ctx context.Context, turn *v1alpha1.Turn, session *v1alpha1.Session, earlier *v1alpha1.Turn) error {
	if turn.Finished() {
		status.Observe(turn)
		return nil
	}
	err := r.checkBindable(ctx, turn, session, earlier)
	if p, ok := problem.As(err); ok {
		status.MarkNotStarted(turn, p, r.clock.Now())
		return nil
	}
	if err != nil {
		return err
	}
	turn.Status.SessionID = session.ID()
	turn.Status.NodeName = session.Status.NodeName
	return nil
}

func (r *turnBinder) checkBindable(ctx context.Context, turn *v1alpha1.Turn, session *v1alpha1.Session, earlier *v1alpha1.Turn) error {
	if turn.IsRestoredCopy() {
		return errAlreadyRan
	}
	if err := status.CheckMayStillStart(turn, r.clock.Now()); err != nil {
		return err
	}
	if err := dependency.CheckAfter(ctx, r.api, turn); err != nil {
		return err
	}
	if session == nil || session.DeletionTimestamp != nil {
		return problem.New(reason.SessionNotFound, "Session %q does not exist. Apply it; its spec may be empty.", turn.Spec.SessionName)
	}
	if session.Status.NodeName == "" {
		if ready := session.Status.Condition(v1alpha1.ConditionReady); ready.Reason != "" {
			return problem.New(ready.Reason, "%s", ready.Message)
		}
		return problem.New(reason.WaitingForNode, "Session %q has no node yet. The Turn goes on once it has one.", session.Name)
	}
	if earlier != nil {
		return dependency.Behind(earlier)
	}
	return nil
}
