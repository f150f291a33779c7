package controllers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/server/metrics"
)

// story lists the conditions whose changes become Events, with the reason that is no news at first.
var story = []struct{ kind, usual string }{
	{v1alpha1.ConditionSucceeded, ""},
	{v1alpha1.ConditionReady, ""},
	{v1alpha1.ConditionCleanupPending, ""},
	{v1alpha1.ConditionContinuity, reason.Verified},
	{v1alpha1.ConditionSchedulable, reason.Ready},
}

// routine reasons need nobody's attention. The others make warnings.
var routine = []string{
	reason.Bound, reason.Ready, reason.Running, reason.Completed, reason.Cancelled, reason.CleanedUp, reason.Verified,
	reason.SessionBusy, reason.SessionStopped, reason.WaitingForNode, reason.WorkspacePending, reason.ForkPending, reason.DependencyPending,
	reason.SteerPending, reason.NodeAtCapacity, reason.NodeDraining, reason.NodeUnschedulable,
}

// tell reports a change that has been written. Only one writer wins it, so it is told once.
func (a api) tell(before, after observed) {
	told := map[string]bool{} // A problem often shows in two conditions.
	say := func(code, message string) {
		severity := corev1.EventTypeWarning
		if slices.Contains(routine, code) {
			severity = corev1.EventTypeNormal
		}
		if !told[code] {
			told[code] = true
			a.events.Event(after, severity, code, message)
		}
	}

	switch after := after.(type) {
	case *v1alpha1.Session:
		was, is := before.(*v1alpha1.Session).Status, after.Status
		if was.NodeName != is.NodeName {
			say(reason.Bound, "The Session is on node "+is.NodeName+".")
		}
		if was.Phase != is.Phase && is.Phase == v1alpha1.SessionStopped {
			say(reason.SessionStopped, "The Session is stopped.")
		}
	case *v1alpha1.Turn:
		if after.Finished() && !before.(*v1alpha1.Turn).Finished() {
			metrics.Finished.WithLabelValues(after.Status.Condition(v1alpha1.ConditionFinished).Reason).Inc()
		}
	}
	for _, each := range story {
		was, is := before.Observed().Condition(each.kind), after.Observed().Condition(each.kind)
		if is.Reason != "" && is.Reason != was.Reason && (was.Reason != "" || is.Reason != each.usual) {
			say(is.Reason, is.Message)
		}
	}
}
