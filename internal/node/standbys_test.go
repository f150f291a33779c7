package node_test

import (
	"context"
	"errors"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/provision"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("a standby", func() {
	const timeout = 1000 * time.Hour
	BeforeEach(func() {
		startNode(node.Limits{MaxTurns: 1, Standbys: 2, StandbyTimeout: timeout, CleanupTimeout: time.Minute})
	})

	// standbys lets the time pass that one start keeps the next waiting.
	standbys := func() []string {
		clock.Step(time.Second)
		return fakeEngine.Standbys()
	}
	// makeIdle does what the Session's reconciler would, until the Session has a standby.
	makeIdle := func(session string) {
		GinkgoHelper()
		provisionSessions(session)
		Eventually(func() []string {
			n.SetNextPlan(session, new(aPlan(session)))
			return standbys()
		}).Should(ContainElement(session))
	}

	It("runs the next Turn, after which the Session gets another", func() {
		makeIdle("a")
		Expect(run(aJob("a", "t"))).To(have.Reason(reason.Completed))
		Expect(fakeEngine.Standbys()).To(BeEmpty())
		makeIdle("a")
		Expect(fakeEngine.StandbyLaunches()).To(Equal(2))
	})

	It("is kept when a Turn's finalizer cannot be added", func() {
		makeIdle("a")
		conflict := errors.New("conflict")
		Expect(n.StartTurn(aJob("a", "t", func(job *turn.Job) {
			job.AddFinalizer = func(context.Context) error { return conflict }
		}))).To(MatchError(conflict))
		Expect(fakeEngine.Standbys()).To(ConsistOf("a"))
	})

	It("is not used by a Turn that a fresh start would run differently", func() {
		makeIdle("a")
		seen := fakeEngine.On("t", func(_ context.Context, run *fake.Run) error { return run.Answer(run.System) })
		Expect(run(aJob("a", seen, func(job *turn.Job) { job.Plan.Turn.System = "Changed." })).Output).To(Equal("Changed."))
		Expect(fakeEngine.Standbys()).To(BeEmpty())
	})

	It("is replaced when the plan changes, and ended when no Turn could run", func() {
		makeIdle("a")
		changed := aPlan("a")
		changed.Turn.System = "Changed."
		n.SetNextPlan("a", &changed)
		Eventually(func() []int { return []int{len(standbys()), fakeEngine.StandbyLaunches()} }).Should(Equal([]int{1, 2}))
		n.SetNextPlan("a", nil)
		Eventually(fakeEngine.Standbys).Should(BeEmpty())
	})

	It("gives way to those of Sessions that became idle later, but not to Sessions that cannot run", func() {
		makeIdle("a")
		makeIdle("b")
		provisionSessions("stopped-1", "stopped-2", "stopped-3")
		makeIdle("c")
		Eventually(standbys).Should(Equal([]string{"b", "c"}))
	})

	It("ends at its timeout, and only a Turn brings another", func() {
		makeIdle("a")
		clock.Step(timeout)
		Eventually(fakeEngine.Standbys).Should(BeEmpty())
		n.SetNextPlan("a", new(aPlan("a")))
		makeIdle("b")
		Expect(fakeEngine.Standbys()).To(Equal([]string{"b"}))
		run(aJob("a", "t"))
		makeIdle("a")
	})

	It("does not start while a Turn waits for a slot", func() {
		provisionSessions("busy", "queued", "idle")
		hold(aJob("busy", "running"))
		Expect(n.StartTurn(aJob("queued", "waiting"))).To(have.Reason(reason.NodeAtCapacity))
		n.SetNextPlan("idle", new(aPlan("idle")))
		Consistently(standbys, 50*time.Millisecond).Should(BeEmpty())
		n.LeaveQueue(key("waiting"))
		Eventually(standbys).Should(Equal([]string{"idle"}))
	})

	DescribeTable("makes way", func(need func() error) {
		makeIdle("a")
		Eventually(need).Should(Succeed())
		Eventually(fakeEngine.Standbys).ShouldNot(ContainElement("a"))
	},
		Entry("for a fork", func() error {
			request := aRequest("fork")
			request.Fork = &provision.Fork{SourceKey: key("a"), SourceID: "a"}
			return n.Provision(request)
		}),
		Entry("for a deletion", func() error { return deletionProblem("a") }),
		Entry("for a drain", func() error {
			n.Drain(ctx)
			return nil
		}),
	)
})
