package node_test

import (
	"context"
	"fmt"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("what a user sends to a running Turn", func() {
	BeforeEach(func() {
		startNode(node.Limits{MaxTurns: 1})
		provisionSessions("a", "b")
	})

	Describe("a steering message", func() {
		message := func(name string, order int64) turn.Steering {
			return turn.Steering{Key: key(name), UID: types.UID(name), Order: order, Prompt: name}
		}
		// startEcho starts a Turn that takes its messages when told to, and answers with them.
		startEcho := func() (takeMessages func()) {
			told := make(chan struct{})
			start(aJob("a", fakeEngine.On("host", func(_ context.Context, run *fake.Run) error {
				<-told
				prompts, err := run.Node.Steering()
				if err != nil {
					return err
				}
				return run.Answer("got " + strings.Join(prompts, ", "))
			})))
			return func() { close(told) }
		}

		It("is delivered once and in order, unless it is withdrawn, and its Turn shares the outcome", func() {
			takeMessages := startEcho()
			for _, each := range []turn.Steering{message("third", 4), message("first", 2), message("withdrawn", 3), message("first", 2)} {
				n.Steer("a", each)
			}
			n.WithdrawSteering(key("withdrawn"))
			takeMessages()
			Expect(finished("host").Output).To(Equal("got first, third"))
			Expect(finished("first")).To(And(have.Reason(reason.Completed), HaveField("Steered", "host")))
			Expect(record("withdrawn")()).To(BeNil())
		})

		It("has not started if the running Turn ends without taking it", func() {
			release := hold(aJob("a", "host"))
			n.Steer("a", message("late", 2))
			release()
			finished("host")
			_, steerable := n.SteerableTurn("a")
			Expect(steerable).To(BeFalse())
			Expect(run(aJob("a", "late"))).To(And(have.Reason(reason.Completed), HaveField("Steered", "")))
		})

		It("is not offered to an engine that takes none", func() {
			hold(aJob("a", "host", func(job *turn.Job) { job.Steerable = false }))
			_, steerable := n.SteerableTurn("a")
			Expect(steerable).To(BeFalse())
		})
	})

	Describe("a decision", func() {
		var toolUseID string
		BeforeEach(func() {
			start(aJob("a", fakeEngine.On("t", func(ctx context.Context, run *fake.Run) error {
				toolUseID, err := run.Use("bash", `{"command":"ls"}`)
				if err != nil {
					return err
				}
				decision, err := run.Node.Ask(ctx, toolUseID)
				if err != nil {
					return err
				}
				return run.Answer(fmt.Sprint(decision))
			})))
			Eventually(record("t")).Should(HaveField("PendingApproval", And(Not(BeNil()), HaveField("Name", "bash"))))
			asking, err := record("t")()
			Expect(err).NotTo(HaveOccurred())
			toolUseID = asking.PendingApproval.ID
		})

		It("is awaited without a slot, and only the first for the call counts", func() {
			release := hold(aJob("b", "other"))
			n.Decide("t", "another call", engine.Decision{Allowed: true})
			n.Decide("t", toolUseID, engine.Decision{Message: "no"})
			n.Decide("t", toolUseID, engine.Decision{Allowed: true})
			Eventually(record("t")).Should(HaveField("PendingApproval", BeNil()))
			Expect(record("t")()).To(HaveField("Totals.Requests", int64(1)), "It goes on only once it has a slot again.")
			release()
			Expect(finished("t").Output).To(Equal("{false no}"))
		})

		It("is not awaited beyond the Turn's timeout", func() {
			clock.Step(time.Hour)
			Expect(finished("t")).To(And(have.Reason(reason.TimedOut), HaveField("PendingApproval", BeNil())))
			Expect(eventTypes("a", "t")).To(And(ContainElement(events.ToolResult), Not(ContainElement(events.ToolConfirmation))))
		})
	})
})
