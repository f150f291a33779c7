package piexec

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/pieces"
	"github.com/piloop/piloop/test/rig"
)

const (
	headerLine  = `{"type":"session","version":3,"id":"sess-1","cwd":"/w"}`
	startLine   = `{"type":"turn_start"}`
	settledLine = `{"type":"agent_settled","aborted":false}`
	someUsage   = `{"input":100,"output":10,"cacheRead":5,"cacheWrite":1}`
	aCall       = `{"type":"toolCall","id":"1","name":"bash","arguments":{"command":"ls"}}`
)

func messageLine(fields string) string { return `{"type":"message_end","message":{` + fields + `}}` }

func assistantLine(stop string, blocks ...string) string {
	content := strings.Join(blocks, ",")
	return messageLine(fmt.Sprintf(`"role":"assistant","content":[%s],"usage":%s,"stopReason":%q`, content, someUsage, stop))
}

func resultLine(text string) string {
	return messageLine(`"role":"toolResult","toolCallId":"1","isError":false,"content":[` + textBlock(text) + `]`)
}

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func textBlock(text string) string { return `{"type":"text","text":` + quoted(text) + `}` }

func deltaLine(block int, text string) string {
	return fmt.Sprintf(`{"type":"message_update","usage":%s,"assistantMessageEvent":{"type":"text_delta","contentIndex":%d,"delta":%s}}`,
		someUsage, block, quoted(text))
}

// inertLines repeat usage, are unknown or are no events at all.
var inertLines = []string{
	"", "\r", "npm warn: something", "[1]", "null", `{"type":7}`, `{"no":"type"}`, `{"type":"from_the_future","usage":` + someUsage + `}`,
	`{"type":"message_update","assistantMessageEvent":7}`, `{"type":"auto_retry_start","errorMessage":7}`, `{"type":"agent_settled"`,
	`{"type":"message_start","message":{"role":"assistant","usage":` + someUsage + `}}`,
	`{"type":"turn_end","message":{"role":"assistant","usage":` + someUsage + `}}`,
	`{"type":"agent_end","messages":[{"role":"assistant","usage":` + someUsage + `}],"willRetry":false}`,
	`{"type":"entry_appended","entry":{"type":"custom","usage":"x"}}`,
	messageLine(`"role":"system","content":"text"`), messageLine(`"role":"user","content":[` + textBlock("hi") + `]`),
}

// bareNode has no tools and no relay.
type bareNode struct{ engine.Node }

func (bareNode) Tools(context.Context) (engine.NodeTools, error) { return engine.NodeTools{}, nil }
func (bareNode) Explain(string) *engine.RequestFailure           { return nil }

// translate returns what the lines come to, and the Turn's outcome.
func translate(lines ...string) (*rig.Sink, error) {
	sink := &rig.Sink{}
	t := &translator{sink: sink, model: engine.Model{Retries: 3}, explain: bareNode{}.Explain, expectedID: "sess-1"}
	if err := t.translate(strings.NewReader(strings.Join(lines, "\n"))); err != nil {
		return sink, err
	}
	return sink, t.result(sandbox.Exit{}, "")
}

func answered(lines ...string) *rig.Sink {
	GinkgoHelper()
	sink, err := translate(slices.Concat([]string{headerLine}, lines, []string{settledLine})...)
	Expect(err).NotTo(HaveOccurred())
	return sink
}

func failWith(code string, message ...string) types.GomegaMatcher {
	return And(
		BeAssignableToTypeOf(&problem.Problem{}),
		HaveField("Reason", code),
		HaveField("Message", ContainSubstring(strings.Join(message, ""))))
}

func totalsOf(all []events.Event) (totals events.Totals) {
	for _, event := range all {
		totals = totals.Plus(event.Spent())
	}
	return totals
}

