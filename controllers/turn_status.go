package controllers

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

var (
	errCancelled   = engine.Errorf(reason.Cancelled, "The Turn was cancelled. Send another Turn to go on.")
	errTurnDeleted = engine.Errorf(reason.Cancelled, "The Turn was deleted.")
)

// withdrawal says whether the user has taken the Turn back.
func withdrawal(turn *v1alpha1.Turn) *engine.Error {
	switch {
	case deleting(turn):
		return errTurnDeleted
	case turn.Spec.Cancel:
		return errCancelled
	}
	return nil
}

// startDeadline adds the second that creationTimestamp may have lost to rounding.
func startDeadline(turn *v1alpha1.Turn) time.Time {
	return turn.CreationTimestamp.Add(turn.Spec.StartTimeout.Duration + time.Second)
}

// neverToStart says whether a Turn that has not started must not start any more.
func neverToStart(turn *v1alpha1.Turn) *engine.Error {
	if outcome := withdrawal(turn); outcome != nil || time.Now().Before(startDeadline(turn)) {
		return outcome
	}
	cause := "No node agent took it."
	if waiting := meta.FindStatusCondition(turn.Status.Conditions, v1alpha1.ConditionFinished); waiting != nil {
		cause, _, _ = strings.Cut(waiting.Message, ". ")
		cause = "It waited with " + waiting.Reason + ": " + cause + "."
	}
	return engine.Errorf(reason.StartTimedOut, "The Turn did not start within its startTimeout (%s). %s Create another Turn once that is solved.",
		turn.Spec.StartTimeout.Duration, cause)
}

// markHeld shows why a Turn has not started: it waits, or it is over.
func markHeld(turn *v1alpha1.Turn, problem *engine.Error) {
	if reason.IsWait(problem.Reason) {
		markUnfinished(turn, v1alpha1.TurnPending, problem.Reason, problem.Message)
	} else {
		markFinished(turn, problem.Reason, problem.Message, time.Now())
	}
}

// project shows what the node's log knows of a Turn. An outcome that has been shown never changes.
func project(turn *v1alpha1.Turn, record *events.Turn) {
	status := &turn.Status
	status.Model, status.StartTime, status.Usage = record.Model, timestamp(record.StartedAt), usageOf(record.Totals)
	status.FirstSeq, status.LastSeq = record.FirstSeq, record.LastSeq
	status.Output, status.OutputTruncated, status.FilesChanged = record.Output, record.OutputTruncated, record.FilesChanged
	if turn.Spec.Steer {
		markSteered(turn, record.Steered, record.Engine)
	}
	switch {
	case turn.Finished():
	case record.Finished():
		markFinished(turn, record.Reason, record.Message, record.FinishedAt)
	case record.PendingApproval != nil:
		markAsking(turn, record.PendingApproval)
	case record.RateLimit != "":
		markUnfinished(turn, v1alpha1.TurnRunning, reason.RateLimited, record.RateLimit)
	default:
		markUnfinished(turn, v1alpha1.TurnRunning, reason.Running, "The agent is at work. Follow it with: piloop logs -f turn/"+turn.Name)
	}
	if record.Finished() {
		markLeftover(turn, record.Leftover)
	}
}

// markAsking shows the call that a Turn waits for a decision on.
func markAsking(turn *v1alpha1.Turn, call *events.Event) {
	message := fmt.Sprintf("The agent asks to call %s with %s\nDecide with piloop approve, or deny, -n %s turn/%s %s",
		call.Name, call.Arguments(), turn.Namespace, turn.Name, call.ID)
	markUnfinished(turn, v1alpha1.TurnRunning, reason.ApprovalPending, message)
	turn.Status.Approval = &v1alpha1.Approval{ToolUseID: call.ID, Tool: call.Name, Input: call.Arguments()}
	if input := &turn.Status.Approval.Input; len(*input) > runner.MaxOutputBytes {
		*input = clip.Middle(*input, runner.MaxOutputBytes) + "\nThis is cut. Read all of it first, in the transcript: piloop logs turn/" + turn.Name
	}
}

// markLeftover shows what is left of a finished Turn's processes.
func markLeftover(turn *v1alpha1.Turn, leftover string) {
	c := observe(&turn.Status.Observation, turn.Generation)
	c.setLeftover(leftover)
	c.setWhile(leftover != "", v1alpha1.ConditionReconciling, reason.CleanupPending, leftover)
}

// mayHaveProcesses is false for a Turn that is certain not to have started: the node adds the
// finalizer first.
func mayHaveProcesses(turn *v1alpha1.Turn) bool {
	return controllerutil.ContainsFinalizer(turn, v1alpha1.FinalizerProcesses)
}

// settled reports whether nothing more will happen to the Turn. The log of one that failed on a
// full disk is closed only later.
func settled(turn *v1alpha1.Turn) bool {
	status := &turn.Status
	return turn.Finished() && !meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionCleanupPending) &&
		(status.FirstSeq == 0 || status.LastSeq != 0)
}

func markUnfinished(turn *v1alpha1.Turn, phase v1alpha1.TurnPhase, code, message string) {
	turn.Status.Phase, turn.Status.Approval = phase, nil
	c := observe(&turn.Status.Observation, turn.Generation)
	c.set(v1alpha1.ConditionFinished, metav1.ConditionFalse, code, message)
	c.set(v1alpha1.ConditionSucceeded, metav1.ConditionUnknown, code, message)
	c.setBusy(code == reason.SessionBusy, message)
	c.setWhile(code == reason.ApprovalPending, v1alpha1.ConditionApprovalPending, code, message)
	c.setWhile(true, v1alpha1.ConditionReconciling, code, message)
}

func markFinished(turn *v1alpha1.Turn, code, message string, at time.Time) {
	turn.Status.Phase, turn.Status.FinishTime, turn.Status.Approval = terminalPhase(code), timestamp(at), nil
	succeeded := metav1.ConditionFalse
	if code == reason.Completed {
		succeeded = metav1.ConditionTrue
	}
	c := observe(&turn.Status.Observation, turn.Generation)
	c.set(v1alpha1.ConditionFinished, metav1.ConditionTrue, code, message)
	c.set(v1alpha1.ConditionSucceeded, succeeded, code, message)
	c.setBusy(false, "")
	c.setWhile(false, v1alpha1.ConditionApprovalPending, code, message)
	c.setWhile(false, v1alpha1.ConditionReconciling, code, message)
	c.setWhile(code != reason.Completed, v1alpha1.ConditionStalled, code, message)
}

func terminalPhase(code string) v1alpha1.TurnPhase {
	switch code {
	case reason.Completed:
		return v1alpha1.TurnSucceeded
	case reason.Cancelled:
		return v1alpha1.TurnCancelled
	case reason.TimedOut, reason.StartTimedOut:
		return v1alpha1.TurnTimedOut
	}
	return v1alpha1.TurnFailed
}

// timestamp rounds as the API does, so that a status that has not changed compares equal.
func timestamp(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }
