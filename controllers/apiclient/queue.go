package apiclient

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
)

const (
	// workers is how many objects a controller reconciles at once. They mostly wait for the API server.
	workers = 8

	// A failed reconcile is retried within seconds, so that status catches up soon after an outage.
	firstRetryDelay = 5 * time.Millisecond
	maxRetryDelay   = 5 * time.Second
	// conflictRetryDelay gives the cache time to get the version that a write has lost to.
	conflictRetryDelay = 100 * time.Millisecond
)

// NewController begins a controller with piloop's defaults.
func NewController(mgr ctrl.Manager, name string) *builder.Builder {
	return ctrl.NewControllerManagedBy(mgr).Named(name).WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetryDelay, maxRetryDelay),
	})
}

// Result is what a Reconcile returns. A requeueAfter of zero means that only an event brings the next reconcile.
// A write that has lost to a newer version or to a deletion is routine, and is not reported as an error.
func Result(requeueAfter time.Duration, err error) (ctrl.Result, error) {
	switch {
	case apierrors.IsConflict(err):
		return ctrl.Result{RequeueAfter: conflictRetryDelay}, nil
	case client.IgnoreNotFound(err) != nil:
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: requeueAfter}, nil
}

// Sooner returns the shorter of two values for requeueAfter.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// Enqueue returns an event handler that reconciles the objects that a changed object affects.
func Enqueue(affected func(ctx context.Context, changed client.Object) []client.ObjectKey) handler.EventHandler {
	return handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
		for _, key := range affected(ctx, changed) {
			requests = append(requests, reconcile.Request{NamespacedName: key})
		}
		return requests
	})
}

// EnqueueKey returns an event handler that reconciles one object, whatever has changed.
func EnqueueKey(key client.ObjectKey) handler.EventHandler {
	return Enqueue(func(context.Context, client.Object) []client.ObjectKey { return []client.ObjectKey{key} })
}

// EnqueueSessionOfTurn is an event handler that reconciles the Session of a changed Turn.
var EnqueueSessionOfTurn = Enqueue(func(_ context.Context, turn client.Object) []client.ObjectKey {
	return []client.ObjectKey{turn.(*v1alpha1.Turn).SessionKey()}
})
