package turn

import (
	"context"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/rig"
)

// dummySecret has no digit and no capital, so that no time or id can hold a part of it by chance.
const dummySecret = "sk-dummy-qrstuvwxyz"

var _ = Describe("the recorder", func() {
	var r *recorder
	var clock *clocktesting.FakeClock
	var subscription *events.Subscription
	BeforeEach(func(ctx context.Context) {
		log, err := events.Open(ctx, filepath.Join(GinkgoT().TempDir(), "events.db"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(log.Close)
		clock = clocktesting.NewFakeClock(time.Time{})
		services := &Services{Log: log, Workspaces: workspace.NewStore(GinkgoT().TempDir(), nil), Changes: &change.Feed{}, Clock: clock}
		r = newRecorder(context.Background(), services, events.TurnRecord{UID: "u", Session: "s", Name: "t"})
		r.secrets = redact.New(dummySecret)
		Expect(r.claim("Use " + dummySecret)).To(Succeed())
		subscription = log.Subscribe(events.Query{Session: "s"})
		DeferCleanup(subscription.Close)
	})
	received := func(ctx context.Context) (all []events.Event) {
		for record, err := range subscription.Next(ctx) {
			Expect(err).NotTo(HaveOccurred())
			Expect(strings.Contains(string(record.JSON), "qrst")).To(BeFalse(), "the key, or its end")
			event, err := record.Event()
			Expect(err).NotTo(HaveOccurred())
			all = append(all, event)
		}
		return all
	}

	It("redacts every event, a preview that splits the key, and the outcome", func(ctx context.Context) {
		Expect(received(ctx)[0].Text()).To(Equal("Use [redacted]"))
		message := events.NewText(events.AgentMessage, "Key "+dummySecret+" sk")
		for _, piece := range []string{"Key sk-dum", "my-qrst", "uvwxyz sk"} {
			r.Preview(message.ID, piece)
		}
		Expect(r.Append(events.NewToolUse(dummySecret, []byte(`{"a":"`+dummySecret+`"}`)), message)).To(Succeed())
		Expect(r.finish(ending{outcome: outcome.Outcome{Reason: reason.ModelRequestFailed, Message: "401 " + dummySecret}})).To(Succeed())

		var previewed string
		for _, delta := range rig.OfType(received(ctx), events.PreviewDelta) {
			previewed += delta.Delta.Content.Text
		}
		Expect(previewed).To(Equal("Key [redacted] sk"))
		Expect(r.snapshot()).To(And(HaveField("Output", previewed), HaveField("Message", "401 [redacted]")))
	})

	It("marks a tool result and an output that it cuts, and keeps the answer whole in the log", func(ctx context.Context) {
		answer := strings.Repeat("€", maxOutputBytes)
		result := events.NewToolResult("u", strings.Repeat(dummySecret, maxToolResultBytes), false)
		Expect(r.Append(result, events.NewText(events.AgentMessage, answer))).To(Succeed())
		Expect(r.finish(ending{outcome: outcome.Completed})).To(Succeed())

		all := received(ctx)
		Expect(all[2].Truncated).To(BeTrue())
		Expect(len(all[2].Text())).To(BeNumerically("<=", maxToolResultBytes))
		Expect(strings.Contains(all[2].Text(), "bytes cut")).To(BeTrue())
		Expect(all[3].Text()).To(Equal(answer))
		Expect(r.snapshot()).To(And(HaveField("Output", HaveLen(maxOutputBytes-1)), HaveField("OutputTruncated", true)))
	})

	It("does not take the words before a tool call for the answer", func() {
		Expect(r.Append(events.NewText(events.AgentMessage, "Let me look."), events.NewToolUse("ls", []byte("{}")))).To(Succeed())
		Expect(r.finish(ending{outcome: outcome.Completed})).To(Succeed())
		Expect(r.snapshot().Output).To(BeEmpty())
	})

	Describe("under a budget", func() {
		BeforeEach(func() { r.budget.limit.MaxTotalTokens = 1000 })
		// admit returns once the request waits at the relay, or has been answered.
		admit := func(ctx context.Context) <-chan error {
			result := make(chan error, 1)
			go func() { result <- r.admitRequest(ctx) }()
			Eventually(func() bool { return clock.HasWaiters() || len(result) > 0 }).Should(BeTrue())
			return result
		}

		It("holds a request until its start has been recorded", func(ctx context.Context) {
			result := admit(ctx)
			Expect(result).NotTo(Receive())
			Expect(r.Append(events.New(events.ModelRequestStart))).To(Succeed())
			Eventually(result).Should(Receive(Succeed()))
		})

		It("refuses a request that the engine has not made", func(ctx context.Context) {
			start := events.New(events.ModelRequestStart)
			Expect(r.Append(start)).To(Succeed())
			Expect(r.Append(events.NewRequestEnd(start.ID, events.Usage{InputTokens: 1}, false))).To(Succeed())
			result := admit(ctx)
			clock.Step(eventTimeout)
			Eventually(result).Should(Receive(MatchError(errUnannounced)))
		})
	})
})
