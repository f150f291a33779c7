package node_test

import (
	"context"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

// childAPI hands each child to the spec, which then does what the reconcilers would.
type childAPI struct {
	created  chan string
	failures chan error
}

func (c childAPI) Create(_ context.Context, key types.NamespacedName, _ subagent.Task) error {
	c.created <- key.Name
	return nil
}

func (c childAPI) AwaitFailure(ctx context.Context, _ types.NamespacedName) error {
	select {
	case err := <-c.failures:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

var _ = Describe("a child", func() {
	var api childAPI
	BeforeEach(func() {
		api = childAPI{created: make(chan string, subagent.MaxTasks), failures: make(chan error, 1)}
		startNode(node.Limits{MaxTurns: 1})
		provisionSessions("a")
	})

	// delegate starts a parent that makes this call, and returns the name of its first child, which has its work directory.
	delegate := func(call string, edits ...func(*turn.Job)) (child string) {
		GinkgoHelper()
		job := aJob("a", fakeEngine.On("parent", fake.CallAndAnswer(subagent.Name, call)), edits...)
		job.Plan.Subagents = []subagent.Role{{Name: "worker", Writes: true}}
		job.Children = api
		start(job)
		Eventually(api.created).Should(Receive(&child))
		request := aRequest(child)
		request.Child = n.Child(key(child))
		Eventually(n.Provision).WithArguments(request).Should(Succeed())
		return child
	}
	const oneTask = `{"agent":"worker","task":"Work."}`
	childJob := func(child string) turn.Job { return aJob(child, child, func(job *turn.Job) { job.IsChild = true }) }

	It("runs in its parent's slot and directory, and its answer and usage become the parent's", func() {
		child := delegate(oneTask)
		fakeEngine.On(child, func(_ context.Context, run *fake.Run) error { return run.Answer("in " + filepath.Base(run.WorkDir)) })
		start(childJob(child))
		Expect(finished("parent")).To(And(HaveField("Output", "in a"), HaveField("Totals.Requests", int64(3))))
		Expect(eventTypes("a", "parent")).To(ContainElements(events.SubagentStarted, events.SubagentFinished))
	})

	It("works in a copy if it is one of several, and its changes come back as a patch", func() {
		child := delegate(`{"tasks":[` + oneTask + `]}`)
		fakeEngine.On(child, func(_ context.Context, run *fake.Run) error {
			if err := os.WriteFile(filepath.Join(run.WorkDir, "new"), []byte("text\n"), 0o600); err != nil {
				return err
			}
			return run.Answer("done")
		})
		start(childJob(child))
		Expect(finished("parent").Output).To(have.Words("done", "1 file(s) are not applied", "git"))
		Expect(filepath.Join(n.Workspaces().Dir("a"), "new")).NotTo(BeAnExistingFile())
	})

	DescribeTable("ends with its parent", func(end func(), parentReason, childReason string) {
		child := delegate(oneTask)
		hold(childJob(child))
		end()
		Expect(finished("parent")).To(have.Reason(parentReason))
		Expect(record(child)()).To(have.Reason(childReason))
	},
		Entry("that is cancelled", func() { n.StopTurn(key("parent"), errCancelled) }, reason.Cancelled, reason.Cancelled),
		Entry("whose Session is deleted", func() { _ = deletionProblem("a") }, reason.Cancelled, reason.Cancelled),
		Entry("whose node stops", func() { n.Close() }, reason.Interrupted, reason.Interrupted),
	)

	It("is cancelled at its parent's timeout", func() {
		child := delegate(oneTask, func(job *turn.Job) { job.Timeout = time.Minute })
		hold(childJob(child))
		clock.Step(time.Minute)
		Expect(finished("parent")).To(have.Reason(reason.TimedOut))
		Expect(record(child)()).To(have.Reason(reason.Cancelled, "delegated"))
	})

	It("gives its parent an error if it cannot start, and then never starts", func() {
		child := delegate(oneTask)
		api.failures <- problem.New(reason.SecretNotFound, "Secret is missing.")
		Expect(finished("parent").Output).To(have.Words("Failed with secret_not_found", "Secret is missing."))
		Eventually(n.StartTurn).WithArguments(childJob(child)).Should(MatchError(subagent.ErrNoParentWaits))
	})

	It("starts while the node drains, because its parent needs it in order to finish", func() {
		child := delegate(oneTask)
		drained := make(chan struct{})
		go func() {
			defer close(drained)
			n.Drain(ctx)
		}()
		Eventually(n.Draining().Done()).Should(BeClosed())
		start(childJob(child))
		Eventually(drained).Should(BeClosed())
		Expect(record("parent")()).To(And(have.Reason(reason.Completed), HaveField("Output", "ok")))
	})

	It("is held to its parent's budget", func() {
		child := delegate(oneTask, func(job *turn.Job) { job.Plan.Budget.MaxTotalTokens = 200 })
		fakeEngine.On(child, func(_ context.Context, run *fake.Run) error {
			if err := run.Request(); err != nil {
				return err
			}
			return run.Answer("too much")
		})
		Expect(run(childJob(child))).To(have.Reason(reason.BudgetReached, "its parent, session/a"))
		Expect(finished("parent")).To(And(have.Reason(reason.BudgetReached), HaveField("Totals.Requests", int64(2))))
	})

	It("keeps its parent's Session while it has a process that will not end", func() {
		child := delegate(oneTask)
		repair := fakeEngine.Break(child, fake.StuckProcess)
		start(childJob(child))
		Expect(finished("parent").Leftover).To(ContainSubstring("session/" + child))
		repair()
		Eventually(record("parent")).Should(HaveField("Leftover", ""))
	})
})
