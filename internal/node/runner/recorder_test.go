package runner

import (
	"context"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/rig"
)

// dummySecret has no digit and no capital, so that no time or id can hold a part of it by chance.
const dummySecret = "sk-dummy-qrstuvwxyz"

var _ = Describe("the recorder", func() {
	var r *recorder
	var subscription *events.Subscription
	BeforeEach(func(ctx context.Context) {
		log, err := events.Open(ctx, filepath.Join(GinkgoT().TempDir(), "events.db"))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(log.Close)
		r = &recorder{log: log, secrets: redact.New(dummySecret), spent: func() {}, turn: events.Turn{UID: "u", Session: "s", Name: "t"}}
		Expect(r.open("Use " + dummySecret)).To(Succeed())
		subscription = log.Subscribe(events.Query{Session: "s"})
		DeferCleanup(subscription.Close)
	})
	heard := func(ctx context.Context) (all []events.Event) {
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
		Expect(heard(ctx)[0].Text()).To(Equal("Use [redacted]"))
		message := events.NewText(events.AgentMessage, "Key "+dummySecret+" sk")
		for _, piece := range []string{"Key sk-dum", "my-qrst", "uvwxyz sk"} {
			r.Preview(message.ID, piece)
		}
		Expect(r.Append(events.NewToolUse(dummySecret, []byte(`{"a":"`+dummySecret+`"}`)), message)).To(Succeed())
		Expect(r.close(engine.Errorf(reason.ModelRequestFailed, "401 %s", dummySecret), "")).To(Succeed())

		var previewed string
		for _, delta := range rig.OfType(heard(ctx), events.PreviewDelta) {
			previewed += delta.Delta.Content.Text
		}
		Expect(previewed).To(Equal("Key [redacted] sk"))
		Expect(r.snapshot()).To(And(HaveField("Output", previewed), HaveField("Message", "401 [redacted]")))
	})

	It("marks a tool result and an output that it cuts, and keeps the answer whole in the log", func(ctx context.Context) {
		answer := strings.Repeat("€", MaxOutputBytes)
		Expect(r.Append(events.NewToolResult("u", strings.Repeat(dummySecret, MaxToolResultBytes), false), events.NewText(events.AgentMessage, answer))).To(Succeed())
		Expect(r.close(completed, "")).To(Succeed())

		all := heard(ctx)
		Expect(all[2].Truncated).To(BeTrue())
		Expect(len(all[2].Text())).To(BeNumerically("<=", MaxToolResultBytes))
		Expect(strings.Contains(all[2].Text(), "bytes cut")).To(BeTrue())
		Expect(all[3].Text()).To(Equal(answer))
		Expect(r.snapshot()).To(And(HaveField("Output", HaveLen(MaxOutputBytes-1)), HaveField("OutputTruncated", true)))
	})

	It("does not take the words before a tool call for the answer", func() {
		Expect(r.Append(events.NewText(events.AgentMessage, "Let me look."), events.NewToolUse("ls", []byte("{}")))).To(Succeed())
		Expect(r.close(completed, "")).To(Succeed())
		Expect(r.snapshot().Output).To(BeEmpty())
	})
})

var _ = Describe("slots", func() {
	It("hands a freed slot to the Turn that has waited longest", func() {
		name := func(name string) types.NamespacedName { return types.NamespacedName{Name: name} }
		s := slots{capacity: 2, urgent: map[types.NamespacedName]bool{}}
		Expect([]bool{s.join(name("a"), false), s.join(name("b"), false), s.join(name("c"), false), s.join(name("d"), false), s.join(name("e"), false), s.join(name("a"), false)}).
			To(Equal([]bool{true, true, false, false, false, true}))
		_, inherits := s.leave(name("c"))
		Expect(inherits).To(BeFalse())
		heir, _ := s.leave(name("a"))
		Expect(heir).To(Equal(name("d")))
		Expect([]bool{s.join(name("e"), false), s.join(name("d"), false)}).To(Equal([]bool{false, true}))

		Expect([]bool{s.join(name("child"), true), s.join(name("parent"), true)}).To(HaveEach(BeFalse()))
		Expect(s.line).To(Equal([]types.NamespacedName{name("b"), name("d"), name("child"), name("parent"), name("e")}))
	})
})
