package node_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

var errCancelled = problem.New(reason.Cancelled, "The Turn was cancelled.")

var _ = Describe("a Turn", func() {
	BeforeEach(func() {
		startNode(node.Limits{MaxTurns: 1})
		provisionSessions("a", "b", "c")
	})

	DescribeTable("gets the outcome", func(script fake.Script, code, words string) {
		Expect(run(aJob("a", fakeEngine.On("t", script)))).To(have.Reason(code, words))
		Expect(run(aJob("a", "next"))).To(have.Reason(reason.Completed))
	},
		Entry("completed with an answer", nil, reason.Completed, "answer"),
		Entry("empty_answer with a blank one", func(_ context.Context, run *fake.Run) error { return run.Answer(" \n") },
			reason.EmptyAnswer, "no answer"),
		Entry("of the engine's problem", func(context.Context, *fake.Run) error { return problem.New(reason.ModelRequestFailed, "401") },
			reason.ModelRequestFailed, "401"),
		Entry("storage_failed for any other error", func(context.Context, *fake.Run) error { return errors.New("no space left") },
			reason.StorageFailed, "no space left"),
	)

	DescribeTable("is verified after its answer", func(command, code string) {
		Expect(run(aJob("a", "t", func(job *turn.Job) { job.Verify = command }))).To(have.Reason(code))
		Expect(eventTypes("a", "t")).To(ContainElement(events.Verification))
	},
		Entry("with success", "true", reason.Completed),
		Entry("with failure", "exit 3", reason.VerificationFailed),
	)

	It("does not reach the engine with a prompt that cannot fit the window", func() {
		job := aJob("a", "t")
		job.Plan.Turn.Prompt = strings.Repeat("x", 1<<20)
		Expect(run(job)).To(have.Reason(reason.ContextOverflow))
		Expect(fakeEngine.Prompts()).To(BeEmpty())
	})

	It("runs at most once", func() {
		run(aJob("a", "t"))
		Eventually(n.StartTurn).WithArguments(aJob("a", "t")).Should(MatchError(ContainSubstring("already run")))
		Expect(fakeEngine.Prompts()).To(HaveLen(1))
	})

	It("times out at its timeout, and not before", func() {
		hold(aJob("a", "t"))
		clock.Step(time.Hour - time.Second)
		Expect(n.RunningTurns()).To(Equal(1))
		clock.Step(time.Second)
		Expect(finished("t")).To(have.Reason(reason.TimedOut, "1h"))
	})

	It("closes what is open when it is stopped, and its Session takes the next Turn", func() {
		hold(aJob("a", "t"))
		n.StopTurn(key("t"), errCancelled)
		Expect(finished("t")).To(And(have.Reason(reason.Cancelled), HaveField("Totals.Requests", int64(1))))
		Expect(eventTypes("a", "t")).To(HaveExactElements(events.UserMessage, events.StatusRunning, events.ModelRequestStart,
			events.UserInterrupt, events.ModelRequestEnd, events.StatusIdle))
		Expect(run(aJob("a", "next"))).To(have.Reason(reason.Completed))
	})

	It("is stopped for a later Turn with its name, which has to wait for it", func() {
		hold(aJob("a", "t"))
		again := aJob("a", "again", func(job *turn.Job) { job.Key = key("t") })
		Expect(n.StartTurn(again)).To(have.Reason(reason.NodeAtCapacity))
		n.StopTurnsExcept(key("t"), again.UID, errCancelled)
		start(again)
		Expect(finished("t")).To(have.Reason(reason.Cancelled))
		Expect(finished("again")).To(have.Reason(reason.Completed))
	})

	Describe("that cannot start", func() {
		It("waits while another owner has its Session", func() {
			repair := fakeEngine.Break("a", fake.ForeignLease)
			Expect(n.StartTurn(aJob("a", "t"))).To(have.Reason(reason.SessionBusy))
			Expect(record("t")()).To(BeNil())
			repair()
			Expect(run(aJob("a", "t"))).To(have.Reason(reason.Completed))
		})

		It("leaves no record and holds nothing if its finalizer cannot be added", func() {
			outage := errors.New("the API server does not answer")
			Expect(n.StartTurn(aJob("a", "t", func(job *turn.Job) {
				job.AddFinalizer = func(context.Context) error { return outage }
			}))).To(BeIdenticalTo(outage))
			Expect(record("t")()).To(BeNil())
			n.LeaveQueue(key("t"))
			Expect(n.StartTurn(aJob("a", "next"))).To(Succeed())
		})

		It("names an engine that the node does not have", func() {
			Expect(n.StartTurn(aJob("a", "t", func(job *turn.Job) { job.Engine = "later" }))).
				To(have.Reason(reason.InvalidConfiguration, `"later"`))
		})
	})

	It("gets a slot in the order of asking, and is woken for it", func() {
		release := hold(aJob("a", "first"))
		Expect(n.StartTurn(aJob("b", "second"))).To(have.Reason(reason.NodeAtCapacity))
		Expect(n.StartTurn(aJob("c", "third"))).To(have.Reason(reason.NodeAtCapacity))
		release()
		Eventually(published.take).Should(ContainElement(change.Change{Turn: key("second")}))
		Expect(n.StartTurn(aJob("c", "third"))).To(have.Reason(reason.NodeAtCapacity))
		Expect(n.StartTurn(aJob("b", "second"))).To(Succeed())
	})

	It("keeps its Session but not its slot while its processes outlast it", func() {
		repair := fakeEngine.Break("a", fake.StuckProcess)
		Expect(run(aJob("a", "t"))).To(And(have.Reason(reason.Completed), HaveField("Leftover", ContainSubstring("stuck"))))
		Expect(run(aJob("b", "other"))).To(have.Reason(reason.Completed))
		Eventually(n.StartTurn).WithArguments(aJob("a", "next")).Should(have.Reason(reason.CleanupPending, `"t"`, "stuck"))

		repair()
		Expect(run(aJob("a", "next"))).To(have.Reason(reason.Completed))
		Expect(record("t")()).To(HaveField("Leftover", ""))
	})

	It("fails if its outcome cannot be stored, and holds its Session until that failure is stored", func() {
		db, err := sql.Open("sqlite3", filepath.Join(dataDir, "events.db"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(db.Close)
		Expect(db.Exec("CREATE TRIGGER full_disk BEFORE UPDATE ON turns BEGIN SELECT RAISE(ABORT, 'disk full'); END")).Error().To(Succeed())

		Expect(run(aJob("a", "t"))).To(And(have.Reason(reason.StorageFailed, "disk full"), HaveField("LastSeq", BeZero())))
		Eventually(n.StartTurn).WithArguments(aJob("a", "next")).Should(have.Reason(reason.SessionBusy))
		Expect(db.Exec("DROP TRIGGER full_disk")).Error().To(Succeed())
		Expect(run(aJob("a", "next"))).To(have.Reason(reason.Completed))
		Expect(log.Turn(ctx, "t")).To(have.Reason(reason.StorageFailed))
	})

	It("stops at its Session's budget, which then keeps the next Turn from starting", func() {
		limited := func(job *turn.Job) { job.Plan.Budget.MaxTotalTokens = 200 }
		endless := fakeEngine.On("t", func(_ context.Context, run *fake.Run) error {
			for {
				if err := run.Request(); err != nil {
					return err
				}
			}
		})
		Expect(run(aJob("a", endless, limited))).To(And(have.Reason(reason.BudgetReached), HaveField("Totals.Requests", int64(2))))
		Eventually(n.StartTurn).WithArguments(aJob("a", "next", limited)).Should(have.Reason(reason.BudgetReached, "220 tokens"))
		Expect(record("next")()).To(BeNil())
	})

	It("publishes its usage as progress, and its outcome at once", func() {
		published.take()
		run(aJob("a", "t"))
		var all []change.Change
		Eventually(func() []change.Change {
			all = append(all, published.take()...)
			return all
		}).Should(ContainElements(
			change.Change{Turn: key("t"), Session: key("a"), Delay: change.ProgressInterval},
			change.Change{Turn: key("t"), Session: key("a")}))
	})
})
