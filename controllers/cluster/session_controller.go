package cluster

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/dependency"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
)

// sessionConditions are owned by sessionReconciler until the Session has a node.
var sessionConditions = []string{v1alpha1.ConditionReady, v1alpha1.ConditionStalled}

// sessionReconciler gives a new Session its engine and its node, and then binds the Session's Turns. It also deletes the Turns and
// children of a deleted Session. Its requests name the Session, which need not exist.
type sessionReconciler struct {
	api      apiclient.Client
	balancer balancer
	turns    turnBinder
}

func setupSession(mgr ctrl.Manager, clock clock.PassiveClock) error {
	r := &sessionReconciler{
		api:   apiclient.New(mgr, component, sessionConditions),
		turns: turnBinder{api: apiclient.New(mgr, component, turnConditions), clock: clock},
	}
	// Once a Turn is bound, only its deletion matters here.
	wasUnbound := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return nodeOf(e.ObjectOld) == "" || nodeOf(e.ObjectNew) == ""
	}}
	return apiclient.NewController(mgr, "session").
		For(&v1alpha1.Session{}).
		Watches(&v1alpha1.Session{}, apiclient.Enqueue(r.relatives)).
		Watches(&v1alpha1.Settings{}, apiclient.Enqueue(r.unboundSessions)).
		Watches(&v1alpha1.NodeAgent{}, apiclient.Enqueue(r.unboundSessions)).
		Watches(&v1alpha1.Turn{}, apiclient.EnqueueSessionOfTurn, builder.WithPredicates(wasUnbound)).
		Watches(&v1alpha1.Turn{}, apiclient.Enqueue(r.sessionsOfDependents)).
		Complete(r)
}

func (r *sessionReconciler) sessionsOfDependents(ctx context.Context, turn client.Object) (sessions []client.ObjectKey) {
	dependents, _ := index.WaitingTurnsByDependency.List(ctx, r.api, client.ObjectKeyFromObject(turn)) // A running cache cannot fail.
	for i := range dependents {
		sessions = append(sessions, dependents[i].SessionKey())
	}
	return sessions
}

func (r *sessionReconciler) unboundSessions(ctx context.Context, _ client.Object) []client.ObjectKey {
	return index.SessionsByNode.Keys(ctx, r.api, client.ObjectKey{Name: ""})
}

// relatives returns the Sessions that may wait for this one: its forks and children to be bound, and its parent to be deleted.
func (r *sessionReconciler) relatives(ctx context.Context, changed client.Object) []client.ObjectKey {
	keys := index.SessionsByOrigin.Keys(ctx, r.api, client.ObjectKeyFromObject(changed))
	if session := changed.(*v1alpha1.Session); session.Spec.Parent != nil {
		keys = append(keys, dependency.OriginKey(session))
	}
	return keys
}

