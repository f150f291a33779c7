package events

import (
	"context"
	"io"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/test/pieces"
)

// speak previews a message piece by piece, and then stores it.
func speak(session string, parts ...string) {
	GinkgoHelper()
	message := said("t", strings.Join(parts, ""))
	Expect(log.Broadcast(session, NewPreviewStart(message.ID))).To(Succeed())
	for _, part := range parts {
		Expect(log.Broadcast(session, NewPreviewDelta(message.ID, part))).To(Succeed())
	}
	Expect(log.Append(session, message)).To(Succeed())
}

var _ = Describe("Subscription", func() {
	subscribe := func(query Query) *Subscription {
		subscription := log.Subscribe(query)
		DeferCleanup(subscription.Close)
		return subscription
	}

	It("delivers previews live, with seq 0, and stores none", func(ctx context.Context) {
		subscription := subscribe(Query{Session: "a"})
		Expect(decoded(subscription.Next(ctx))).To(BeEmpty())
		speak("a", "Hel", "lo")
		speak("b", "elsewhere")

		Expect(subscription.Ready()).To(Receive())
		Expect(decoded(subscription.Next(ctx))).To(HaveExactElements(
			And(HaveField("Type", PreviewStart), HaveField("Seq", int64(0))),
			And(HaveField("Delta.Content.Text", "Hel"), HaveField("Seq", int64(0))),
			HaveField("Delta.Content.Text", "lo"),
			And(HaveField("Type", AgentMessage), HaveField("Seq", int64(1))),
		))
		Expect(stored(Query{Session: "a"})).To(Equal([]string{"1:Hello"}))
	})

	It("gives a subscriber that joins in mid-message none of its deltas", func(ctx context.Context) {
		Expect(log.Broadcast("a", NewPreviewStart("m"))).To(Succeed())
		subscription := subscribe(Query{Session: "a"})
		Expect(log.Broadcast("a", NewPreviewDelta("m", "half"))).To(Succeed())
		Expect(decoded(subscription.Next(ctx))).To(BeEmpty())
	})

	It("holds a bounded amount for a stalled subscriber, who then misses no stored event", func(ctx context.Context) {
		stalled := subscribe(Query{Session: "a"})
		Expect(decoded(stalled.Next(ctx))).To(BeEmpty())
		for range 100 {
			speak("a", strings.Repeat("x", 100<<10))
			Expect(stalled.inbox.size).To(BeNumerically("<=", backlogBytes))
		}
		Expect(decoded(stalled.Next(ctx))).To(And(HaveLen(100), HaveEach(HaveField("Type", AgentMessage))))
	})

	It("has no gap, repeat or garbled preview, wherever a subscriber joins and however slowly it reads", func(ctx context.Context) {
		const messages = 300
		random := pieces.Seeded(GinkgoRandomSeed())
		follow := func(after int64, pace pieces.Source) {
			defer GinkgoRecover()
			subscription := log.Subscribe(Query{Session: "a", After: after})
			defer subscription.Close()
			previews, finals := map[string]string{}, map[string]bool{}
			for after < messages {
				Eventually(ctx, subscription.Ready()).WithPolling(time.Millisecond).Should(Receive())
				time.Sleep(time.Duration(pace.IntN(3)*pace.IntN(20)) * time.Millisecond)
				for _, event := range decoded(subscription.Next(ctx)) {
					switch event.Type {
					case PreviewStart:
						previews[event.Preview.ID] = ""
					case PreviewDelta:
						Expect(previews).To(HaveKey(event.EventID))
						Expect(finals).NotTo(HaveKey(event.EventID))
						previews[event.EventID] += event.Delta.Content.Text
					default:
						after++
						Expect(event.Seq).To(Equal(after))
						Expect(strings.HasPrefix(event.Text(), previews[event.ID])).To(BeTrue())
						finals[event.ID] = true
					}
				}
			}
		}

		var followers sync.WaitGroup
		for n := range int64(messages) {
			if n%25 == 0 {
				after, pace := random.Int64N(n+3), pieces.Seeded(random.Int64())
				followers.Go(func() { follow(after, pace) })
			}
			speak("a", "1", random.Text(1, strings.Repeat("2", 40<<10)), "3")
		}
		followers.Wait()
	}, SpecTimeout(3*time.Minute))

	DescribeTable("ends", func(ctx context.Context, end func() error) {
		subscription := subscribe(Query{Session: "a"})
		Expect(decoded(subscription.Next(ctx))).To(BeEmpty())
		Expect(end()).To(Succeed())
		var last error
		for _, last = range subscription.Next(ctx) { //nolint:revive // Only the last value matters.
		}
		Expect(last).To(MatchError(io.EOF))
	},
		Entry("when its Session is deleted", func() error { return log.DeleteSession("a") }),
		Entry("when the log is closed", func() error { return log.Close() }),
	)
})
