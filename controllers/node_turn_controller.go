package controllers

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/pkg/engine"
)

// startPause keeps the write that says Running out of the way of a Turn's first request, and spares it a
// Turn that is over by then.
const startPause = 20 * time.Millisecond

var (
	errSessionStopped = engine.Errorf(reason.Cancelled, "The Turn's Session was stopped. Set its spec.stopped to false, and send another Turn to go on.")
	errProvisional    = engine.Errorf(reason.WaitingForNode, "The server was started from a shell without Pi or the model's key. Run piloop down, and start it from one that has them.")
	errGivenUp        = engine.Errorf(reason.Interrupted, "The Turn's node had been given up while it was silent. Send another Turn to go on.")
	errRecordLost     = engine.Errorf(reason.Interrupted, "The Turn had started, but the node's log has no record of it. Check the node's data directory.")
)

// nodeTurnReconciler starts and stops the Turns that are bound to this node, and owns their status.
type nodeTurnReconciler struct {
	api
	node Node
	// written spaces out the writes that only show progress, whatever has woken the reconciler.
	written recent
}

func (r *nodeTurnReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	turn, err := find[v1alpha1.Turn](ctx, r, req.NamespacedName)
	if err != nil {
		return ctrl.Result{}, err
	}
	if turn == nil || turn.Status.NodeName != r.node.Name {
		r.node.Runner.Stop(req.NamespacedName, "", errTurnDeleted)
		r.node.Runner.Withdraw(req.NamespacedName)
		r.node.Runner.Recall(req.NamespacedName)
		return ctrl.Result{}, nil
	}
	r.node.Runner.Stop(req.NamespacedName, turn.UID, errTurnDeleted)

	before := turn.DeepCopy()
	result, err := r.advance(ctx, turn)
	if err == nil && !equality.Semantic.DeepEqual(before.Status, turn.Status) {
		if pause := r.pause(before, turn); pause > 0 {
			return ctrl.Result{RequeueAfter: soonest(result.RequeueAfter, pause)}, nil
		}
		r.written.add(turn.UID, runner.ProgressInterval)
		err = r.saveStatus(ctx, before, turn)
	}
	if err == nil && (settled(turn) || deleting(turn) && turn.Status.Steered != "") { // The processes are the other Turn's.
		err = r.removeFinalizer(ctx, turn, v1alpha1.FinalizerProcesses)
	}
	return resultOf(result, err)
}

// pause says how long a change of status can wait.
func (r *nodeTurnReconciler) pause(before, turn *v1alpha1.Turn) time.Duration {
	if r.written.has(turn.UID) && onlyProgress(before, turn) {
		return runner.ProgressInterval
	}
	if started := r.node.Runner.Started(turn.Status.SessionID); !turn.Finished() && turn.Status.StartTime != nil {
		return startPause - time.Since(started)
	}
	return 0
}

func onlyProgress(before, after *v1alpha1.Turn) bool {
	was, is := before.Status.Condition(v1alpha1.ConditionFinished), after.Status.Condition(v1alpha1.ConditionFinished)
	return !after.Finished() && was.Reason == is.Reason && was.ObservedGeneration == is.ObservedGeneration &&
		ptr.Equal(before.Status.Approval, after.Status.Approval)
}

// advance moves the Turn on as far as it can go now, and sets its status to match.
func (r *nodeTurnReconciler) advance(ctx context.Context, turn *v1alpha1.Turn) (ctrl.Result, error) {
	key := client.ObjectKeyFromObject(turn)
	if turn.Finished() { // It can still be running only if the controller has spoken for this node.
		r.node.Runner.Stop(key, "", errGivenUp)
	}
	if settled(turn) && !mayHaveProcesses(turn) {
		r.node.Runner.Withdraw(key)
		observe(&turn.Status.Observation, turn.Generation)
		return ctrl.Result{}, nil
	}
	record, err := r.node.Runner.Turn(ctx, turn.Status.SessionID, turn.UID)
	if err != nil {
		return ctrl.Result{}, err
	}
	if record != nil {
		project(turn, record)
		r.passOnDecision(turn)
		return ctrl.Result{}, r.stopIfAsked(ctx, turn)
	}

	if turn.Status.LastSeq == 0 {
		turn.Status.FirstSeq = 0 // Whatever events it had are gone, with its Session or with the log.
	}
	if turn.Finished() {
		r.node.Runner.Withdraw(key)
		markLeftover(turn, "")
		return ctrl.Result{}, nil
	}

	problem, err := r.start(ctx, turn)
	if err != nil {
		return ctrl.Result{}, err
	}
	started, err := r.steeredMeanwhile(ctx, turn, problem)
	if err != nil {
		return ctrl.Result{}, err
	}
	if problem == nil || started {
		return r.advance(ctx, turn)
	}
	if problem.Reason != reason.NodeAtCapacity {
		r.node.Runner.Withdraw(key)
	}
	markHeld(turn, problem)
	wait := until(startDeadline(turn))
	if unannounced(problem) {
		wait = min(wait, pollInterval)
	}
	return ctrl.Result{RequeueAfter: wait}, nil
}

func (r *nodeTurnReconciler) passOnDecision(turn *v1alpha1.Turn) {
	if d := turn.Spec.Decision; d != nil {
		r.node.Runner.Decide(turn.Status.SessionID, turn.UID, d.ToolUseID, engine.Decision{Allowed: d.Result == v1alpha1.Allow, Message: d.Message})
	}
}

func (r *nodeTurnReconciler) stopIfAsked(ctx context.Context, turn *v1alpha1.Turn) error {
	if host := turn.Status.Steered; host != "" {
		if turn.Spec.Cancel && !turn.Finished() {
			r.node.Runner.Stop(client.ObjectKey{Namespace: turn.Namespace, Name: host}, "", errCancelled)
		}
		return nil
	}
	outcome := withdrawal(turn)
	if outcome == nil && !turn.Finished() {
		session, err := find[v1alpha1.Session](ctx, r, turn.SessionKey())
		if err == nil && cmp.Or(sessionGone(turn, session), sessionStopped(session)) != nil {
			session, err = find[v1alpha1.Session](ctx, r.live, turn.SessionKey()) // The cache may be behind the Turn.
		}
		if err != nil {
			return err
		}
		if outcome = sessionGone(turn, session); outcome == nil && session.Spec.Stopped {
			outcome = errSessionStopped
		}
	}
	if outcome != nil {
		r.node.Runner.Stop(client.ObjectKeyFromObject(turn), "", outcome)
	}
	return nil
}