func (r *sessionReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	session, err := apiclient.Find[v1alpha1.Session](ctx, r.api, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	var sessionErr error
	if session != nil {
		sessionErr = client.IgnoreNotFound(r.reconcileSession(ctx, session))
	}
	if apierrors.IsConflict(sessionErr) { // The cached Session is out of date, and its Turns must not be judged by it.
		return apiclient.Result(0, sessionErr)
	}
	// After any other failure the Turns still have to say why they wait, and to time out.
	requeueAfter, turnsErr := r.turns.bindAll(ctx, req.NamespacedName, session)
	return apiclient.Result(requeueAfter, errors.Join(sessionErr, client.IgnoreNotFound(turnsErr)))
}

// reconcileSession leaves the Session as it is stored, whether it has written to it or has failed to.
func (r *sessionReconciler) reconcileSession(ctx context.Context, session *v1alpha1.Session) error {
	if session.DeletionTimestamp != nil {
		return r.finalize(ctx, client.ObjectKeyFromObject(session))
	}
	if session.Status.NodeName != "" {
		return r.addFinalizers(ctx, session)
	}
	if tooLarge := checkSize(session); tooLarge != nil { // With finalizers, even its deletion could be too large to store.
		return r.updateStatus(ctx, session, func(*v1alpha1.Session) error { return tooLarge })
	}
	if err := r.addFinalizers(ctx, session); err != nil {
		return err
	}
	return r.updateStatus(ctx, session, func(updated *v1alpha1.Session) error { return r.bind(ctx, updated) })
}

// updateStatus stores what edit has set, and the problem that it returns.
func (r *sessionReconciler) updateStatus(ctx context.Context, session *v1alpha1.Session, edit func(*v1alpha1.Session) error) error {
	updated := session.DeepCopy()
	err := edit(updated)
	if p, ok := problem.As(err); ok {
		status.MarkNotReady(updated, p)
	} else if err != nil {
		return err
	}
	if err := r.api.SaveStatus(ctx, session, updated); err != nil {
		return err
	}
	*session = *updated
	return nil
}

func (r *sessionReconciler) addFinalizers(ctx context.Context, session *v1alpha1.Session) error {
	missing := slices.DeleteFunc(v1alpha1.SessionFinalizers(), func(name string) bool {
		return controllerutil.ContainsFinalizer(session, name)
	})
	if len(missing) == 0 {
		return nil
	}
	return r.api.PatchMetadata(ctx, session, func() { session.Finalizers = append(session.Finalizers, missing...) })
}

// bind sets the Session's id, engine and node, as far as it can.
func (r *sessionReconciler) bind(ctx context.Context, session *v1alpha1.Session) error {
	session.Status.ID = session.ID()
	if session.Origin() != "" {
		return r.bindBesideSource(ctx, session)
	}
	if err := r.pinEngine(ctx, session); err != nil {
		return err
	}
	var nodes v1alpha1.NodeAgentList
	if err := r.api.List(ctx, &nodes); err != nil {
		return err
	}
	candidates, err := candidateNodes(session, nodes.Items)
	if err != nil {
		return err
	}
	session.Status.NodeName, err = r.balancer.choose(ctx, r.api, session, candidates)
	return err
}

// bindBesideSource puts a fork or a child where its source's files are, with the engine that wrote them.
func (r *sessionReconciler) bindBesideSource(ctx context.Context, session *v1alpha1.Session) error {
	source, err := dependency.Origin(ctx, r.api, session)
	if err != nil {
		return err
	}
	session.Status.Engine = source.Status.Engine
	session.Status.NodeName = source.Status.NodeName
	return nil
}

func (r *sessionReconciler) pinEngine(ctx context.Context, session *v1alpha1.Session) error {
	if session.Status.Engine != "" {
		return nil
	}
	// The cache may not have Settings that were applied just before the Session, and the engine is chosen for good.
	settings, err := apiclient.Find[v1alpha1.Settings](ctx, r.api.Live, piloopclient.SettingsKey)
	if err != nil {
		return err
	}
	if settings == nil {
		return plan.ErrNoSettings
	}
	session.Status.Engine = settings.Spec.LoopEngine.Provider
	return nil
}

// finalize deletes the Turns and the children itself, because the embedded server has no garbage collector.
func (r *sessionReconciler) finalize(ctx context.Context, key client.ObjectKey) error {
	// With a stale cache, this could delete the Turns of a new Session that has the same name.
	session, err := apiclient.Find[v1alpha1.Session](ctx, r.api.Live, key)
	if err != nil || session == nil || session.DeletionTimestamp == nil {
		return err
	}
	if session.Status.NodeName == "" { // No node has files of it.
		if err := r.api.RemoveFinalizer(ctx, session, v1alpha1.FinalizerWorkspace); err != nil {
			return err
		}
	}
	if !controllerutil.ContainsFinalizer(session, v1alpha1.FinalizerTurns) {
		return nil
	}
	// The Turns go first, because a running Turn can make more children.
	if gone, err := r.deleteTurns(ctx, key); err != nil || !gone {
		return err
	}
	if gone, err := r.deleteChildren(ctx, key); err != nil || !gone {
		return err
	}
	return r.api.RemoveFinalizer(ctx, session, v1alpha1.FinalizerTurns)
}

func (r *sessionReconciler) deleteTurns(ctx context.Context, session client.ObjectKey) (allGone bool, err error) {
	namespace := client.InNamespace(session.Namespace)
	ofSession := client.MatchingFields{"spec.sessionName": session.Name}
	if err := r.api.DeleteAllOf(ctx, &v1alpha1.Turn{}, namespace, ofSession); err != nil {
		return false, err
	}
	var left v1alpha1.TurnList
	if err := r.api.Live.List(ctx, &left, namespace, ofSession); err != nil {
		return false, err
	}
	return len(left.Items) == 0, nil
}

func (r *sessionReconciler) deleteChildren(ctx context.Context, parent client.ObjectKey) (allGone bool, err error) {
	var children v1alpha1.SessionList
	ofParent := client.MatchingFields{"spec.parent.sessionName": parent.Name}
	if err := r.api.Live.List(ctx, &children, client.InNamespace(parent.Namespace), ofParent); err != nil {
		return false, err
	}
	for _, child := range children.Items {
		if child.DeletionTimestamp != nil {
			continue
		}
		if err := r.api.Delete(ctx, &child); client.IgnoreNotFound(err) != nil {
			return false, err
		}
	}
	return len(children.Items) == 0, nil
}
