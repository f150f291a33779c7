package controllers

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/pkg/engine"
)

// pollInterval is how often a Session looks again at what no event announces: a repaired file,
// another owner's lease, the source of a fork.
const pollInterval = time.Second

// nodeSessionReconciler owns the status of the Sessions on this node, and removes their files and
// events when they are deleted.
type nodeSessionReconciler struct {
	api
	node Node
}

func (r *nodeSessionReconciler) setup(mgr ctrl.Manager) error {
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) []reconcile.Request {
		return r.sessionRequests(ctx, r.node.holds)
	})
	return ctrl.NewControllerManagedBy(mgr).Named("node-session").
		For(&v1alpha1.Session{}).
		Watches(&v1alpha1.Settings{}, all, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&v1alpha1.NodeAgent{}, all, builder.WithPredicates(predicate.Funcs{UpdateFunc: checksChanged})).
		Watches(&v1alpha1.Agent{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, agent client.Object) []reconcile.Request {
			return r.usersOf(ctx, agent, r.node.holds)
		})).
		Watches(&v1alpha1.Turn{}, handler.EnqueueRequestsFromMapFunc(sessionOfTurn), builder.WithPredicates(conditionsChanged)).
		WatchesRawSource(r.node.changes(func(_ context.Context, change runner.Change) []reconcile.Request {
			return []reconcile.Request{{NamespacedName: change.Session}}
		})).
		WithOptions(options()).
		Complete(r)
}

// conditionsChanged passes over the writes that lead up to a Turn's start. They change nothing in its
// Session, and a reconcile would compete with the next.
var conditionsChanged = predicate.Funcs{
	// A node in a cluster first sees a Turn when that is bound, perhaps after a wait.
	CreateFunc: func(e event.CreateEvent) bool { return len(e.Object.(*v1alpha1.Turn).Status.Conditions) > 0 },
	UpdateFunc: func(e event.UpdateEvent) bool {
		return !equality.Semantic.DeepEqual(e.ObjectOld.(*v1alpha1.Turn).Status.Conditions, e.ObjectNew.(*v1alpha1.Turn).Status.Conditions)
	},
}

func checksChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*v1alpha1.NodeAgent).Status, e.ObjectNew.(*v1alpha1.NodeAgent).Status
	return !slices.Equal(before.Engines, after.Engines) || !equality.Semantic.DeepEqual(before.Models, after.Models)
}

func (n Node) holds(session *v1alpha1.Session) bool { return session.Status.NodeName == n.Name }

func (r *nodeSessionReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	session, err := find[v1alpha1.Session](ctx, r, req.NamespacedName)
	if session == nil || !r.node.holds(session) {
		return ctrl.Result{}, err
	}
	var undeleted *engine.Error
	if deleting(session) {
		if undeleted = r.node.Runner.DeleteSession(session.ID()); undeleted == nil {
			return resultOf(ctrl.Result{}, r.removeFinalizer(ctx, session, v1alpha1.FinalizerWorkspace))
		}
	}

	before := session.DeepCopy()
	unfinished, err := r.turnsOf(ctx, req.NamespacedName, unfinishedTurnsBySession)
	if err != nil {
		return ctrl.Result{}, err
	}
	poll, err := r.describe(ctx, session, unfinished, undeleted)
	if err != nil {
		return ctrl.Result{}, err
	}
	if pause := r.rightOfWay(session, unfinished); pause > 0 {
		return ctrl.Result{RequeueAfter: pause}, nil
	}
	var result ctrl.Result
	if poll {
		result.RequeueAfter = pollInterval
	}
	return resultOf(result, r.saveStatus(ctx, before, session))
}

// rightOfWay says how long the Session's status should wait for one of its Turns, which is starting or
// whose outcome is being written. Someone waits for those, and a write would compete with them.
func (r *nodeSessionReconciler) rightOfWay(session *v1alpha1.Session, unfinished []v1alpha1.Turn) time.Duration {
	if started := r.node.Runner.Started(session.ID()); !started.IsZero() {
		return max(runner.ProgressInterval-time.Since(started), 0)
	}
	if slices.ContainsFunc(unfinished, func(turn v1alpha1.Turn) bool { // One that is over at once never says Running.
		return turn.Status.Phase == v1alpha1.TurnRunning || mayHaveProcesses(&turn) && len(turn.Status.Conditions) == 0
	}) {
		return runner.ProgressInterval
	}
	return 0
}

// unannounced reports whether no event will tell of the problem's end, since nobody watches Secrets
// and ConfigMaps.
func unannounced(problem *engine.Error) bool {
	return problem != nil && slices.Contains([]string{reason.SecretNotFound, reason.ConfigMapNotFound, reason.AccessDenied}, problem.Reason)
}

