package dashboard

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
)

// turnRow is a Turn as the pages show it.
type turnRow struct{ *v1alpha1.Turn }

// State is the condition that says why the Turn waits or how it has ended.
func (t turnRow) State() metav1.Condition { return t.Status.Condition(v1alpha1.ConditionSucceeded) }

// Remarkable reports whether the reason adds anything to the phase.
func (t turnRow) Remarkable() bool {
	code := t.State().Reason
	return code != "" && code != reason.Running && code != reason.Completed && code != reason.Cancelled
}

func (t turnRow) Spent() spending { return spendingOf(t.Status.Usage) }

// At is when the Turn last changed its phase.
func (t turnRow) At() time.Time {
	for _, moment := range []*metav1.Time{t.Status.FinishTime, t.Status.StartTime} {
		if moment != nil {
			return moment.Time
		}
	}
	return t.CreationTimestamp.Time
}

// sessionRow is a Session as the pages show it.
type sessionRow struct {
	*v1alpha1.Session
	Turns int
	// At is when the Session or one of its Turns last changed.
	At time.Time
}

func (s sessionRow) Spent() spending { return spendingOf(s.Status.Usage) }

// Notices are the conditions that report a problem or a recovery, with each reason once.
func (s sessionRow) Notices() []metav1.Condition {
	var notices []metav1.Condition
	for _, c := range s.Status.Conditions {
		shown := slices.ContainsFunc(notices, func(notice metav1.Condition) bool { return notice.Reason == c.Reason })
		if !shown && (reportsProblem(c) || c.Reason == reason.LeaseRecovered || c.Reason == reason.TurnsLost) {
			notices = append(notices, c)
		}
	}
	return notices
}

// reportsProblem knows that Ready and Continuity are good when they are True, and that a Session's other conditions are not.
func reportsProblem(c metav1.Condition) bool {
	if c.Type == v1alpha1.ConditionReady || c.Type == v1alpha1.ConditionContinuity {
		return c.Status != metav1.ConditionTrue
	}
	return c.Status == metav1.ConditionTrue
}

type spending struct {
	Tokens    int64
	Cost      float64
	Priced    bool
	Estimated bool
}

func spendingOf(usage *v1alpha1.Usage) spending {
	if usage == nil {
		return spending{}
	}
	cost, err := strconv.ParseFloat(string(usage.CostUSD), 64)
	return spending{
		Tokens:    usage.InputTokens + usage.OutputTokens + usage.CacheReadTokens + usage.CacheWriteTokens,
		Cost:      cost,
		Priced:    err == nil,
		Estimated: usage.Estimated,
	}
}
