package cluster

import (
	"context"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/server/heartbeat"
)

// livenessConditions are owned by livenessReconciler on a silent or lost node's NodeAgent, Sessions and Turns.
var livenessConditions = slices.Concat(status.TurnProgress, []string{
	v1alpha1.ConditionReady, v1alpha1.ConditionContinuity, v1alpha1.ConditionCleanupPending, v1alpha1.ConditionApprovalPending,
})

// livenessReconciler notices that a node has gone silent, and writes the node's statuses until it returns. Its requests name the
// node, whose NodeAgent need not exist.
type livenessReconciler struct {
	api          apiclient.Client
	clock        clock.PassiveClock
	lastRenewals sync.Map // From a node's name to a renewal.
}

// renewal is the last known renewal of a node's Lease. Its age counts from when this process saw it. So no two machines' clocks
// are compared, and a new leader gives every node its whole duration.
type renewal struct {
	renewedAt time.Time
	seenAt    time.Time
	duration  time.Duration
}

// SetupLiveness adds the reconciler that is needed where a node agent can fail while the controller runs.
func SetupLiveness(mgr ctrl.Manager, clock clock.PassiveClock) error {
	itsNode := apiclient.Enqueue(func(_ context.Context, object client.Object) []client.ObjectKey {
		if name := nodeOf(object); name != "" {
			return []client.ObjectKey{{Name: name}}
		}
		return nil
	})
	// A change of status alone does not pass, or this reconciler and a node that still writes would keep undoing each other.
	boundOrEdited := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return nodeOf(e.ObjectOld) != nodeOf(e.ObjectNew) || e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration()
	}})
	return apiclient.NewController(mgr, "liveness").
		For(&v1alpha1.NodeAgent{}).
		Watches(&coordinationv1.Lease{}, itsNode).
		Watches(&v1alpha1.Session{}, itsNode, boundOrEdited).
		Watches(&v1alpha1.Turn{}, itsNode, boundOrEdited).
		Complete(&livenessReconciler{api: apiclient.New(mgr, component, livenessConditions), clock: clock})
}

func nodeOf(object client.Object) string {
	switch object := object.(type) {
	case *v1alpha1.Session:
		return object.Status.NodeName
	case *v1alpha1.Turn:
		return object.Status.NodeName
	case *coordinationv1.Lease:
		if name, found := heartbeat.NodeOf(object); found {
			return name
		}
	}
	return ""
}

func (r *livenessReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	node := req.Name
	_, timeLeft, err := r.readLease(ctx, r.api, node)
	if err != nil || timeLeft > 0 {
		return apiclient.Result(timeLeft, err)
	}
	// It may be the cache that is behind, so ask the API server.
	agent, timeLeft, err := r.readLease(ctx, r.api.Live, node)
	if err != nil {
		r.lastRenewals.Delete(node) // The node may not reach the API server either, so its time starts again.
	}
	if err != nil || timeLeft > 0 {
		return apiclient.Result(timeLeft, err)
	}

	absence := status.Absence{Node: node, Lost: agent == nil}
	if absence.Lost {
		err = r.deleteLease(ctx, node)
	} else {
		before := agent.DeepCopy()
		status.MarkNotReady(agent, absence.Problem())
		err = r.api.SaveStatus(ctx, before, agent)
	}
	if err != nil {
		return apiclient.Result(0, err)
	}
	return apiclient.Result(r.showAbsence(ctx, absence))
}

// readLease returns the NodeAgent, which may be nil, and how much longer the node may go without a renewal. Once a node has been
// marked as silent, only the node itself clears that.
func (r *livenessReconciler) readLease(ctx context.Context, reader client.Reader, node string) (*v1alpha1.NodeAgent, time.Duration, error) {
	agent, err := apiclient.Find[v1alpha1.NodeAgent](ctx, reader, client.ObjectKey{Name: node})
	if err != nil {
		return nil, 0, err
	}
	lease, err := apiclient.Find[coordinationv1.Lease](ctx, reader, heartbeat.Key(node))
	if err != nil {
		return nil, 0, err
	}
	last := r.noteRenewal(node, lease)
	if agent != nil && agent.Silent() {
		return agent, 0, nil
	}
	return agent, max(last.duration-r.clock.Since(last.seenAt), 0), nil
}

// noteRenewal returns the node's last renewal, given its Lease, which may be nil.
func (r *livenessReconciler) noteRenewal(node string, lease *coordinationv1.Lease) renewal {
	known, _ := r.lastRenewals.LoadOrStore(node, renewal{seenAt: r.clock.Now(), duration: heartbeat.DefaultDuration})
	last := known.(renewal)
	if lease == nil {
		return last
	}
	if renewedAt, duration := heartbeat.LastRenewal(lease); !renewedAt.Equal(last.renewedAt) {
		last = renewal{renewedAt: renewedAt, seenAt: r.clock.Now(), duration: duration}
		r.lastRenewals.Store(node, last)
	}
	return last
}

func (r *livenessReconciler) deleteLease(ctx context.Context, node string) error {
	key := heartbeat.Key(node)
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	return client.IgnoreNotFound(r.api.Delete(ctx, lease))
}
