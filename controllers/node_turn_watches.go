package controllers

import (
	"context"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/runner"
)

// setup wakes only the Turns that a change can move: the first of a Session, and the one that
// follows a Turn which has left the line.
func (r *nodeTurnReconciler) setup(mgr ctrl.Manager) error {
	specChanged := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	leftTheLine := builder.WithPredicates(predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return !e.ObjectOld.(*v1alpha1.Turn).Finished() && e.ObjectNew.(*v1alpha1.Turn).Finished()
		},
	})
	mapped := handler.EnqueueRequestsFromMapFunc
	return ctrl.NewControllerManagedBy(mgr).Named("node-turn").
		For(&v1alpha1.Turn{}).
		Watches(&v1alpha1.Turn{}, mapped(func(ctx context.Context, o client.Object) []reconcile.Request {
			turn := o.(*v1alpha1.Turn)
			return r.turnAfter(ctx, turn.SessionKey(), turn.Status.Order)
		}), leftTheLine).
		Watches(&v1alpha1.Turn{}, mapped(r.wakeSteering)).
		Watches(&v1alpha1.Session{}, mapped(func(ctx context.Context, session client.Object) []reconcile.Request {
			return r.turnAfter(ctx, client.ObjectKeyFromObject(session), 0)
		}), builder.WithPredicates(predicate.Funcs{UpdateFunc: specOrReadyChanged})).
		Watches(&v1alpha1.Agent{}, mapped(func(ctx context.Context, agent client.Object) []reconcile.Request {
			return r.firstTurns(ctx, r.usersOf(ctx, agent, r.node.holds))
		}), specChanged).
		Watches(&v1alpha1.Settings{}, mapped(func(ctx context.Context, _ client.Object) []reconcile.Request {
			return r.firstTurns(ctx, r.sessionRequests(ctx, r.node.holds))
		}), specChanged).
		WatchesRawSource(r.node.changes(func(ctx context.Context, change runner.Change) []reconcile.Request {
			return append(r.turnAfter(ctx, change.Session, 0), reconcile.Request{NamespacedName: change.Turn})
		})).
		WatchesRawSource(r.node.answers(func(ctx context.Context) []reconcile.Request {
			return r.firstTurns(ctx, r.sessionRequests(ctx, r.node.holds))
		})).
		WithOptions(options()).
		Complete(r)
}

func specOrReadyChanged(e event.UpdateEvent) bool {
	ready := func(o client.Object) metav1.Condition {
		return o.(observed).Observed().Condition(v1alpha1.ConditionReady)
	}
	return e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration() || !equality.Semantic.DeepEqual(ready(e.ObjectOld), ready(e.ObjectNew))
}

func (r *nodeTurnReconciler) firstTurns(ctx context.Context, sessions []reconcile.Request) []reconcile.Request {
	var requests []reconcile.Request
	for _, session := range sessions {
		requests = append(requests, r.turnAfter(ctx, session.NamespacedName, 0)...)
	}
	return requests
}

func (r *nodeTurnReconciler) turnAfter(ctx context.Context, session client.ObjectKey, order int64) []reconcile.Request {
	_, next, err := r.neighbours(ctx, session, order)
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Turns could not be listed")
	}
	if next == nil {
		return nil
	}
	return []reconcile.Request{requestFor(next)}
}

// neighbours returns the unfinished Turns that stand just before and just after a place in line.
func (r *nodeTurnReconciler) neighbours(ctx context.Context, session client.ObjectKey, order int64) (previous, next *v1alpha1.Turn, err error) {
	turns, err := r.turnsOf(ctx, session, unfinishedTurnsBySession)
	for i := range turns {
		switch other := turns[i].Status.Order; {
		case other == 0: // It has no place yet, and will get a later one.
		case other < order && (previous == nil || other > previous.Status.Order):
			previous = &turns[i]
		case other > order && (next == nil || other < next.Status.Order):
			next = &turns[i]
		}
	}
	return previous, next, err
}
