package controllers

import (
	"cmp"
	"context"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/server/heartbeat"
)

// livenessReconciler notices that a node has gone silent, and speaks for it until it returns. Its
// requests name the node, whose NodeAgent need not exist.
//
// A change of status alone does not wake it, so it cannot quarrel with a node that still writes.
type livenessReconciler struct {
	api
	heard sync.Map // From a node's name to its last pulse.
}

// pulse is a renewal of a node's Lease. It is timed by this process, so no two clocks are compared,
// and a new leader begins with full patience.
type pulse struct {
	renewed, noticed time.Time
	duration         time.Duration
}

func nodeOf(object client.Object) (name string) {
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

func (r *livenessReconciler) setup(mgr ctrl.Manager) error {
	itsNode := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		if name := nodeOf(object); name != "" {
			return []reconcile.Request{requestNamed(name)}
		}
		return nil
	})
	boundOrEdited := builder.WithPredicates(predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return nodeOf(e.ObjectOld) != nodeOf(e.ObjectNew) || e.ObjectOld.GetGeneration() != e.ObjectNew.GetGeneration()
	}})
	return ctrl.NewControllerManagedBy(mgr).Named("liveness").
		For(&v1alpha1.NodeAgent{}).
		Watches(&coordinationv1.Lease{}, itsNode).
		Watches(&v1alpha1.Session{}, itsNode, boundOrEdited).
		Watches(&v1alpha1.Turn{}, itsNode, boundOrEdited).
		WithOptions(options()).
		Complete(r)
}

func (r *livenessReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	agent, patience, err := r.listen(ctx, r, req.Name)
	if err == nil && patience == 0 { // The cache may be what is silent.
		if agent, patience, err = r.listen(ctx, r.live, req.Name); err != nil {
			r.heard.Delete(req.Name) // The node may not reach the API server either.
		}
	}
	if err != nil || patience > 0 {
		return ctrl.Result{RequeueAfter: patience}, err
	}

	absence := errNodeLost(req.Name)
	if agent == nil {
		key := heartbeat.Key(req.Name)
		err = client.IgnoreNotFound(r.Delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}))
	} else {
		absence = errNodeSilent(req.Name)
		before := agent.DeepCopy()
		observe(&agent.Status.Observation, agent.Generation).setReady(absence, "")
		err = r.saveStatus(ctx, before, agent)
	}
	if err != nil {
		return ctrl.Result{}, err
	}
	return r.standIn(ctx, req.Name, absence)
}

// listen returns how much longer the node may be silent. Once it has been declared so, only the node
// itself takes that back.
func (r *livenessReconciler) listen(ctx context.Context, reader client.Reader, node string) (*v1alpha1.NodeAgent, time.Duration, error) {
	agent, agentErr := find[v1alpha1.NodeAgent](ctx, reader, client.ObjectKey{Name: node})
	lease, leaseErr := find[coordinationv1.Lease](ctx, reader, heartbeat.Key(node))
	if err := cmp.Or(agentErr, leaseErr); err != nil {
		return nil, 0, err
	}
	known, _ := r.heard.LoadOrStore(node, pulse{noticed: time.Now(), duration: heartbeat.DefaultDuration})
	last := known.(pulse)
	if lease != nil {
		if renewed, duration := heartbeat.Last(lease); !renewed.Equal(last.renewed) {
			last = pulse{renewed, time.Now(), duration}
			r.heard.Store(node, last)
		}
	}
	if agent != nil && agent.Silent() {
		return agent, 0, nil
	}
	return agent, max(last.duration-time.Since(last.noticed), 0), nil
}
