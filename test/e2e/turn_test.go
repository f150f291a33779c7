package e2e

import (
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var _ = onEachEngine("a Turn applied with kubectl", func() {
	DescribeTable("uses real tools, counts exactly, and is remembered by the next", func(api, path string) {
		first := script(
			scripted.Reply{Thinking: "Plan.", Chunks: []string{"Writing."}, Calls: scripted.Bash("echo 42 > answer").Calls},
			scripted.Use("read", map[string]any{"path": "answer"}),
			scripted.Say("It is ", "42."))
		second := script(scripted.Reply{Chunks: []string{"Still 42."}, CacheTokens: 7})
		turns := shared.converse(v1alpha1.SessionSpec{Model: api}, first, second)

		Expect(turns).To(HaveEach(have.Succeeded()))
		Expect(turns[0].Status.Output).To(Equal("It is 42."))
		Expect(*turns[0].Status.Usage).To(Equal(v1alpha1.Usage{Requests: 3, InputTokens: 300, OutputTokens: 30}))
		Expect(*turns[1].Status.Usage).To(Equal(v1alpha1.Usage{Requests: 1, InputTokens: 100, OutputTokens: 10, CacheReadTokens: 7}))
		Expect(model.Requests(second)).To(HaveExactElements(And(
			HaveField("Path", path), HaveField("Model", "m1"), HaveField("Key", dummyKey),
			HaveField("Body", have.Words(first, "It is 42.")))))

		all := shared.eventsOf(turns[0])
		Expect(rig.Types(all)).To(Equal([]events.Type{
			events.UserMessage, events.StatusRunning,
			events.ModelRequestStart, events.AgentThinking, events.AgentMessage, events.ModelRequestEnd, events.ToolUse, events.ToolResult,
			events.ModelRequestStart, events.ModelRequestEnd, events.ToolUse, events.ToolResult,
			events.ModelRequestStart, events.AgentMessage, events.ModelRequestEnd, events.StatusIdle,
		}))
		Expect(all[11].Text()).To(Equal("42\n"))
		Expect([]int64{turns[0].Status.FirstSeq, turns[0].Status.LastSeq, turns[1].Status.FirstSeq}).To(Equal([]int64{1, 16, 17}))
	},
		Entry(nil, "openai-completions", "/v1/chat/completions"),
		Entry(nil, "openai-responses", "/v1/responses"),
		Entry(nil, "anthropic-messages", "/v1/messages"),
	)

	It("succeeds on a retry after a 503", func() {
		turn := shared.converse(v1alpha1.SessionSpec{}, script(scripted.Refuse(503, "overloaded"), scripted.Say("Back.")))[0]
		Expect(turn).To(have.Succeeded())
		Expect(*turn.Status.Usage).To(Equal(v1alpha1.Usage{Requests: 2, InputTokens: 100, OutputTokens: 10}))
		all := shared.eventsOf(turn)
		Expect(rig.OfType(all, events.ModelRequestEnd)).
			To(HaveExactElements(HaveField("IsError", HaveValue(BeTrue())), HaveField("IsError", HaveValue(BeFalse()))))
		Expect(rig.OfType(all, events.SessionError)).To(HaveExactElements(HaveField("Error.RetryStatus", events.Retrying)))
	})

	It("shows a compaction as an event, with its usage", func() {
		long := strings.Repeat("A long answer. ", 3000)
		before := len(model.AllRequests())
		turns := shared.converse(v1alpha1.SessionSpec{Model: "small"},
			script(scripted.Say(long)), script(scripted.Reply{Chunks: []string{long + "End."}, InputTokens: 30000}))
		Expect(turns).To(HaveEach(have.Succeeded()))

		all := shared.eventsOf(turns[1])
		compacted := rig.OfType(all, events.ContextCompacted)
		Expect(compacted).To(HaveLen(1))
		summaries := int64(len(model.AllRequests()) - before - 2)
		Expect(summaries).To(BeNumerically(">", 0))
		Expect(rig.OfType(all, events.ModelRequestEnd)).To(ContainElement(And(
			HaveField("ModelRequestStartID", compacted[0].ModelRequestStartID),
			HaveField("ModelUsage", &events.Usage{InputTokens: 100 * summaries, OutputTokens: 10 * summaries}))))
		Expect(turns[1].Status.Usage.InputTokens).To(Equal(30000 + 100*summaries))

		Expect(turns[1].Status.OutputTruncated).To(BeTrue())
		Expect(turns[1].Status.Output).To(Equal(long[:16<<10]), "the summary is not the answer")
		Expect(rig.OfType(all, events.AgentMessage)[0].Text()).To(Equal(long + "End."))
	})
})

var _ = everywhere("a Turn applied with kubectl", func() {
	It("fails on a 401, and shows the key nowhere although the provider echoes it", func() {
		turns := shared.converse(v1alpha1.SessionSpec{},
			script(scripted.Bash("env"), scripted.Say("It is ", dummyKey[:9], dummyKey[9:])),
			script(scripted.Refuse(401, "Incorrect key "+dummyKey)))
		Expect(turns[0].Status.Output).To(Equal("It is [redacted]"))
		Expect(rig.OfType(shared.eventsOf(turns[0]), events.ToolResult)[0].Text()).
			To(And(ContainSubstring("PATH="), Not(ContainSubstring("_KEY"))))
		Expect(turns[1]).To(have.Ended(v1alpha1.TurnFailed, reason.ModelRequestFailed, "401", "Incorrect key [redacted]", "apiKey"))

		Expect(shared.kubectl("get", "piloop", "-o", "yaml")).NotTo(ContainSubstring(dummyKey))
		Expect(filesHolding(shared.dataDirOf(rig.NewSession(turns[0].SessionKey().Name)), dummyKey)).
			NotTo(ContainElement(Not(HaveSuffix(".jsonl"))), "only Pi's own file has what the model said")
	})

	It("takes a prompt at the limit, full of characters that JSON escapes", func() {
		const line = "<p class=\"a\">text &amp; more</p>\n"
		prompt := strings.Repeat(line, v1alpha1.MaxPromptBytes/len(line)-1) + unique("end")
		turn := shared.converse(v1alpha1.SessionSpec{Model: "large"}, prompt)[0]
		Expect(turn.Status.Phase).To(Equal(v1alpha1.TurnSucceeded))
		Expect(model.Requests(prompt)).To(HaveLen(1))
	})
})

var _ = onBuiltin("a Turn applied with kubectl", func() {
	It("fails once its retries are spent, and leaves its Session usable", func() {
		refused := script(scripted.Refuse(503, "no healthy upstream"))
		turns := shared.converse(v1alpha1.SessionSpec{Model: "impatient"}, refused, script())
		Expect(turns).To(HaveExactElements(have.Ended(v1alpha1.TurnFailed, reason.ModelRequestFailed, "no healthy upstream", "retries"),
			have.Succeeded()))
		Expect(model.Requests(refused)).To(HaveLen(1))
	})
})

var _ = Describe("the samples", func() {
	It("run", func() {
		c := up(newHost(modelVariables()...), noStandbys)
		c.kubectl("apply", "-f", filepath.Join(rig.Root(), "config", "samples"))
		Expect([]*v1alpha1.Turn{c.finished("write"), c.finished("extend"), c.finished("tidy")}).To(HaveEach(have.Succeeded()))
		Expect(model.Requests("Now let it take the count as an argument.")).
			To(HaveExactElements(HaveField("Body", have.Words("POSIX shell", "first ten primes"))))
	})
})
