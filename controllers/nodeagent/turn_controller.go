package nodeagent

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/controllers/status"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/text/printable"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// turnConditions are owned by turnReconciler once the Turn is bound to its node.
var turnConditions = slices.Concat(status.TurnProgress, []string{
	v1alpha1.ConditionApprovalPending, v1alpha1.ConditionCleanupPending, v1alpha1.ConditionSteered,
})

var (
	errSessionStopped = problem.New(reason.Cancelled,
		"The Turn's Session was stopped. Set its spec.stopped to false, and send another Turn to go on.")
	errNodeLost = problem.New(reason.Interrupted, "The Turn's node had been given up while it was silent. Send another Turn to go on.")
)

// turnReconciler starts and stops the Turns that are bound to this node, and writes their status.
type turnReconciler struct {
	reconciler
	// watcher follows the Turns of children, which are in the cache only once they are bound.
	watcher *piloopclient.Client
}

func (r *turnReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if err := r.awaitRecovery(ctx); err != nil {
		return ctrl.Result{}, err
	}
	key := req.NamespacedName
	turn, err := apiclient.Find[v1alpha1.Turn](ctx, r.api, key)
	if err != nil {
		return ctrl.Result{}, err
	}
	if turn == nil || turn.Status.NodeName != r.Name {
		r.Node.StopTurn(key, status.ErrTurnDeleted)
		r.stopWaiting(key)
		return ctrl.Result{}, nil
	}
	r.Node.StopTurnsExcept(key, turn.UID, status.ErrTurnDeleted)

	before := turn.DeepCopy()
	requeueAfter, err := r.advance(ctx, turn)
	if err != nil {
		return apiclient.Result(0, err)
	}
	if err := r.api.SaveStatus(ctx, before, turn); err != nil {
		return apiclient.Result(0, err)
	}
	if !needsFinalizer(turn) {
		err = r.api.RemoveFinalizer(ctx, turn, v1alpha1.FinalizerProcesses)
	}
	return apiclient.Result(requeueAfter, err)
}

// needsFinalizer reports whether the Turn may have processes, or has a steering prompt on offer that can be taken at any moment.
// A Turn that merely waits must not keep the finalizer: if its node went silent, nobody could cancel or delete it.
func needsFinalizer(turn *v1alpha1.Turn) bool {
	switch {
	case status.Settled(turn):
		return false
	case turn.Status.StartTime == nil:
		return turn.Status.Condition(v1alpha1.ConditionFinished).Reason == reason.SteerPending
	case turn.Status.Steered != "": // The processes belong to the Turn that it went into.
		return turn.DeletionTimestamp == nil
	}
	return true
}

// advance moves the Turn on as far as it can go now, and sets its status to match.
func (r *turnReconciler) advance(ctx context.Context, turn *v1alpha1.Turn) (requeueAfter time.Duration, err error) {
	key := client.ObjectKeyFromObject(turn)
	status.Observe(turn)
	if turn.Finished() {
		// If the controller has ended this Turn while the node was silent, the Turn may still be running here.
		r.Node.StopTurn(key, errNodeLost)
		r.stopWaiting(key)
		if status.Settled(turn) && !status.MayHaveProcesses(turn) {
			return 0, r.completeSettled(ctx, turn)
		}
	}

	record, err := r.Node.Record(ctx, turn.UID)
	if err != nil {
		return 0, err
	}
	if record != nil {
		return 0, r.follow(ctx, turn, record)
	}
	if turn.Status.LastSeq == 0 {
		// The log does not have this Turn, so its last event will never be stored. status.Settled must not wait for that event.
		turn.Status.FirstSeq = 0
	}
	if turn.Finished() {
		status.MarkLeftover(turn, "")
		return 0, nil
	}
	return r.startOrWait(ctx, turn)
}

// completeSettled adds a count of changes that has come after the outcome. It also repairs an output that an earlier version stored.
func (r *turnReconciler) completeSettled(ctx context.Context, turn *v1alpha1.Turn) error {
	turn.Status.Output = printable.Text(turn.Status.Output)
	if turn.Status.FilesChanged != nil || turn.Status.FirstSeq == 0 {
		return nil
	}
	record, err := r.Node.Record(ctx, turn.UID)
	if record != nil {
		turn.Status.FilesChanged = record.FilesChanged
	}
	return err
}

