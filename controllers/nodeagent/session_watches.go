package nodeagent

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/internal/node/change"
)

func setupSession(mgr ctrl.Manager, shared reconciler) error {
	r := &sessionReconciler{shared.owning(mgr, sessionConditions)}
	allOnNode := apiclient.Enqueue(func(ctx context.Context, _ client.Object) []client.ObjectKey { return r.sessionsOnNode(ctx) })
	forksOfSession := apiclient.Enqueue(func(ctx context.Context, source client.Object) []client.ObjectKey {
		return r.keysOfWaitingForks(ctx, client.ObjectKeyFromObject(source))
	})
	forksOfTurn := apiclient.Enqueue(func(ctx context.Context, turn client.Object) []client.ObjectKey {
		return r.keysOfWaitingForks(ctx, turn.(*v1alpha1.Turn).SessionKey())
	})
	return apiclient.NewController(mgr, "node-session").
		For(&v1alpha1.Session{}, ifUpdate(needsReconcile)).
		Watches(&v1alpha1.Session{}, forksOfSession).
		Watches(&v1alpha1.Turn{}, forksOfTurn, ifUpdate(turnConditionsChanged)).
		Watches(&v1alpha1.Turn{}, sessionOfTurnAsProgress, ifUpdate(turnConditionsChanged)).
		Watches(&v1alpha1.Agent{}, apiclient.Enqueue(r.sessionsUsingAgent)).
		Watches(&v1alpha1.Settings{}, allOnNode, ifUpdate(specChanged)).
		Watches(&v1alpha1.NodeAgent{}, allOnNode, ifUpdate(checksChanged)).
		WatchesRawSource(r.onNodeChange(func(ctx context.Context, changed change.Change) []client.ObjectKey {
			if changed.Node {
				return r.sessionsOnNode(ctx)
			}
			return []client.ObjectKey{changed.Session}
		})).
		Complete(r)
}

// sessionOfTurnAsProgress reconciles the Session of a changed Turn after change.ProgressInterval. The Session's status only sums up
// its Turns, so one write can show several changes.
var sessionOfTurnAsProgress = handler.Funcs{
	CreateFunc: func(_ context.Context, e event.CreateEvent, queue queue) { addProgress(queue, e.Object) },
	UpdateFunc: func(_ context.Context, e event.UpdateEvent, queue queue) { addProgress(queue, e.ObjectNew) },
	DeleteFunc: func(_ context.Context, e event.DeleteEvent, queue queue) { addProgress(queue, e.Object) },
}

func addProgress(queue queue, turn client.Object) {
	queue.AddAfter(reconcile.Request{NamespacedName: turn.(*v1alpha1.Turn).SessionKey()}, change.ProgressInterval)
}

func (r *sessionReconciler) keysOfWaitingForks(ctx context.Context, source client.ObjectKey) (keys []client.ObjectKey) {
	forks, _ := r.waitingForks(ctx, source) // A running cache cannot fail.
	for i := range forks {
		keys = append(keys, client.ObjectKeyFromObject(&forks[i]))
	}
	return keys
}

func turnConditionsChanged(before, after client.Object) bool {
	return !equality.Semantic.DeepEqual(before.(*v1alpha1.Turn).Status.Conditions, after.(*v1alpha1.Turn).Status.Conditions)
}

func checksChanged(before, after client.Object) bool {
	was, is := before.(*v1alpha1.NodeAgent).Status, after.(*v1alpha1.NodeAgent).Status
	return !slices.Equal(was.Engines, is.Engines) || !slices.Equal(was.Checks, is.Checks) ||
		!equality.Semantic.DeepEqual(was.Models, is.Models)
}
