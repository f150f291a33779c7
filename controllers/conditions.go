package controllers

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// maxMessageBytes keeps a status readable. A Turn's log has its error whole.
const maxMessageBytes = 4 << 10

// conditions edits the conditions of one object.
type conditions struct{ *v1alpha1.Observation }

// observe begins an edit, and marks all that the status says as true of this generation.
func observe(status *v1alpha1.Observation, generation int64) conditions {
	status.ObservedGeneration = generation
	for i := range status.Conditions {
		status.Conditions[i].ObservedGeneration = generation
	}
	return conditions{status}
}

func (c conditions) set(kind string, status metav1.ConditionStatus, code, message string) {
	meta.SetStatusCondition(&c.Conditions, metav1.Condition{
		Type: kind, Status: status, Reason: code, Message: clip.Middle(message, maxMessageBytes), ObservedGeneration: c.ObservedGeneration,
	})
}

// setWhile keeps a condition True for as long as it holds, and absent otherwise.
func (c conditions) setWhile(holds bool, kind, code, message string) {
	if holds {
		c.set(kind, metav1.ConditionTrue, code, message)
	} else {
		meta.RemoveStatusCondition(&c.Conditions, kind)
	}
}

// setReady reports the problem, if there is one. One that waiting will not solve is Stalled too.
func (c conditions) setReady(problem *engine.Error, whenReady string) {
	if problem == nil {
		c.set(v1alpha1.ConditionReady, metav1.ConditionTrue, reason.Ready, whenReady)
		meta.RemoveStatusCondition(&c.Conditions, v1alpha1.ConditionStalled)
		return
	}
	c.set(v1alpha1.ConditionReady, metav1.ConditionFalse, problem.Reason, problem.Message)
	c.setWhile(!reason.IsWait(problem.Reason), v1alpha1.ConditionStalled, problem.Reason, problem.Message)
}

func (c conditions) setBusy(busy bool, message string) {
	if busy {
		c.set(v1alpha1.ConditionSessionBusy, metav1.ConditionTrue, reason.SessionBusy, message)
	} else {
		c.set(v1alpha1.ConditionSessionBusy, metav1.ConditionFalse, reason.NotBusy, "")
	}
}

// setLeftover adds the condition only once there is something to tell.
func (c conditions) setLeftover(leftover string) {
	if leftover != "" {
		c.set(v1alpha1.ConditionCleanupPending, metav1.ConditionTrue, reason.CleanupPending, leftover)
	} else if meta.FindStatusCondition(c.Conditions, v1alpha1.ConditionCleanupPending) != nil {
		c.set(v1alpha1.ConditionCleanupPending, metav1.ConditionFalse, reason.CleanedUp, "The processes are gone.")
	}
}

func (c conditions) setContinuity(continuity engine.Continuity) {
	switch continuity.Reason {
	case "":
	case reason.ResumeRefused:
		c.set(v1alpha1.ConditionContinuity, metav1.ConditionFalse, continuity.Reason, continuity.Message)
	default:
		c.set(v1alpha1.ConditionContinuity, metav1.ConditionTrue, continuity.Reason, continuity.Message)
	}
}

func usageOf(totals events.Totals) *v1alpha1.Usage {
	usage := &v1alpha1.Usage{
		Requests: totals.Requests, InputTokens: totals.InputTokens, OutputTokens: totals.OutputTokens,
		CacheReadTokens: totals.CacheReadTokens, CacheWriteTokens: totals.CacheWriteTokens, Estimated: totals.Estimated,
	}
	if totals.Priced {
		usage.CostUSD = plan.USD(totals.CostUSD)
	}
	return usage
}
