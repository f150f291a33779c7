package status

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

// The ways in which a user ends a Turn.
var (
	ErrTurnCancelled = problem.New(reason.Cancelled, "The Turn was cancelled. Send another Turn to go on.")
	ErrTurnDeleted   = problem.New(reason.Cancelled, "The Turn was deleted.")
)

// CheckNotCancelled returns a problem if the user has cancelled or deleted the Turn.
func CheckNotCancelled(turn *v1alpha1.Turn) error {
	switch {
	case turn.DeletionTimestamp != nil:
		return ErrTurnDeleted
	case turn.Spec.Cancel:
		return ErrTurnCancelled
	}
	return nil
}

// CheckMayStillStart returns a problem if a Turn that has not started must never start.
func CheckMayStillStart(turn *v1alpha1.Turn, now time.Time) error {
	if err := CheckNotCancelled(turn); err != nil {
		return err
	}
	if now.Before(startDeadline(turn)) {
		return nil
	}
	cause := "No node agent took it."
	if waiting := meta.FindStatusCondition(turn.Status.Conditions, v1alpha1.ConditionFinished); waiting != nil {
		firstSentence, _, _ := strings.Cut(waiting.Message, ". ")
		cause = "It waited with " + waiting.Reason + ": " + firstSentence + "."
	}
	return problem.New(reason.StartTimedOut,
		"The Turn did not start within its startTimeout (%s). %s Create another Turn once that is solved.",
		turn.Spec.StartTimeout.Duration, cause)
}

// TimeLeftToStart returns how long the Turn may still wait. It is never zero, which a reconciler would take for no deadline.
func TimeLeftToStart(turn *v1alpha1.Turn, now time.Time) time.Duration {
	return max(startDeadline(turn).Sub(now), time.Millisecond)
}

// startDeadline adds the second that creationTimestamp may have lost to rounding.
func startDeadline(turn *v1alpha1.Turn) time.Time {
	return turn.CreationTimestamp.Add(turn.Spec.StartTimeout.Duration + time.Second)
}

// MayHaveProcesses reports whether the Turn has the node's finalizer. The node adds that just before it starts the Turn, so an
// unfinished Turn without it is certain not to have started.
func MayHaveProcesses(turn *v1alpha1.Turn) bool {
	return controllerutil.ContainsFinalizer(turn, v1alpha1.FinalizerProcesses)
}

// MayHaveStarted reports whether a node has got as far as to claim the Turn, or was just about to.
func MayHaveStarted(turn *v1alpha1.Turn) bool { return MayHaveProcesses(turn) && turn.Marked() }

// Settled reports whether nothing more will happen to the Turn: it has finished, its processes are gone, and its last event is
// stored. On a full disk, that event is stored long after the Turn has failed.
func Settled(turn *v1alpha1.Turn) bool {
	logIsOpen := turn.Status.FirstSeq != 0 && turn.Status.LastSeq == 0
	return turn.Finished() && !IsTrue(turn, v1alpha1.ConditionCleanupPending) && !logIsOpen
}
