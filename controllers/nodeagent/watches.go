package nodeagent

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/internal/node/change"
)

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// onNodeChange wakes a reconciler for the objects that a change in the node affects.
func (r reconciler) onNodeChange(affected func(context.Context, change.Change) []client.ObjectKey) source.Source {
	return source.Func(func(ctx context.Context, queue queue) error {
		r.Node.OnChange(func(changed change.Change) {
			for _, key := range affected(ctx, changed) {
				if key.Name != "" {
					queue.AddAfter(reconcile.Request{NamespacedName: key}, changed.Delay)
				}
			}
		})
		return nil
	})
}

// onEndpointUpdate wakes a reconciler when the endpoint of a model has answered.
func (r reconciler) onEndpointUpdate(affected func(context.Context) []client.ObjectKey) source.Source {
	return source.Func(func(ctx context.Context, queue queue) error {
		r.Endpoints.OnUpdate(func() {
			for _, key := range affected(ctx) {
				queue.Add(reconcile.Request{NamespacedName: key})
			}
		})
		return nil
	})
}

// ifUpdate passes every creation and deletion, and the updates that the function accepts.
func ifUpdate(accepts func(before, after client.Object) bool) builder.Predicates {
	return builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return accepts(e.ObjectOld, e.ObjectNew) }})
}

func specChanged(before, after client.Object) bool {
	return before.GetGeneration() != after.GetGeneration()
}

// needsReconcile passes over the updates by which a reconciler would wake itself in a loop. A write of usage would bring the next
// at once, and bypass change.ProgressInterval. A Turn that waits for a lease gets its finalizer and loses it with each try.
func needsReconcile(before, after client.Object) bool {
	return !equality.Semantic.DeepEqual(withoutOwnWrites(before), withoutOwnWrites(after))
}

func withoutOwnWrites(object client.Object) client.Object {
	copied := object.DeepCopyObject().(client.Object)
	copied.SetResourceVersion("")
	copied.SetFinalizers(nil)
	switch copied := copied.(type) {
	case *v1alpha1.Session:
		copied.Status.Usage = nil
		copied.Status.LastSeq = 0
	case *v1alpha1.Turn:
		copied.Status.Usage = nil
	}
	return copied
}

func (r reconciler) sessionsOnNode(ctx context.Context) []client.ObjectKey {
	return index.SessionsByNode.Keys(ctx, r.api, client.ObjectKey{Name: r.Name})
}

// sessionsUsingAgent returns the Sessions that have the Agent, or can delegate to it.
func (r reconciler) sessionsUsingAgent(ctx context.Context, agent client.Object) []client.ObjectKey {
	sessions := index.SessionsByAgent.Keys(ctx, r.api, client.ObjectKeyFromObject(agent))
	var agents v1alpha1.AgentList
	if err := r.api.List(ctx, &agents, client.InNamespace(agent.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Agents could not be listed")
	}
	for i := range agents.Items {
		if other := &agents.Items[i]; slices.Contains(other.Spec.Subagents, v1alpha1.ObjectName(agent.GetName())) {
			sessions = append(sessions, index.SessionsByAgent.Keys(ctx, r.api, client.ObjectKeyFromObject(other))...)
		}
	}
	return sessions
}
