package nodeagent

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/index"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/node/change"
)

// setupTurn wakes only the Turns that a change can move: the first of a Session, the one after a Turn that has finished, and those
// that steer. So a long queue costs nothing while it waits.
func setupTurn(mgr ctrl.Manager, shared reconciler) error {
	watcher, err := piloopclient.New(mgr.GetConfig())
	if err != nil {
		return err
	}
	r := &turnReconciler{reconciler: shared.owning(mgr, turnConditions), watcher: watcher}

	finishedOrDeleted := builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return !e.ObjectOld.(*v1alpha1.Turn).Finished() && e.ObjectNew.(*v1alpha1.Turn).Finished()
		},
	})
	return apiclient.NewController(mgr, "node-turn").
		For(&v1alpha1.Turn{}, ifUpdate(needsReconcile)).
		Watches(&v1alpha1.Turn{}, apiclient.Enqueue(r.nextTurn), finishedOrDeleted).
		Watches(&v1alpha1.Turn{}, apiclient.Enqueue(r.steeringTurns), ifUpdate(needsReconcile)).
		Watches(&v1alpha1.Session{}, apiclient.Enqueue(r.firstTurnOfSession), ifUpdate(specOrReadyChanged)).
		Watches(&v1alpha1.Agent{}, apiclient.Enqueue(r.firstTurnsUsingAgent), ifUpdate(specChanged)).
		Watches(&v1alpha1.Settings{}, apiclient.Enqueue(func(ctx context.Context, _ client.Object) []client.ObjectKey {
			return r.firstTurnsOnNode(ctx)
		}), ifUpdate(specChanged)).
		WatchesRawSource(r.onEndpointUpdate(r.firstTurnsOnNode)).
		WatchesRawSource(r.onNodeChange(func(ctx context.Context, changed change.Change) []client.ObjectKey {
			if changed.Node {
				return r.firstTurnsOnNode(ctx)
			}
			return append(r.firstTurns(ctx, changed.Session), changed.Turn)
		})).
		Complete(r)
}

func specOrReadyChanged(before, after client.Object) bool {
	was := before.(*v1alpha1.Session).Status.Condition(v1alpha1.ConditionReady)
	is := after.(*v1alpha1.Session).Status.Condition(v1alpha1.ConditionReady)
	return specChanged(before, after) || !equality.Semantic.DeepEqual(was, is)
}

func (r *turnReconciler) nextTurn(ctx context.Context, changed client.Object) []client.ObjectKey {
	turn := changed.(*v1alpha1.Turn)
	return r.turnAfter(ctx, turn.SessionKey(), turn.Status.Order)
}

// steeringTurns wait for another Turn of their Session to start, to be offered or to end.
func (r *turnReconciler) steeringTurns(ctx context.Context, changed client.Object) []client.ObjectKey {
	return index.SteeringTurnsBySession.Keys(ctx, r.api, changed.(*v1alpha1.Turn).SessionKey())
}

func (r *turnReconciler) firstTurnOfSession(ctx context.Context, session client.Object) []client.ObjectKey {
	return r.firstTurns(ctx, client.ObjectKeyFromObject(session))
}

func (r *turnReconciler) firstTurnsUsingAgent(ctx context.Context, agent client.Object) []client.ObjectKey {
	return r.firstTurns(ctx, r.sessionsUsingAgent(ctx, agent)...)
}

func (r *turnReconciler) firstTurnsOnNode(ctx context.Context) []client.ObjectKey {
	return r.firstTurns(ctx, r.sessionsOnNode(ctx)...)
}

// firstTurns returns the first unfinished Turn of each Session that has one.
func (r *turnReconciler) firstTurns(ctx context.Context, sessions ...client.ObjectKey) (turns []client.ObjectKey) {
	for _, session := range sessions {
		turns = append(turns, r.turnAfter(ctx, session, 0)...)
	}
	return turns
}

// turnAfter returns the Session's unfinished Turn with the next higher order, if there is one.
func (r *turnReconciler) turnAfter(ctx context.Context, session client.ObjectKey, order int64) []client.ObjectKey {
	unfinished, err := index.UnfinishedTurnsBySession.List(ctx, r.api, session)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Turns could not be listed")
	}
	var next *v1alpha1.Turn
	for i := range unfinished {
		if other := &unfinished[i]; other.Status.Order > order && (next == nil || other.Status.Order < next.Status.Order) {
			next = other
		}
	}
	if next == nil {
		return nil
	}
	return []client.ObjectKey{client.ObjectKeyFromObject(next)}
}
