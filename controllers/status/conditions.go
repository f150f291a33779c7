// Package status decides what the status of a resource says. Its functions are pure: they edit an object, and neither read
// from the API nor write to it.
package status

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/text/printable"
	"github.com/piloop/piloop/pkg/events"
)

// maxMessageBytes keeps a status readable. A Turn's log has the whole message.
const maxMessageBytes = 4 << 10

// Object is a resource that has conditions.
type Object interface {
	client.Object
	Observed() *v1alpha1.Observation
}

// Observe marks all that an object's status says as true of its present generation.
func Observe(object Object) {
	observed := object.Observed()
	observed.ObservedGeneration = object.GetGeneration()
	for i := range observed.Conditions {
		observed.Conditions[i].ObservedGeneration = observed.ObservedGeneration
	}
}

// Set sets one condition.
func Set(object Object, kind string, status metav1.ConditionStatus, code, message string) {
	Observe(object)
	meta.SetStatusCondition(&object.Observed().Conditions, metav1.Condition{
		Type:               kind,
		Status:             status,
		Reason:             code,
		Message:            shownMessage(message),
		ObservedGeneration: object.GetGeneration(),
	})
}

func shownMessage(message string) string {
	return clip.Middle(printable.Text(message), maxMessageBytes)
}

// IsTrue reports whether the object has the condition, with the status True.
func IsTrue(object Object, kind string) bool {
	return meta.IsStatusConditionTrue(object.Observed().Conditions, kind)
}

func remove(object Object, kind string) {
	Observe(object)
	meta.RemoveStatusCondition(&object.Observed().Conditions, kind)
}

// setOrRemove keeps a condition True for as long as it holds, and absent otherwise.
func setOrRemove(object Object, kind string, holds bool, code, message string) {
	if holds {
		Set(object, kind, metav1.ConditionTrue, code, message)
	} else {
		remove(object, kind)
	}
}

// MarkReady sets Ready to True.
func MarkReady(object Object, message string) {
	Set(object, v1alpha1.ConditionReady, metav1.ConditionTrue, reason.Ready, message)
	remove(object, v1alpha1.ConditionStalled)
}

// MarkNotReady sets Ready to False. A problem that waiting will not solve makes the object Stalled too.
func MarkNotReady(object Object, p *problem.Problem) {
	Set(object, v1alpha1.ConditionReady, metav1.ConditionFalse, p.Reason, p.Message)
	setOrRemove(object, v1alpha1.ConditionStalled, !reason.IsWait(p.Reason), p.Reason, p.Message)
}

// SetReady shows the result of a check: nil or a problem. It returns any other error, and then changes nothing.
func SetReady(object Object, err error, readyMessage string) error {
	if p, ok := problem.As(err); ok {
		MarkNotReady(object, p)
		return nil
	}
	if err == nil {
		MarkReady(object, readyMessage)
	}
	return err
}

// setBusy shows why a Turn is held back by other work in its Session. An empty message means that none is.
func setBusy(object Object, message string) {
	if message != "" {
		Set(object, v1alpha1.ConditionSessionBusy, metav1.ConditionTrue, reason.SessionBusy, message)
	} else {
		Set(object, v1alpha1.ConditionSessionBusy, metav1.ConditionFalse, reason.NotBusy, "")
	}
}

// setCleanupPending shows the processes that have outlasted a Turn. The condition is absent until there have been some.
func setCleanupPending(object Object, leftover string) {
	const kind = v1alpha1.ConditionCleanupPending
	if leftover != "" {
		Set(object, kind, metav1.ConditionTrue, reason.CleanupPending, leftover)
	} else if meta.FindStatusCondition(object.Observed().Conditions, kind) != nil {
		Set(object, kind, metav1.ConditionFalse, reason.CleanedUp, "The processes are gone.")
	}
}

func usage(totals events.Totals) *v1alpha1.Usage {
	usage := &v1alpha1.Usage{
		Requests:         totals.Requests,
		InputTokens:      totals.InputTokens,
		OutputTokens:     totals.OutputTokens,
		CacheReadTokens:  totals.CacheReadTokens,
		CacheWriteTokens: totals.CacheWriteTokens,
		Estimated:        totals.Estimated,
		PartlyPriced:     totals.PartlyPriced,
	}
	if totals.Priced {
		usage.CostUSD = plan.USD(totals.CostUSD)
	}
	return usage
}

// Totals returns what a status says has been spent. The usage may be nil.
func Totals(usage *v1alpha1.Usage) events.Totals {
	if usage == nil {
		return events.Totals{}
	}
	return events.Totals{
		Requests: usage.Requests,
		Usage: events.Usage{
			InputTokens:      usage.InputTokens,
			OutputTokens:     usage.OutputTokens,
			CacheReadTokens:  usage.CacheReadTokens,
			CacheWriteTokens: usage.CacheWriteTokens,
			Estimated:        usage.Estimated,
		},
		CostUSD:      models.Dollars(usage.CostUSD),
		Priced:       usage.CostUSD != "",
		PartlyPriced: usage.PartlyPriced,
	}
}

// Timestamp rounds as the API does, so that a status that has not changed compares equal.
func Timestamp(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }
