package dashboard

import (
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
)

// turnRow is a Turn as the pages show it.
type turnRow struct {
	*v1alpha1.Turn
	// parent names the Turn whose usage includes this one's, if it is a subagent's.
	parent client.ObjectKey
}

func (t turnRow) phase() string { return string(t.Status.Phase) }

func (t turnRow) texts() []string {
	texts := append(t.Spent().texts(), t.phase(), t.Namespace+"/"+t.Name, string(t.Spec.SessionName), t.Spec.Prompt, t.State().Reason)
	if t.Remarkable() {
		texts = append(texts, t.Remark())
	}
	if t.Status.FilesChanged != nil {
		texts = append(texts, strconv.FormatInt(*t.Status.FilesChanged, 10))
	}
	return texts
}

// Unsuccessful reports whether the Turn has failed or timed out.
func (t turnRow) Unsuccessful() bool {
	return t.Status.Phase == v1alpha1.TurnFailed || t.Status.Phase == v1alpha1.TurnTimedOut
}

// Remark is the message of State, unless a card shows the same better.
func (t turnRow) Remark() string {
	if t.Status.Approval != nil {
		return "It waits for your decision."
	}
	return t.State().Message
}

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
	// lastTurnAt is when one of its Turns last changed.
	lastTurnAt time.Time
}

func (s *sessionRow) add(turn turnRow) {
	s.Turns++
	if turn.At().After(s.lastTurnAt) {
		s.lastTurnAt = turn.At()
	}
}

// At is when the Session was last active.
func (s sessionRow) At() time.Time {
	if s.lastTurnAt.After(s.CreationTimestamp.Time) {
		return s.lastTurnAt
	}
	return s.CreationTimestamp.Time
}

func (s sessionRow) phase() string { return string(s.Status.Phase) }

func (s sessionRow) texts() []string {
	texts := append(s.Spent().texts(), s.phase(), s.Namespace+"/"+s.Name,
		string(s.Spec.AgentName), s.Status.Engine, s.Status.NodeName, strconv.Itoa(s.Turns))
	if s.Spec.Parent != nil {
		texts = append(texts, "subagent of", string(s.Spec.Parent.SessionName))
	}
	for _, notice := range s.Notices() {
		texts = append(texts, notice.Reason, notice.Message)
	}
	return texts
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
	Tokens int64
	Cost   float64
	Priced bool
	// PartlyPriced says that Cost leaves out requests without a price.
	PartlyPriced bool
	Estimated    bool
}

func (s spending) texts() (texts []string) {
	if s.Tokens > 0 {
		texts = append(texts, count(s.Tokens))
	}
	if s.Priced {
		texts = append(texts, dollars(s.Cost))
	}
	return texts
}

func spendingOf(usage *v1alpha1.Usage) spending {
	if usage == nil {
		return spending{}
	}
	cost, err := strconv.ParseFloat(string(usage.CostUSD), 64)
	return spending{
		Tokens:       usage.InputTokens + usage.OutputTokens + usage.CacheReadTokens + usage.CacheWriteTokens,
		Cost:         cost,
		Priced:       err == nil,
		PartlyPriced: usage.PartlyPriced,
		Estimated:    usage.Estimated,
	}
}
