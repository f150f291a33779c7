package controllers

import (
	"cmp"
	"context"
	"slices"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/plan"
)

// sessionReconciler gives a new Session its engine and its node, and deletes the Turns of a deleted
// one. Until the Session has a node it owns the whole status.
type sessionReconciler struct {
	api
	balancer balancer
}

func (r *sessionReconciler) setup(mgr ctrl.Manager) error {
	isUnbound := func(session *v1alpha1.Session) bool { return session.Status.NodeName == "" }
	unbound := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return r.sessionRequests(ctx, isUnbound)
	})
	notUpdates := predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }}
	return ctrl.NewControllerManagedBy(mgr).Named("session").
		For(&v1alpha1.Session{}).
		Watches(&v1alpha1.Session{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, source client.Object) []reconcile.Request {
			requests := r.sessionRequests(ctx, isUnbound, client.InNamespace(source.GetNamespace()), client.MatchingFields{sessionsBySource: source.GetName()})
			if child := source.(*v1alpha1.Session); child.Spec.Parent != nil { // A deleted parent waits for it to go.
				requests = append(requests, reconcile.Request{NamespacedName: sourceKey(child)})
			}
			return requests
		})).
		Watches(&v1alpha1.Settings{}, unbound).
		Watches(&v1alpha1.NodeAgent{}, unbound).
		Watches(&v1alpha1.Turn{}, handler.EnqueueRequestsFromMapFunc(sessionOfTurn), builder.WithPredicates(notUpdates)).
		WithOptions(options()).
		Complete(r)
}

func (r *sessionReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	session, err := find[v1alpha1.Session](ctx, r, req.NamespacedName)
	switch {
	case session == nil:
	case deleting(session):
		err = r.finalize(ctx, req.NamespacedName)
	default:
		if err = r.addFinalizers(ctx, session); err == nil && session.Status.NodeName == "" {
			err = r.bind(ctx, session)
		}
	}
	return resultOf(ctrl.Result{}, err)
}

func (r *sessionReconciler) addFinalizers(ctx context.Context, session *v1alpha1.Session) error {
	missing := slices.DeleteFunc(v1alpha1.SessionFinalizers(), func(name string) bool { return controllerutil.ContainsFinalizer(session, name) })
	if len(missing) == 0 {
		return nil
	}
	return r.editMetadata(ctx, session, func() { session.Finalizers = append(session.Finalizers, missing...) })
}

func (r *sessionReconciler) bind(ctx context.Context, session *v1alpha1.Session) error {
	// Live, because Settings that were applied just before the Session decide its engine for good.
	settings, err := find[v1alpha1.Settings](ctx, r.live, settingsKey)
	if err != nil {
		return err
	}
	var nodes v1alpha1.NodeAgentList
	if err := r.List(ctx, &nodes); err != nil {
		return err
	}

	before, status := session.DeepCopy(), &session.Status
	status.ID = session.ID()
	if session.Origin() != "" {
		return r.bindFork(ctx, before, session)
	}
	if settings != nil {
		status.Engine = cmp.Or(status.Engine, settings.Spec.LoopEngine.Provider)
	}
	candidates, problem := candidatesFor(session, nodes.Items)
	if status.Engine == "" {
		problem = plan.NoSettings
	}
	if problem != nil {
		observe(&status.Observation, session.Generation).setReady(problem, "")
	} else if status.NodeName, err = r.balancer.choose(ctx, r.api, session, candidates); err != nil {
		return err
	}
	return r.saveStatus(ctx, before, session)
}

// bindFork puts a fork or a child where its source's files are, with the engine that wrote them.
func (r *sessionReconciler) bindFork(ctx context.Context, before, session *v1alpha1.Session) error {
	source, err := find[v1alpha1.Session](ctx, r, sourceKey(session))
	if err != nil {
		return err
	}
	if problem := forkable(session, source); problem != nil {
		observe(&session.Status.Observation, session.Generation).setReady(problem, "")
	} else {
		session.Status.Engine, session.Status.NodeName = source.Status.Engine, source.Status.NodeName
	}
	return r.saveStatus(ctx, before, session)
}

// finalize deletes the Turns and the children itself, because the embedded server has no garbage collector.
func (r *sessionReconciler) finalize(ctx context.Context, key client.ObjectKey) error {
	// Live, or a stale cache could delete the Turns of a new Session with the same name.
	session, err := find[v1alpha1.Session](ctx, r.live, key)
	if session == nil || !deleting(session) {
		return err
	}
	if session.Status.NodeName == "" {
		if err := r.removeFinalizer(ctx, session, v1alpha1.FinalizerWorkspace); err != nil {
			return err
		}
	}
	if !controllerutil.ContainsFinalizer(session, v1alpha1.FinalizerTurns) {
		return nil
	}

	namespace, its := client.InNamespace(key.Namespace), client.MatchingFields{"spec.sessionName": key.Name}
	if err := r.DeleteAllOf(ctx, &v1alpha1.Turn{}, namespace, its); err != nil {
		return err
	}
	var left v1alpha1.TurnList
	if err := r.live.List(ctx, &left, namespace, its); err != nil || len(left.Items) > 0 {
		return err
	}
	// Only now, since a Turn that runs can make more.
	var children v1alpha1.SessionList
	err = r.live.List(ctx, &children, namespace, client.MatchingFields{"spec.parent.sessionName": key.Name})
	for i := range children.Items {
		if child := &children.Items[i]; !deleting(child) {
			err = cmp.Or(err, client.IgnoreNotFound(r.Delete(ctx, child)))
		}
	}
	if err != nil || len(children.Items) > 0 {
		return err
	}
	return r.removeFinalizer(ctx, session, v1alpha1.FinalizerTurns)
}
