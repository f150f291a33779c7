package dashboard

import (
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
)

// turnRow is a Turn as the pages show it.
type turnRow struct{ *v1alpha1.Turn }

// State is the condition that says why it waits or how it has ended.
func (t turnRow) State() metav1.Condition { return t.Status.Condition(v1alpha1.ConditionSucceeded) }

// Remarkable says that the state tells more than the phase does.
func (t turnRow) Remarkable() bool {
	code := t.State().Reason
	return code != "" && code != reason.Running && code != reason.Completed && code != reason.Cancelled
}

func (t turnRow) Spent() spending { return spendingOf(t.Status.Usage) }

// At is when it last changed its phase.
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
	// At is when it or one of its Turns last changed.
	At time.Time
}

func (s sessionRow) Spent() spending { return spendingOf(s.Status.Usage) }

// Notices are the conditions that report something amiss, each cause once.
func (s sessionRow) Notices() (notices []metav1.Condition) {
	told := map[string]bool{}
	for _, c := range s.Status.Conditions {
		good := c.Type == v1alpha1.ConditionReady || c.Type == v1alpha1.ConditionContinuity
		if amiss := good == (c.Status != metav1.ConditionTrue); (amiss || c.Reason == reason.LeaseRecovered) && !told[c.Reason] {
			notices, told[c.Reason] = append(notices, c), true
		}
	}
	return notices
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
	return spending{usage.InputTokens + usage.OutputTokens + usage.CacheReadTokens + usage.CacheWriteTokens, cost, err == nil, usage.Estimated}
}