var _ = Describe("the translator", func() {
	It("closes a request's span before its tools run, and pairs results with calls that share an id", func() {
		all := answered(startLine,
			assistantLine("toolUse", `{"type":"thinking","thinking":"hm<turn|>"}`, textBlock("Looking."), aCall, aCall),
			resultLine("first"), resultLine("second"), startLine, assistantLine("stop", textBlock("Done."))).Events

		Expect(rig.Types(all)).To(Equal([]events.Type{
			events.ModelRequestStart, events.AgentThinking, events.AgentMessage, events.ModelRequestEnd,
			events.ToolUse, events.ToolUse, events.ToolResult, events.ToolResult,
			events.ModelRequestStart, events.AgentMessage, events.ModelRequestEnd,
		}))
		Expect(all[1].Text()).To(Equal("hm"))
		Expect(all[3].ModelRequestStartID).To(Equal(all[0].ID))
		Expect(all[4].Input).To(MatchJSON(`{"command":"ls"}`))
		Expect([]string{all[6].ToolUseID, all[6].Text(), all[7].ToolUseID}).To(Equal([]string{all[4].ID, "first", all[5].ID}))
	})

	It("previews exactly the final message, under its id, however the deltas are split", func() {
		random := pieces.Seeded(GinkgoRandomSeed())
		for range 300 {
			lines, blocks := []string{startLine}, []string{}
			for block := range 3 {
				text := random.Text(8, "call:", "ls", "{", "}", "<|", "turn", ">", "model", " word")
				for _, piece := range random.Split(text) {
					lines = append(lines, deltaLine(block, piece))
				}
				blocks = append(blocks, textBlock(text))
			}
			sink := answered(append(lines, assistantLine("stop", blocks...))...)
			var previewed, final string
			for _, message := range rig.OfType(sink.Events, events.AgentMessage) {
				previewed, final = sink.Previews[message.ID], message.Text()
			}
			Expect(previewed).To(Equal(final))
		}
	})

	It("counts each usage once, whatever inert lines stand between", func() {
		random := pieces.Seeded(GinkgoRandomSeed())
		stream := []string{
			headerLine,
			`{"type":"compaction_start"}`, `{"type":"compaction_end","result":{"usage":` + someUsage + `}}`,
			startLine, deltaLine(0, "part"), assistantLine("error", textBlock("part"), `{"type":"toolCall"}`),
			`{"type":"auto_retry_start","errorMessage":"503"}`,
			startLine, assistantLine("toolUse", aCall),
			messageLine(`"role":"toolResult","toolCallId":"1","isError":true,"content":[],"usage":` + someUsage),
			`{"type":"entry_appended","entry":{"type":"usage","usage":` + someUsage + `}}`,
			startLine, assistantLine("stop", textBlock("Done.")) + "\r",
			settledLine,
		}
		plain, err := translate(stream...)
		Expect(err).NotTo(HaveOccurred())
		Expect(totalsOf(plain.Events)).To(Equal(events.Totals{
			Requests: 6, Usage: events.Usage{InputTokens: 600, OutputTokens: 60, CacheReadTokens: 30, CacheWriteTokens: 6},
		}))
		Expect(rig.OfType(plain.Events, events.AgentMessage)).To(HaveLen(1), "a failed attempt's text is not a message")

		for range 200 {
			noisy := slices.Clone(stream)
			for range 20 {
				noisy = slices.Insert(noisy, 1+random.IntN(len(noisy)), inertLines[random.IntN(len(inertLines))])
			}
			sink, err := translate(noisy...)
			Expect(err).NotTo(HaveOccurred())
			Expect(rig.Types(sink.Events)).To(Equal(rig.Types(plain.Events)))
			Expect(totalsOf(sink.Events)).To(Equal(totalsOf(plain.Events)))
		}
	})

	It("understands an event whose type is not its first key", func() {
		line := `{ "message":{"role":"assistant","content":[],"stopReason":"stop","usage":` + someUsage + `}, "type":"message_end"}`
		Expect(totalsOf(answered(line).Events).Requests).To(BeEquivalentTo(1))
	})

	It("keeps a call whose arguments are no object, and marks an image as left out", func() {
		all := answered(assistantLine("toolUse", `{"type":"toolCall","id":"","name":"","arguments":[1]}`),
			messageLine(`"role":"toolResult","toolCallId":"","isError":false,`+
				`"content":[{"type":"image","mimeType":"image/png","data":"AAAA"}]`),
			assistantLine("stop")).Events
		Expect(all[2].Input).To(MatchJSON(`{"arguments":[1]}`))
		Expect(all[3].Truncated).To(BeTrue())
		Expect(all[3].Text()).To(ContainSubstring("image/png, not shown to the model"))
	})

	DescribeTable("fails the Turn on a malformed event that carries authority", func(line string) {
		_, err := translate(headerLine, assistantLine("toolUse", aCall), line, resultLine("x"), assistantLine("stop"), settledLine)
		Expect(err).To(failWith(reason.ProtocolError, "cannot trust"))
	},
		Entry("a second header", headerLine),
		Entry("a torn message", `{"type":"message_end","message":{"role":"assis`),
		Entry("no message", `{"type":"message_end"}`),
		Entry("no stop reason", assistantLine("")),
		Entry("content that is no list", messageLine(`"role":"assistant","content":"x","stopReason":"stop","usage":`+someUsage)),
		Entry("text that is no string", assistantLine("stop", `{"type":"text","text":7}`)),
		Entry("a block without its text", assistantLine("stop", `{"type":"text"}`)),
		Entry("a call without a name", assistantLine("toolUse", `{"type":"toolCall","id":"2","arguments":{}}`)),
		Entry("a result without its call", strings.Replace(resultLine("x"), `"1"`, `"2"`, 1)),
		Entry("a result without isError", strings.Replace(resultLine("x"), `"isError":false,`, "", 1)),
		Entry("no usage", messageLine(`"role":"assistant","content":[],"stopReason":"stop"`)),
		Entry("negative usage", strings.Replace(assistantLine("stop"), "100", "-1", 1)),
		Entry("usage as text", strings.Replace(assistantLine("stop"), "100", `"100"`, 1)),
		Entry("a compaction's usage", `{"type":"compaction_end","result":{"usage":{"input":1}}}`),
		Entry("a usage entry without usage", `{"type":"entry_appended","entry":{"type":"usage"}}`),
	)

	It("fails the Turn on a message over the limit, but not on a repeat", func() {
		huge := strings.Repeat("x", MaxLineBytes)
		answered(`{"type":"agent_end","x":"`+huge+`"}`, huge+"x", assistantLine("stop"))
		_, err := translate(headerLine, assistantLine("stop", `{"type":"text","text":"`+huge+`"}`), settledLine)
		Expect(err).To(failWith(reason.ProtocolError, "over 32 MiB"))
	})

	DescribeTable("judges by the stream, and not by the exit status", func(code string, lines ...string) {
		_, err := translate(lines...)
		Expect(err).To(failWith(code))
	},
		Entry("no output", reason.LaunchFailed),
		Entry("a header without an id", reason.ProtocolError, `{"type":"session","version":3}`),
		Entry("no header", reason.ProtocolError, assistantLine("stop"), settledLine),
		Entry("an end before agent_settled", reason.ProtocolError, headerLine, assistantLine("stop"), `{"type":"agent_end"}`),
		Entry("no answer", reason.ProtocolError, headerLine, settledLine),
		Entry("a call that was left open", reason.ProtocolError, headerLine, assistantLine("toolUse", aCall), settledLine),
		Entry("an unknown stop reason", reason.ProtocolError, headerLine, assistantLine("deferred"), settledLine),
		Entry("a failed request", reason.ModelRequestFailed, headerLine, assistantLine("error"), settledLine),
		Entry("a cut-off answer", reason.MaxTokensReached, headerLine, assistantLine("length"), settledLine),
	)
})

func FuzzTranslator(f *testing.F) {
	f.Add(strings.Join(inertLines, "\n"))
	f.Add(strings.Join([]string{startLine, deltaLine(0, "a"), assistantLine("toolUse", textBlock("a"), aCall), resultLine("b"),
		`{"type":"compaction_start"}`, `{"type":"compaction_end","errorMessage":"x"}`, assistantLine("stop"), settledLine}, "\n"))
	f.Fuzz(func(t *testing.T, output string) {
		g := NewWithT(t)
		sink, err := translate(headerLine, output)
		_, classified := problem.As(err)
		g.Expect(err == nil || classified).To(BeTrue())

		open := map[string]bool{}
		for _, event := range sink.Events {
			g.Expect(json.Marshal(event)).Error().NotTo(HaveOccurred())
			open[event.ID] = true
			if event.Type == events.ModelRequestEnd || event.Type == events.ToolResult {
				closes := event.ModelRequestStartID + event.ToolUseID
				g.Expect(open).To(HaveKey(closes), "closes what is open, once")
				delete(open, closes)
			}
		}
	})
}
