package transcript

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/pkg/events"
)

func render(all ...events.Event) string {
	GinkgoHelper()
	var out strings.Builder
	writer := NewWriter(&out, false)
	for _, event := range all {
		event.Turn = "t"
		encoded, err := json.Marshal(event)
		Expect(err).NotTo(HaveOccurred())
		Expect(writer.Write(events.Record{JSON: encoded})).To(Succeed())
	}
	return out.String()
}

var _ = Describe("Writer", func() {
	It("shows a Turn as a conversation, with each result under its call", func() {
		list, read := events.NewToolUse("bash", []byte(`{"command":"ls"}`)), events.NewToolUse("read", []byte(`{"path":"a.go"}`))
		Expect(render(
			events.NewText(events.UserMessage, "Look.\nClosely."),
			events.NewText(events.AgentThinking, "Where?"),
			events.NewRequestEnd("", events.Usage{InputTokens: 90, CacheReadTokens: 10, OutputTokens: 7}, false),
			list, events.NewToolResult(list.ID, "1\n2\n3\n4\n5\n6\n7\n8\n9\n", false),
			read, events.NewToolResult(read.ID, "No such file", true),
			events.NewText(events.AgentMessage, "Nothing."),
			events.NewIdle("completed"),
		)).To(Equal(`> Look.
> Closely.

thinking: Where?

● bash ls
  │ 1
  │ 2
  │ 3
  │ 4
  │ 5
  │ 6
  │ … 3 more lines

● read a.go
  ✗ No such file

Nothing.

— turn/t completed · 1 request · 100 tokens in, 7 out
`))
	})

	DescribeTable("shows a previewed message as its replay does", func(deltas ...string) {
		prompt, message := events.NewText(events.UserMessage, "Hi"), events.NewText(events.AgentMessage, "Hello, world")
		live := []events.Event{prompt, events.NewPreviewStart(message.ID)}
		for _, delta := range deltas {
			live = append(live, events.NewPreviewDelta(message.ID, delta))
		}
		Expect(render(append(live, message)...)).To(Equal(render(prompt, message)))
	}, Entry("with all deltas", "Hello", ", world"), Entry("with some", "Hel"), Entry("with none"))

	It("lets no text of a model or a tool control the terminal", func() {
		const hostile = "\x1b]0;title\a\x1b[2J\u009b31m\r\b\x7f\u202e"
		input, err := json.Marshal(map[string]string{"command": hostile})
		Expect(err).NotTo(HaveOccurred())
		use := events.NewToolUse(hostile, input)
		shown := render(
			events.NewText(events.UserMessage, hostile), events.NewText(events.AgentThinking, hostile),
			events.NewPreviewDelta("m", hostile),
			events.NewText(events.AgentMessage, hostile), use, events.NewToolResult(use.ID, hostile, false),
			events.NewError("x", hostile, events.Retrying), events.NewError("x", hostile, events.Exhausted))
		Expect(strings.ContainsAny(shown, "\x1b\a\u009b\r\b\x7f\u202e")).To(BeFalse())
		Expect(strings.Count(shown, `\x1b]0;title\x07\x1b[2J\u009b31m\x08\x7f\u202e`)).To(Equal(9))

		Expect(SafeJSON(input)).To(And(MatchJSON(input), MatchRegexp(`^[ -~]+$`)))
	})
})
