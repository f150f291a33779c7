package relay

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/scripted"
)

var _ = Describe("a request", func() {
	const one, two = `{"role":"user","content":"One."}`, `{"role":"user","content":"Two."}`

	// refusals counts those that the relay had to hear before it knew the repair.
	DescribeTable("that would be refused is repaired, now and later", func(api, body string, refusals int, kept, gone string) {
		t := open(modelOf(api))
		Expect([]string{t.ask(body), t.ask(body)}).To(HaveEach(HavePrefix("200")))
		requests := provider.AllRequests()
		Expect(requests).To(HaveLen(2 + refusals))
		Expect(requests[refusals:]).To(HaveEach(HaveField("Body", And(have.Words(strings.Fields(kept)...), Not(ContainSubstring(gone))))))
	},
		Entry("the user after a tool, twice", engine.OpenAICompletions, `{"model":"strict-template","messages":[`+one+`,`+
			`{"role":"assistant","tool_calls":[{"id":"a"}]},{"role":"tool","tool_call_id":"a","content":"r"},`+one+`,`+two+`]}`,
			0, "One. Two.", two),
		Entry("the same in openai-responses", engine.OpenAIResponses, `{"model":"strict-template","input":[`+one+`,`+
			`{"type":"function_call","call_id":"a"},{"type":"function_call_output","call_id":"a","output":"r"},`+one+`,`+two+`]}`,
			1, "input_text Two.", two),
		Entry("the same in anthropic-messages", engine.AnthropicMessages, `{"model":"strict-template","messages":[`+one+`,`+
			`{"role":"assistant","content":[{"type":"tool_use","id":"a"}]},`+
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a"},{"type":"text","text":"Three."}]},`+two+`]}`,
			1, "Three. Two.", two),
		Entry("thinking that came as a part of the content", engine.OpenAICompletions, `{"model":"mistral-large","messages":[`+one+`,`+
			`{"role":"assistant","content":"Yes.","reasoning_text":"Hm."},`+two+`]}`,
			0, "Yes.", "Hm."),
		Entry("thinking that is bound to another conversation", engine.AnthropicMessages, `{"model":"claude-sonnet-5","messages":[`+one+`,`+
			`{"role":"assistant","content":[{"type":"thinking","thinking":"Hm.","signature":"old"},{"type":"text","text":"Yes."}]},`+
			two+`]}`,
			1, "Yes.", "Hm."),
		Entry("the old name of the limit", engine.OpenAICompletions,
			`{"model":"gpt-6","max_tokens":7,"messages":[`+one+`]}`, 1, `"max_completion_tokens":7`, "max_tokens"),
		Entry("a tool that it names", engine.OpenAIResponses, `{"model":"gpt-6","input":[`+one+`],"tools":[`+
			`{"name":"mcp__s__good"},{"name":"mcp__s__bad","parameters":{"properties":{"a":{"type":"array"}}}}]}`,
			1, "mcp__s__good", "mcp__s__bad"),
		Entry("a tool that it numbers", engine.AnthropicMessages, `{"model":"claude-sonnet-5","messages":[`+one+`],"tools":[`+
			`{"name":"mcp__s__good"},{"name":"mcp__s__bad","input_schema":{"properties":{"a":{"items":[]}}}}]}`,
			1, "mcp__s__good", "mcp__s__bad"),
	)

	It("loses a tool that was added in its course, and the user is told", func() {
		t := open(modelOf(engine.AnthropicMessages))
		provider.On("One.", scripted.Refuse(400, "messages.1.content.0.tool.definition.input_schema: JSON schema is invalid"),
			scripted.Say("Done."))
		const addition = `{"role":"system","content":[{"type":"tool_addition","tool":{"definition":{"name":"mcp__s__bad"}}}]}`
		Expect(t.ask(`{"messages":[` + one + `,` + addition + `]}`)).To(HavePrefix("200"))
		Expect(provider.AllRequests()[1].Body).To(Equal(`{"messages":[` + one + `]}`))
		Expect(t.notices).To(HaveExactElements(have.Words("mcp__s__bad", "withheld", "JSON schema is invalid")))
	})

	const mcpTools = `"tools":[{"name":"bash"},{"name":"mcp__s__api_key"},{"name":"mcp__s__other"}]`
	DescribeTable("loses what is refused, with a notice", func(api, fields string, status int, complaint, kept, gone string) {
		t := open(modelOf(api))
		provider.On("One.", scripted.Refuse(status, complaint), scripted.Say("Done."))
		Expect(t.ask(`{` + fields + `}`)).To(HavePrefix("200"))
		Expect(provider.AllRequests()[1].Body).To(And(ContainSubstring(kept), Not(ContainSubstring(gone))))
		Expect(t.notices).To(HaveExactElements(have.Words("withheld", complaint)))
	},
		Entry("a tool whose name hints at another cause", engine.OpenAICompletions, `"messages":[`+one+`],`+mcpTools,
			400, "Invalid schema for function mcp__s__api_key", "mcp__s__other", "mcp__s__api_key"),
		Entry("all MCP tools, if it names none",
			engine.OpenAICompletions, `"messages":[`+one+`],`+mcpTools, 500, "JSON schema conversion failed", "bash", "mcp__"),
		Entry("an image in a result", engine.AnthropicMessages,
			`"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"a"}]},`+
				`{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":[{"type":"image","source":"pixels"}]}]},`+
				one+`]`,
			400, "Could not process image", "An image is left out", "pixels"),
	)

	It("asks for a shorter answer if that is what fills a window, and else leaves the overflow to the engine", func() {
		t := open(modelOf(engine.OpenAICompletions))
		tooLong := scripted.Refuse(400, "The maximum context length is 16384 tokens. You requested 16384 in the completion")
		provider.On("One.", tooLong, scripted.Say("Done."), tooLong)
		Expect(t.ask(`{"max_tokens":16384,"messages":[` + one + `]}`)).To(HavePrefix("200"))
		Expect(provider.AllRequests()[1].Body).To(ContainSubstring(`"max_tokens":8192`))
		Expect(t.ask(`{"max_tokens":16384,"user":"` + strings.Repeat("word ", 20_000) + `","messages":[` + one + `]}`)).
			To(HavePrefix("413"))
		Expect(provider.AllRequests()).To(HaveLen(3))
	})

	It("has the names of earlier calls normalised", func() {
		provider.On("One.", scripted.Refuse(400, "Invalid 'messages[0].tool_calls[0].function.name': string does not match pattern"),
			scripted.Say("Done."))
		const call = `{"role":"assistant","tool_calls":[{"id":"a","function":{"name":"bash<|channel|>"}}]}`
		body := `{"messages":[` + call + `,{"role":"tool","tool_call_id":"a"},` + one + `]}`
		Expect(open(modelOf(engine.OpenAICompletions)).ask(body)).To(HavePrefix("200"))
		Expect(provider.AllRequests()[1].Body).To(ContainSubstring(`"name":"bash"`))
	})

	It("never loses one of the engine's own tools", func() {
		t := open(modelOf(engine.AnthropicMessages))
		provider.On("One.", scripted.Refuse(400, "tools.0.custom.input_schema: JSON schema is invalid"))
		Expect(t.ask(`{"messages":[` + one + `],"tools":[{"name":"bash"}]}`)).To(HavePrefix("400"))
		Expect(provider.AllRequests()).To(HaveLen(1))
	})
})
