package apiclient

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/server/metrics"
)

// reportedConditions are the conditions whose changes become Events.
var reportedConditions = []struct {
	kind string
	// usualFirstReason is no news when the condition first appears with it.
	usualFirstReason string
}{
	{kind: v1alpha1.ConditionSucceeded},
	{kind: v1alpha1.ConditionReady},
	{kind: v1alpha1.ConditionCleanupPending},
	{kind: v1alpha1.ConditionContinuity, usualFirstReason: reason.Verified},
	{kind: v1alpha1.ConditionSchedulable, usualFirstReason: reason.Ready},
}

// routineReasons need nobody's attention. Any other reason makes a Warning.
var routineReasons = []string{
	reason.Bound, reason.Ready, reason.Running, reason.Completed, reason.Cancelled, reason.CleanedUp, reason.Verified,
	reason.SessionBusy, reason.SessionStopped, reason.WaitingForNode, reason.WorkspacePending, reason.ForkPending,
	reason.DependencyPending, reason.SteerPending, reason.NodeAtCapacity, reason.NodeDraining, reason.NodeUnschedulable,
}

type change struct{ reason, message string }

// recordChanges reports a status that has just been written. Only one writer can have won that write, so nothing is reported twice.
func (c Client) recordChanges(before, after status.Object) {
	if turn, ok := after.(*v1alpha1.Turn); ok && turn.Finished() && !before.(*v1alpha1.Turn).Finished() {
		metrics.Finished.WithLabelValues(turn.Status.Condition(v1alpha1.ConditionFinished).Reason).Inc()
	}

	recorded := map[string]bool{} // A problem often shows in two conditions.
	for _, change := range slices.Concat(sessionChanges(before, after), conditionChanges(before, after)) {
		if recorded[change.reason] {
			continue
		}
		recorded[change.reason] = true
		severity := corev1.EventTypeWarning
		if slices.Contains(routineReasons, change.reason) {
			severity = corev1.EventTypeNormal
		}
		c.events.Event(after, severity, change.reason, change.message)
	}
}

// sessionChanges returns the changes to a Session that no condition shows.
func sessionChanges(before, after status.Object) (changes []change) {
	session, ok := after.(*v1alpha1.Session)
	if !ok {
		return nil
	}
	was, is := before.(*v1alpha1.Session).Status, session.Status
	if was.NodeName != is.NodeName {
		changes = append(changes, change{reason.Bound, "The Session is on node " + is.NodeName + "."})
	}
	if was.Phase != is.Phase && is.Phase == v1alpha1.SessionStopped {
		changes = append(changes, change{reason.SessionStopped, "The Session is stopped."})
	}
	return changes
}

func conditionChanges(before, after status.Object) (changes []change) {
	for _, reported := range reportedConditions {
		was, is := before.Observed().Condition(reported.kind), after.Observed().Condition(reported.kind)
		if was.Reason == "" {
			was.Reason = reported.usualFirstReason
		}
		if is.Reason != "" && is.Reason != was.Reason {
			changes = append(changes, change{is.Reason, is.Message})
		}
	}
	return changes
}
