package node_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("a node that stops", func() {
	var release func()
	BeforeEach(func() {
		startNode(node.Limits{MaxTurns: 2})
		provisionSessions("a", "b")
		release = hold(aJob("a", "t"))
	})

	It("lets its Turns finish while it drains, and starts nothing new", func() {
		drained := make(chan struct{})
		go func() {
			defer close(drained)
			n.Drain(ctx)
		}()
		Eventually(n.Draining().Done()).Should(BeClosed())
		Expect(n.StartTurn(aJob("b", "late"))).To(have.Reason(reason.NodeDraining))
		Expect(n.Provision(aRequest("new"))).To(have.Reason(reason.NodeDraining))
		Expect(drained).NotTo(BeClosed())
		release()
		Eventually(drained).Should(BeClosed())
		Expect(record("t")()).To(have.Reason(reason.Completed))
	})

	It("interrupts what has outlasted the drain", func() {
		over, cancel := context.WithCancel(ctx)
		cancel()
		n.Drain(over)
		n.Close()
		Expect(log.Turn(ctx, "t")).To(have.Reason(reason.Interrupted, "was stopped"))
	})

	It("closes for idleness only when it has no work, and then starts none", func() {
		Expect(n.CloseIfIdle()).To(BeFalse())
		release()
		Eventually(n.CloseIfIdle).Should(BeTrue())
		Expect(n.StartTurn(aJob("b", "late"))).To(have.Reason(reason.WaitingForNode))
	})

	It("leaves processes that will not end to the next node agent", func() {
		repair := fakeEngine.Break("a", fake.StuckProcess)
		n.Close()
		startNode(node.Limits{MaxTurns: 1})
		Expect(n.StartTurn(aJob("a", "next"))).To(have.Reason(reason.CleanupPending))
		n.LeaveQueue(key("next"))
		Expect(run(aJob("b", "other"))).To(have.Reason(reason.Completed))
		repair()
		Expect(run(aJob("a", "next"))).To(have.Reason(reason.Completed))
		Expect(record("t")()).To(And(have.Reason(reason.Interrupted), HaveField("Leftover", "")))
	})
})

var _ = Describe("a node that starts after a crash", func() {
	// leaveRunning stores a Turn as a node agent does that then dies.
	leaveRunning := func(turn events.TurnRecord, stored ...events.Event) {
		GinkgoHelper()
		turn.UID, turn.Namespace, turn.SessionName, turn.Engine = turn.Name, "default", turn.Session, engineName
		for i := range stored {
			stored[i].Turn = turn.Name
		}
		Expect(log.Claim(&turn, append(stored, events.New(events.StatusRunning))...)).To(Succeed())
	}

	It("interrupts the Turns that were running and those that steered them, closes their events and runs none again", func() {
		leaveRunning(events.TurnRecord{Session: "a", Name: "t"}, events.New(events.ModelRequestStart),
			events.NewToolUse("bash", []byte("{}")))
		leaveRunning(events.TurnRecord{Session: "a", Name: "steering", Steered: "t"})
		startNode(node.Limits{MaxTurns: 1})
		Expect(finished("t")).To(have.Reason(reason.Interrupted, "died"))
		Expect(finished("steering")).To(have.Reason(reason.Interrupted))
		Expect(eventTypes("a", "t")).To(ContainElements(events.ModelRequestEnd, events.ToolResult, events.StatusIdle))
		Expect(fakeEngine.Prompts()).To(BeEmpty())
	})

	It("adds to a parent what its child had spent", func() {
		request := events.New(events.ModelRequestStart)
		leaveRunning(events.TurnRecord{Session: "a", Name: "parent"}, events.NewSubagentStarted(events.Subagent{Session: "child"}))
		leaveRunning(events.TurnRecord{Session: "child", Name: "child"}, request,
			events.NewRequestEnd(request.ID, fake.RequestUsage, false))
		startNode(node.Limits{MaxTurns: 1, CleanupTimeout: node.DefaultCleanupTimeout})
		Expect(finished("parent")).To(And(have.Reason(reason.Interrupted), HaveField("Totals.Usage", fake.RequestUsage)))
	})
})
