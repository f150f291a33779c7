package status

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
)

var created = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

func aTurn(edits ...func(*v1alpha1.Turn)) *v1alpha1.Turn {
	turn := &v1alpha1.Turn{ObjectMeta: metav1.ObjectMeta{Name: "t", Generation: 1, CreationTimestamp: metav1.NewTime(created)}}
	turn.Spec.StartTimeout = &metav1.Duration{Duration: time.Hour}
	for _, edit := range edits {
		edit(turn)
	}
	return turn
}

func cancelled(turn *v1alpha1.Turn)     { turn.Spec.Cancel = true }
func withFinalizer(turn *v1alpha1.Turn) { turn.Finalizers = []string{v1alpha1.FinalizerProcesses} }

func recorded(record events.TurnRecord) func(*v1alpha1.Turn) {
	return func(turn *v1alpha1.Turn) { ProjectTurn(turn, &record) }
}

func aProblem(code string) *problem.Problem {
	return &problem.Problem{Reason: code, Message: "The cause. The remedy."}
}

var _ = DescribeTable("a Turn's record shows as", func(record events.TurnRecord, want OmegaMatcher, settled bool) {
	turn := aTurn(recorded(record))
	Expect(turn).To(want)
	Expect(Settled(turn)).To(Equal(settled))
},
	Entry("running", events.TurnRecord{FirstSeq: 1}, have.Running(), false),
	Entry("rate limited", events.TurnRecord{RateLimit: "429"},
		have.Condition(v1alpha1.ConditionFinished, "False", reason.RateLimited, "429"),
		false),
	Entry("waiting for approval", events.TurnRecord{PendingApproval: new(events.NewToolUse("bash", []byte(`{}`)))},
		And(have.Condition(v1alpha1.ConditionApprovalPending, "True", reason.ApprovalPending),
			HaveField("Status.Approval.Tool", "bash")), false),
	Entry("succeeded", events.TurnRecord{FirstSeq: 1, LastSeq: 2, Reason: reason.Completed}, have.Succeeded(), true),
	Entry("timed out", events.TurnRecord{Reason: reason.TimedOut}, have.Ended(v1alpha1.TurnTimedOut, reason.TimedOut), true),
	Entry("failed, with its log still open", events.TurnRecord{FirstSeq: 1, Reason: reason.StorageFailed},
		have.Ended(v1alpha1.TurnFailed, reason.StorageFailed), false),
	Entry("finished, with processes left", events.TurnRecord{Reason: reason.Completed, Leftover: "sleep"},
		have.Condition(v1alpha1.ConditionCleanupPending, "True", reason.CleanupPending, "sleep"), false),
	Entry("steered", events.TurnRecord{Steered: "host"}, have.Condition(v1alpha1.ConditionSteered, "True", reason.Steered, `"host"`),
		false),
)

var _ = It("a Turn's outcome never changes once it has been shown", func() {
	Expect(aTurn(recorded(events.TurnRecord{Reason: reason.NodeLost}), recorded(events.TurnRecord{Reason: reason.Completed}))).
		To(have.Ended(v1alpha1.TurnFailed, reason.NodeLost))
})

var _ = DescribeTable("a Turn that has waited", func(waited time.Duration, want OmegaMatcher) {
	turn := aTurn()
	MarkNotStarted(turn, aProblem(reason.AgentNotFound), created)
	Expect(CheckMayStillStart(turn, created.Add(waited))).To(want)
},
	Entry("for its startTimeout may still start, because its creation time was rounded", time.Hour, Succeed()),
	Entry("for longer times out, and names the cause", time.Hour+time.Second,
		have.Reason(reason.StartTimedOut, "It waited with agent_not_found: The cause. Create")),
)

var _ = DescribeTable("while its node is absent", func(lost bool, turn *v1alpha1.Turn, want OmegaMatcher) {
	Absence{Node: "n", Lost: lost}.MarkTurn(turn, created)
	Expect(turn).To(want)
},
	Entry("a waiting Turn waits on", false, aTurn(), have.Waiting(reason.NodeUnreachable)),
	Entry("a waiting Turn can be cancelled", false, aTurn(cancelled), have.Ended(v1alpha1.TurnCancelled, reason.Cancelled)),
	Entry("a Turn that may have started cannot", false, aTurn(cancelled, withFinalizer),
		have.Condition(v1alpha1.ConditionFinished, "False", reason.NodeUnreachable, "may still be running")),
	Entry("a running Turn fails if the node is lost", true, aTurn(withFinalizer, recorded(events.TurnRecord{})),
		have.Ended(v1alpha1.TurnFailed, reason.NodeLost, "not known")),
	Entry("a finished Turn's processes become unknown if the node is lost", true,
		aTurn(recorded(events.TurnRecord{Reason: reason.Completed, Leftover: "sleep"})),
		And(have.Succeeded(), have.Condition(v1alpha1.ConditionCleanupPending, "Unknown", reason.NodeLost))),
)

var _ = DescribeTable("a Session shows", func(facts SessionFacts, phase v1alpha1.SessionPhase, want OmegaMatcher) {
	session := &v1alpha1.Session{ObjectMeta: metav1.ObjectMeta{Generation: 1}}
	ProjectSession(session, facts)
	Expect(session).To(And(HaveField("Status.Phase", phase), want))
},
	Entry("that it is ready", SessionFacts{WorkDir: "/w"}, v1alpha1.SessionIdle, have.Ready()),
	Entry("its workspace's problem before its plan's",
		SessionFacts{WorkspaceProblem: aProblem(reason.WorkspaceFailed), PlanProblem: aProblem(reason.AgentNotFound)},
		v1alpha1.SessionPending, have.Condition(v1alpha1.ConditionReady, "False", reason.WorkspaceFailed)),
	Entry("that a spent budget stalls it", SessionFacts{WorkDir: "/w", PlanProblem: aProblem(reason.BudgetReached)},
		v1alpha1.SessionIdle, have.Stalled(reason.BudgetReached)),
	Entry("no Ready while it is stopped", SessionFacts{Stopped: true, PlanProblem: aProblem(reason.BudgetReached)},
		v1alpha1.SessionStopped, HaveField("Status.Conditions", Not(ContainElement(HaveField("Type", v1alpha1.ConditionReady))))),
	Entry("a refusal even while it is stopped", SessionFacts{Stopped: true, Continuity: engine.Continuity{Reason: reason.ResumeRefused}},
		v1alpha1.SessionStopped, And(have.Stalled(reason.ResumeRefused), have.NoCondition(v1alpha1.ConditionContinuity))),
	Entry("Running until its Turn has ended, even if it is stopped", SessionFacts{Running: true, Stopped: true},
		v1alpha1.SessionRunning, have.NoCondition(v1alpha1.ConditionSessionBusy)),
	Entry("that its deletion waits", SessionFacts{WorkDir: "/w", WorkspaceProblem: aProblem(reason.SessionBusy)},
		v1alpha1.SessionIdle, have.Condition(v1alpha1.ConditionSessionBusy, "True", reason.SessionBusy, "The cause.")),
)