// describe sets the status, and reports whether it shows something that has to be polled.
func (r *nodeSessionReconciler) describe(ctx context.Context, session *v1alpha1.Session, unfinished []v1alpha1.Turn, undeleted *engine.Error) (poll bool, err error) {
	unfurnished := undeleted
	if undeleted == nil {
		if unfurnished, err = r.furnish(ctx, r.node, session); err != nil {
			return false, err
		}
	}
	state, err := r.node.Runner.Session(ctx, session.ID(), session.Status.Engine)
	if err != nil {
		return false, err
	}
	planned, obstacle, err := r.foresee(ctx, session, state)
	if err != nil {
		return false, err
	}

	status := &session.Status
	if unfurnished == runner.ErrSessionLost { // The status is all that is left of it.
		state.Continuity = engine.Continuity{Reason: unfurnished.Reason, Message: unfurnished.Message}
	} else {
		status.Usage = usageOf(state.Totals)
	}
	if unfurnished == nil {
		status.WorkDir, status.Repositories = state.WorkDir, repositoriesOf(state.Layout)
	}
	// A subagent's Session takes no Turn once its parent has stopped waiting.
	stopped := session.Spec.Stopped || session.Spec.Parent != nil && !r.node.Runner.Awaits(client.ObjectKeyFromObject(session))
	if unfurnished == runner.ErrUnwanted {
		unfurnished, stopped = nil, true
	}
	status.Phase = sessionPhase(session, state, stopped)
	onNode := cmp.Or(impediment(state), unfurnished)
	var outlook *plan.Plan
	if onNode == nil && obstacle == nil && !stopped {
		outlook = &planned
	}
	// A standby's start would slow the write of the last Turn's outcome, and no other Turn waits for it.
	if concluding := len(unfinished) == 1 && unfinished[0].Status.Phase == v1alpha1.TurnRunning; !concluding {
		r.node.Runner.Expect(session.ID(), outlook)
	}

	c, held := observe(&status.Observation, session.Generation), firstHeld(unfinished)
	if undeleted != nil && undeleted.Reason == reason.SessionBusy {
		held = undeleted.Message
	}
	c.setBusy(held != "", held)
	c.setLeftover(state.Leftover)
	c.setContinuity(state.Continuity)
	c.setReady(cmp.Or(onNode, obstacle), "The Session takes Turns.")
	if stopped && onNode == nil {
		// It is not ready, but kstatus would read Ready=False as a change that is still under way.
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionReady)
		meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionStalled)
	}
	return onNode != nil || !stopped && unannounced(obstacle), nil //nolint:nilerr // A problem is shown, and is no failure to reconcile.
}

func sessionPhase(session *v1alpha1.Session, state runner.SessionState, stopped bool) v1alpha1.SessionPhase {
	switch {
	case state.Running:
		return v1alpha1.SessionRunning
	case stopped:
		return v1alpha1.SessionStopped
	case session.Status.WorkDir == "":
		return v1alpha1.SessionPending
	}
	return v1alpha1.SessionIdle
}

// impediment says what earlier Turns have left in the way of the next.
func impediment(state runner.SessionState) *engine.Error {
	switch {
	case state.Leftover != "":
		return &engine.Error{Reason: reason.CleanupPending, Message: state.Leftover}
	case state.Continuity.Reason == reason.ResumeRefused:
		return &engine.Error{Reason: reason.ResumeRefused, Message: state.Continuity.Message}
	}
	return nil
}

// foresee says how the Session's next Turn would run, or what would hold it back or fail it.
func (r *nodeSessionReconciler) foresee(ctx context.Context, session *v1alpha1.Session, state runner.SessionState) (plan.Plan, *engine.Error, error) {
	inputs, failure := r.planInputs(ctx, r, r.node, session)
	planned, problem := plan.Turn(inputs)
	agent, err := find[v1alpha1.NodeAgent](ctx, r, client.ObjectKey{Name: r.node.Name})
	problem = cmp.Or(problem, problemIn(engineCheck(agent, session.Status.Engine)), asProblem(r.node.Runner.Workspaces.CheckConfinement(planned.Sandbox)))
	if !state.Running { // A running Turn's last request may be past the budget and still end well.
		problem = cmp.Or(problem, planned.Budget.Reached(state.Totals))
	}
	return planned, problem, cmp.Or(failure(), err)
}

func repositoriesOf(layout *workspace.Layout) (all []v1alpha1.RepositoryStatus) {
	if layout != nil {
		for _, checkout := range layout.Repositories {
			all = append(all, v1alpha1.RepositoryStatus{Name: checkout.Name, Commit: checkout.Commit, Missing: checkout.Missing})
		}
	}
	return all
}

// firstHeld describes the first Turn that shows SessionBusy, if one does.
func firstHeld(turns []v1alpha1.Turn) string {
	var first *v1alpha1.Turn
	for i := range turns {
		if meta.IsStatusConditionTrue(turns[i].Status.Conditions, v1alpha1.ConditionSessionBusy) && (first == nil || turns[i].Status.Order < first.Status.Order) {
			first = &turns[i]
		}
	}
	if first == nil {
		return ""
	}
	return fmt.Sprintf("Turn %q is held back. %s", first.Name, meta.FindStatusCondition(first.Status.Conditions, v1alpha1.ConditionSessionBusy).Message)
}
