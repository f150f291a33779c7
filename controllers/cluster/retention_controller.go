package cluster

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/dependency"
	"github.com/piloop/piloop/controllers/status"
)

// retentionReconciler deletes the Sessions or the Turns whose time to live has run out. It owns their status.idleSince, and no
// condition.
type retentionReconciler[T status.Object] struct {
	api   apiclient.Client
	clock clock.PassiveClock
}

func setupRetention(mgr ctrl.Manager, clock clock.PassiveClock) error {
	api := apiclient.New(mgr, component, nil)
	hasTTL := builder.WithPredicates(predicate.NewPredicateFuncs(func(object client.Object) bool {
		ttl, idleSince := retentionFields(object)
		return ttl != nil || *idleSince != nil
	}))
	sessionsOfDependencies := func(ctx context.Context, turn client.Object) (sessions []client.ObjectKey) {
		dependencies, _ := dependency.Read(ctx, api, turn.(*v1alpha1.Turn)) // A running cache cannot fail.
		for _, each := range dependencies {
			if each != nil {
				sessions = append(sessions, each.SessionKey())
			}
		}
		return sessions
	}

	sessions := apiclient.NewController(mgr, "session-retention").
		For(&v1alpha1.Session{}, hasTTL).
		Watches(&v1alpha1.Turn{}, apiclient.EnqueueSessionOfTurn).
		Watches(&v1alpha1.Turn{}, apiclient.Enqueue(sessionsOfDependencies)).
		Watches(&v1alpha1.Session{}, apiclient.Enqueue(sourceOfFork))
	turns := apiclient.NewController(mgr, "turn-retention").
		For(&v1alpha1.Turn{}, hasTTL).
		Watches(&v1alpha1.Turn{}, apiclient.Enqueue(dependenciesOfTurn)).
		Watches(&v1alpha1.Session{}, apiclient.Enqueue(turnOfFork))
	return errors.Join(
		sessions.Complete(reconcile.AsReconciler(api, retentionReconciler[*v1alpha1.Session]{api, clock})),
		turns.Complete(reconcile.AsReconciler(api, retentionReconciler[*v1alpha1.Turn]{api, clock})))
}

func sourceOfFork(_ context.Context, changed client.Object) []client.ObjectKey {
	if fork := changed.(*v1alpha1.Session); fork.Spec.ForkFrom != nil {
		return []client.ObjectKey{dependency.OriginKey(fork)}
	}
	return nil
}

func turnOfFork(_ context.Context, changed client.Object) []client.ObjectKey {
	if from := changed.(*v1alpha1.Session).Spec.ForkFrom; from != nil && from.TurnName != "" {
		return []client.ObjectKey{{Namespace: changed.GetNamespace(), Name: string(from.TurnName)}}
	}
	return nil
}

func dependenciesOfTurn(_ context.Context, changed client.Object) (turns []client.ObjectKey) {
	for _, wanted := range changed.(*v1alpha1.Turn).Spec.After {
		turns = append(turns, client.ObjectKey{Namespace: changed.GetNamespace(), Name: string(wanted.Name)})
	}
	return turns
}

// retentionFields returns the time to live of a Session or a Turn, in seconds, and the address of its status.idleSince.
func retentionFields(object client.Object) (ttl *int32, idleSince **metav1.Time) {
	if session, ok := object.(*v1alpha1.Session); ok {
		return session.Spec.TTLSecondsAfterIdle, &session.Status.IdleSince
	}
	turn := object.(*v1alpha1.Turn)
	return turn.Spec.TTLSecondsAfterFinished, &turn.Status.IdleSince
}

func (r retentionReconciler[T]) Reconcile(ctx context.Context, object T) (ctrl.Result, error) {
	if object.GetDeletionTimestamp() != nil {
		return ctrl.Result{}, nil
	}
	before := object.DeepCopyObject().(T)
	timeLeft, expired, err := r.updateIdleSince(ctx, object, activityReader{api: r.api})
	if err == nil && expired { // The cache may not have a Turn that was just created.
		timeLeft, expired, err = r.updateIdleSince(ctx, object, activityReader{api: r.api, live: true})
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	if expired {
		unchanged := client.Preconditions{UID: new(object.GetUID()), ResourceVersion: new(object.GetResourceVersion())}
		return apiclient.Result(0, r.api.Delete(ctx, object, unchanged))
	}
	return apiclient.Result(timeLeft, r.api.SaveStatus(ctx, before, object))
}

// updateIdleSince sets or clears status.idleSince. timeLeft is zero for an object whose time is not counting.
func (r retentionReconciler[T]) updateIdleSince(
	ctx context.Context, object T, reader activityReader,
) (timeLeft time.Duration, expired bool, err error) {
	ttl, idleSince := retentionFields(object)
	if ttl == nil {
		*idleSince = nil
		return 0, false, nil
	}
	activity, err := reader.read(ctx, object)
	if err != nil {
		return 0, false, err
	}
	now := r.clock.Now()
	*idleSince = activity.idleSince(*idleSince, now)
	if *idleSince == nil {
		return 0, false, nil
	}
	timeLeft = (*idleSince).Add(time.Duration(*ttl) * time.Second).Sub(now)
	return timeLeft, timeLeft <= 0, nil
}
