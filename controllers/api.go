package controllers

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/record"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/pkg/engine"
)

var settingsKey = client.ObjectKey{Name: v1alpha1.SettingsName}

// api is how reconcilers read and write. Every write names the version that it was decided on, so
// a decision made on a stale cache has no effect.
type api struct {
	client.Client
	// live bypasses the cache, for decisions that no such write guards.
	live   client.Reader
	events record.EventRecorder
	// replaced has the versions that this process has just written over, which its cache may still hold.
	replaced *recent
}

func newAPI(mgr ctrl.Manager, component string) api {
	return api{mgr.GetClient(), mgr.GetAPIReader(), mgr.GetEventRecorderFor(component), &recent{}} //nolint:staticcheck // The embedded server has only core Events.
}

// observed is an object that has conditions.
type observed interface {
	client.Object
	Observed() *v1alpha1.Observation
}

// find returns nil for an object that does not exist.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, key client.ObjectKey) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// saveStatus writes the status if the object differs from what it was, and tells of what has changed.
func (a api) saveStatus(ctx context.Context, before, object observed) error {
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	err := a.replace(object, func() error { return a.Status().Update(ctx, object) })
	if err == nil {
		a.tell(before, object)
	}
	return err
}

// editMetadata writes even if the edit changes nothing, and so proves that the object is current.
func (a api) editMetadata(ctx context.Context, object client.Object, edit func()) error {
	before := object.DeepCopyObject().(client.Object)
	edit()
	err := a.replace(object, func() error {
		return a.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil {
		object.SetFinalizers(before.GetFinalizers())
		object.SetOwnerReferences(before.GetOwnerReferences())
	}
	return err
}

// replace spares the API server a write that is certain to conflict.
func (a api) replace(object client.Object, write func() error) error {
	version := [2]string{string(object.GetUID()), object.GetResourceVersion()}
	if a.replaced.has(version) {
		return apierrors.NewConflict(schema.GroupResource{}, object.GetName(), errors.New("the cache is behind"))
	}
	err := write()
	if err == nil && object.GetResourceVersion() != version[1] {
		a.replaced.add(version, time.Second)
	}
	return err
}

func (a api) removeFinalizer(ctx context.Context, object client.Object, finalizer string) error {
	if !controllerutil.ContainsFinalizer(object, finalizer) {
		return nil
	}
	return a.editMetadata(ctx, object, func() { controllerutil.RemoveFinalizer(object, finalizer) })
}

// ignoreStale passes over a write that lost to a newer version, whose event brings another reconcile.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// resultOf is the return of a Reconcile that wants the result unless it failed.
func resultOf(result ctrl.Result, err error) (ctrl.Result, error) {
	if err = ignoreStale(err); err != nil {
		return ctrl.Result{}, err
	}
	return result, nil
}

// planInputs reads what a Session's plan depends on. The plan counts only if failure then returns nil.
func (a api) planInputs(ctx context.Context, reader client.Reader, node Node, session *v1alpha1.Session) (in plan.Inputs, failure func() error) {
	var agentErr, settingsErr error
	if name := string(session.Spec.AgentName); name != "" {
		in.Agent, agentErr = find[v1alpha1.Agent](ctx, reader, client.ObjectKey{Namespace: session.Namespace, Name: name})
	}
	in.Settings, settingsErr = find[v1alpha1.Settings](ctx, reader, settingsKey)
	sources, sourcesErr := kube.Sources(ctx, a.live, node.Getenv)
	sources.Told = node.Endpoints.Cached
	in.Session, in.Sources = session, sources
	for _, name := range in.SubagentNames() {
		subagent, err := find[v1alpha1.Agent](ctx, reader, client.ObjectKey{Namespace: session.Namespace, Name: string(name)})
		in.Subagents, agentErr = append(in.Subagents, subagent), cmp.Or(agentErr, err)
	}
	return in, func() error { return errors.Join(agentErr, settingsErr, sourcesErr()) }
}

// turnsOf lists a Session's Turns by an index. They are the cache's own, and must not be changed.
func (a api) turnsOf(ctx context.Context, session client.ObjectKey, index string) ([]v1alpha1.Turn, error) {
	var turns v1alpha1.TurnList
	err := a.List(ctx, &turns, client.InNamespace(session.Namespace), client.MatchingFields{index: session.Name}, client.UnsafeDisableDeepCopy)
	return turns.Items, err
}

// sessionRequests lists the Sessions that the options select and keep accepts.
func (a api) sessionRequests(ctx context.Context, keep func(*v1alpha1.Session) bool, options ...client.ListOption) []reconcile.Request {
	var sessions v1alpha1.SessionList
	if err := a.List(ctx, &sessions, append(slices.Clip(options), client.UnsafeDisableDeepCopy)...); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Sessions could not be listed")
	}
	var requests []reconcile.Request
	for i := range sessions.Items {
		if session := &sessions.Items[i]; keep(session) {
			requests = append(requests, requestFor(session))
		}
	}
	return requests
}

// usersOf lists the Sessions that keep accepts and that have the Agent, or can delegate to it.
func (a api) usersOf(ctx context.Context, agent client.Object, keep func(*v1alpha1.Session) bool) (requests []reconcile.Request) {
	var agents v1alpha1.AgentList
	namespace, names := client.InNamespace(agent.GetNamespace()), []string{agent.GetName()}
	if err := a.List(ctx, &agents, namespace, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Agents could not be listed")
	}
	for i := range agents.Items {
		if slices.Contains(agents.Items[i].Spec.Subagents, v1alpha1.ObjectName(agent.GetName())) {
			names = append(names, agents.Items[i].Name)
		}
	}
	for _, name := range names {
		requests = append(requests, a.sessionRequests(ctx, keep, namespace, client.MatchingFields{sessionsByAgent: name})...)
	}
	return requests
}

func requestNamed(name string) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
}

// soonest returns the shorter wait, where zero means none.
func soonest(a, b time.Duration) time.Duration { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// until is never zero, which would mean no wait at all.
func until(deadline time.Time) time.Duration { return max(time.Until(deadline), time.Millisecond) }

func requestFor(object client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)}
}

func sessionOfTurn(_ context.Context, turn client.Object) []reconcile.Request {
	return []reconcile.Request{{NamespacedName: turn.(*v1alpha1.Turn).SessionKey()}}
}

func deleting(object client.Object) bool { return object.GetDeletionTimestamp() != nil }

func asProblem(err error) *engine.Error {
	p, _ := errors.AsType[*engine.Error](err)
	return p
}