// startOrWait is advance for a Turn that the node has no record of.
func (r *turnReconciler) startOrWait(ctx context.Context, turn *v1alpha1.Turn) (requeueAfter time.Duration, err error) {
	key := client.ObjectKeyFromObject(turn)
	startErr := r.start(ctx, turn)
	r.leaveOtherQueues(key, startErr)
	p, isProblem := problem.As(startErr)
	if startErr != nil && !isProblem {
		return 0, startErr
	}

	// Even with a problem there may be a record now, if the running Turn has just taken this one's prompt.
	record, err := r.Node.Record(ctx, turn.UID)
	if err != nil {
		return 0, err
	}
	if record != nil {
		return 0, r.follow(ctx, turn, record)
	}
	if !isProblem { // The Turn has started, but its record was removed with its Session. The controller deletes the Turn.
		return 0, nil
	}

	status.MarkNotStarted(turn, p, r.Clock.Now())
	if turn.Finished() {
		return 0, nil
	}
	recheck := r.rechecks.after(key, isUnwatched(p.Reason) || r.mayWaitForLease(ctx, turn, p))
	return apiclient.Sooner(recheck, status.TimeLeftToStart(turn, r.Clock.Now())), nil
}

// leaveOtherQueues takes a Turn out of the queue for slots and out of the running Turn's inbox, unless it waits there.
func (r *turnReconciler) leaveOtherQueues(key client.ObjectKey, startErr error) {
	if apierrors.IsConflict(startErr) { // The cache was behind, so the Turn keeps its places for the retry.
		return
	}
	if !problem.Is(startErr, reason.NodeAtCapacity) {
		r.Node.LeaveQueue(key)
	}
	if !problem.Is(startErr, reason.SteerPending) {
		r.Node.WithdrawSteering(key)
	}
}

// mayWaitForLease reports whether something other than an earlier Turn has the Session. It may be another owner, who sends no event.
func (r *turnReconciler) mayWaitForLease(ctx context.Context, turn *v1alpha1.Turn, p *problem.Problem) bool {
	return p.Reason == reason.SessionBusy && r.checkFirstInSession(ctx, turn) == nil
}

// stopWaiting forgets a Turn that will never start.
func (r *turnReconciler) stopWaiting(key client.ObjectKey) {
	r.Node.LeaveQueue(key)
	r.Node.WithdrawSteering(key)
	r.rechecks.forget(key)
}

// follow shows how a Turn that has started stands, and passes the user's wishes on to it.
func (r *turnReconciler) follow(ctx context.Context, turn *v1alpha1.Turn, record *events.TurnRecord) error {
	status.ProjectTurn(turn, record)
	if turn.Finished() {
		return nil
	}
	if decision := turn.Spec.Decision; decision != nil {
		r.Node.Decide(turn.UID, decision.ToolUseID, engine.Decision{Allowed: decision.Result == v1alpha1.Allow, Message: decision.Message})
	}
	if record.Steered != "" { // Cancelling it cancels the Turn that it went into. Deleting it does not.
		if turn.Spec.Cancel {
			r.Node.StopTurn(client.ObjectKey{Namespace: turn.Namespace, Name: record.Steered}, status.ErrTurnCancelled)
		}
		return nil
	}

	err := r.checkMayGoOn(ctx, turn)
	if _, mustStop := problem.As(err); mustStop {
		r.Node.StopTurn(client.ObjectKeyFromObject(turn), err)
		return nil
	}
	return err
}

// checkMayGoOn returns a problem if the user has ended a running Turn or its Session.
func (r *turnReconciler) checkMayGoOn(ctx context.Context, turn *v1alpha1.Turn) error {
	if err := status.CheckNotCancelled(turn); err != nil {
		return err
	}
	cached, err := sessionOf(ctx, r.api, turn)
	if err == nil && !cached.Spec.Stopped {
		return nil
	}
	// The cached Session may be older than the one that the Turn was started with.
	live, err := sessionOf(ctx, r.api.Live, turn)
	if err != nil {
		return err
	}
	if live.Spec.Stopped {
		return errSessionStopped
	}
	return nil
}

// sessionOf returns the Session that the Turn was bound to, or a problem if that Session has been deleted.
func sessionOf(ctx context.Context, reader client.Reader, turn *v1alpha1.Turn) (*v1alpha1.Session, error) {
	found, err := apiclient.Find[v1alpha1.Session](ctx, reader, turn.SessionKey())
	if err != nil {
		return nil, err
	}
	if found == nil || found.DeletionTimestamp != nil || found.ID() != turn.Status.SessionID {
		return nil, session.ErrDeleted
	}
	return found, nil
}
