package relay

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/pieces"
	"github.com/piloop/piloop/test/scripted"
)

func delta(fields string) string { return `{"choices":[{"index":0,"delta":{` + fields + `}}]}` }
func calls(all ...string) string { return delta(`"tool_calls":[{` + strings.Join(all, "},{") + `}]`) }
func finish(word string) string  { return `{"choices":[{"delta":{},"finish_reason":"` + word + `"}]}` }

func verbatim(data ...string) scripted.Reply { return scripted.Reply{Events: data} }

// joined returns what the events of a response have at the paths, in their order.
func joined(response string, paths ...string) (text string) {
	for line := range strings.Lines(response) {
		for _, path := range paths {
			text += gjson.Get(strings.TrimPrefix(line, "data: "), path).String()
		}
	}
	return text
}

// understood is what a client makes of a response of openai-completions: it joins calls by their index, as Pi does.
func understood(response string) string {
	text := "text " + joined(response, deltaPath+".content")
	if thinking := joined(response, deltaPath+"."+movedThinking); thinking != "" {
		text += ", thinking " + thinking
	}
	ids := map[string]bool{"": true}
	for i := 0; ; i++ {
		call := fmt.Sprintf("%s.tool_calls.#(index==%d).", deltaPath, i)
		id := joined(response, call+"id")
		if ids[id] {
			return text + ", " + joined(response, "choices.0.finish_reason")
		}
		ids[id] = true
		text += ", " + joined(response, call+"function.name") + " " + joined(response, call+"function.arguments")
	}
}

var _ = Describe("an answer", func() {
	DescribeTable("of a compatible server is normalised", func(want string, data ...string) {
		provider.On("Go.", verbatim(data...))
		Expect(understood(open(modelOf(engine.OpenAICompletions)).ask(hello))).To(Equal(want))
	},
		Entry("content as a list", "text Done., thinking Hm., stop",
			delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"Hm."}]},{"type":"text","text":"Do"}]`),
			delta(`"content":"ne."`), finish("stop")),
		Entry("two whole calls at one index", `text , a {"n":1}, b {"n":2}, tool_calls`,
			calls(`"index":0,"id":"x","function":{"name":"a","arguments":"{\"n\":1}"}`,
				`"index":0,"id":"y","function":{"name":"b","arguments":"{\"n\":2}"}`), finish("stop")),
		Entry("calls with no index and no id", `text , a {}, b {}, tool_calls`,
			calls(`"function":{"name":"a","arguments":"{}"}`), calls(`"function":{"name":"b","arguments":"{}"}`), finish("tool_calls")),
		Entry("the same, with their arguments yet to come",
			`text , a {}, b {}, tool_calls`, calls(`"function":{"name":"a"}`), calls(`"function":{"arguments":"{}"}`),
			calls(`"function":{"name":"b"}`), calls(`"function":{"arguments":"{}"}`), finish("tool_calls")),
		Entry("markup in a name", `text , a {}, b_c {}, tool_calls`,
			calls(`"function":{"name":"a<|channel|>commentary","arguments":"{}"}`, `"function":{"name":"b c","arguments":"{}"}`),
			finish("tool_calls")),
		Entry("two calls with one id", `text , a {}, b {}, tool_calls`,
			calls(`"index":0,"id":"x","function":{"name":"a","arguments":"{}"}`,
				`"index":1,"id":"x","function":{"name":"b","arguments":"{}"}`), finish("tool_calls")),
		Entry("a new id for each piece of one call", `text , a {"n":1}, tool_calls`,
			calls(`"index":3,"id":"x","function":{"name":"a","arguments":"{\"n\""}`),
			calls(`"index":3,"id":"y","function":{"arguments":":1}"}`), finish("tool_calls")),
		Entry("calls that take turns at one index", `text , a {"n":1}, b {"n":2}, tool_calls`,
			calls(`"id":"x","function":{"name":"a","arguments":"{\"n\""}`), calls(`"id":"y","function":{"name":"b","arguments":"{\"n\""}`),
			calls(`"id":"x","function":{"arguments":":1}"}`), calls(`"id":"y","function":{"arguments":":2}"}`), finish("tool_calls")),
		Entry("arguments as an object",
			`text , a {"n":1}, tool_calls`, calls(`"id":"x","function":{"name":"a","arguments":{"n":1}}`), finish("tool_use")),
		Entry("a call in the old form",
			`text , a {}, tool_calls`, delta(`"function_call":{"name":"a","arguments":"{}"}`), finish("function_call")),
		Entry("an ending after each call", `text , a {}, b {}, tool_calls`,
			calls(`"id":"x","function":{"name":"a","arguments":"{}"}`), finish("tool_calls"),
			calls(`"id":"y","function":{"name":"b","arguments":"{}"}`), finish("tool_calls")),
		Entry("other words for its ending", "text Done., stop", delta(`"content":"Done."`), finish(""), finish("EOS")),
		Entry("or for its limit", "text Ha, length", delta(`"content":"Ha"`), finish("max_tokens"), doneMark),
	)

	It("that comes whole, and not as a stream, is normalised too", func() {
		t := open(serving(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, "{\n"+`"choices":[{"message":{"content":"Done."},"finish_reason":"stop"}],`+
				`"usage":{"prompt_tokens":9,"prompt_cache_hit_tokens":4}}`)
		}))
		answer := t.ask(hello)
		Expect([]string{understood(answer), joined(answer, "usage.prompt_tokens_details.cached_tokens")}).
			To(Equal([]string{"text Done., stop", "4"}))
	})

	It("of openai-responses gets an event for each item that only its last event has", func() {
		provider.On("Go.", verbatim(
			`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"type":"output_text","text":"Done."}]}]}}`))
		Expect(joined(open(modelOf(engine.OpenAIResponses)).ask(hello), "item.content.0.text")).To(Equal("Done."))
	})

	It("of anthropic-messages gets a delta for a call that has begun with all its input", func() {
		provider.On("Go.",
			verbatim(`{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","name":"a","input":{"n":1}}}`,
				`{"type":"content_block_stop","index":0}`, `{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`))
		Expect(joined(open(modelOf(engine.AnthropicMessages)).ask(hello), "content_block.input", "delta.partial_json")).
			To(Equal(`{}{"n":1}`))
	})

	It("has no key that the arguments of a call spell with an escape, wherever they are split, and keeps other escapes", func() {
		t := open(modelOf(engine.OpenAICompletions))
		arguments := func(first, second string) string {
			provider.On("Go.", verbatim(calls(fmt.Sprintf(`"function":{"name":"a","arguments":%q}`, first)),
				calls(fmt.Sprintf(`"function":{"arguments":%q}`, second)), finish("tool_calls")))
			return joined(t.ask(hello), deltaPath+".tool_calls.0.function.arguments")
		}
		escaped := fmt.Sprintf(`{"k":"%s\u%04x%s"}`, dummyKey[:4], dummyKey[4], dummyKey[5:])
		harmless := `{"k":"\\u0073\u0073\/\n"}`
		for i := range escaped {
			Expect(arguments(escaped[:i], escaped[i:])).To(Equal(`{"k":"` + redact.Mark + `"}`))
		}
		for i := range harmless {
			Expect(arguments(harmless[:i], harmless[i:])).To(Equal(harmless))
		}

		provider.On("Go.", verbatim(fmt.Sprintf(
			`{"type":"response.completed","response":{"output":[{"type":"function_call","name":"a","arguments":%q}]}}`, escaped)))
		Expect(joined(open(modelOf(engine.OpenAIResponses)).ask(hello), "item.arguments")).To(Equal(`{"k":"` + redact.Mark + `"}`))
	})

	It("of openai-responses has no call twice, and is no success if its status says so", func() {
		const call = `{"type":"function_call","call_id":"x","name":"a<|channel|>"}`
		t := open(modelOf(engine.OpenAIResponses))
		provider.On("Go.", verbatim(`{"type":"response.output_item.done","output_index":1,"item":`+call+`}`,
			`{"type":"response.completed","response":{"output":[{"type":"message"},`+call+`]}}`))
		Expect(joined(t.ask(hello), "item.name")).To(Equal("a"))
		failed := verbatim(
			`{"type":"response.completed","response":{"status":"failed","error":{"message":"broke"},"output":[` + call + `]}}`)
		Expect(t.failureAfter(failed)).To(beFailure(reason.ModelRequestFailed, true, "broke"))
	})

	It("of openai-completions has no key that is spread over two names for thinking, and no call without a name", func() {
		t := open(modelOf(engine.OpenAICompletions))
		key := t.Model.APIKey
		provider.On("Go.", verbatim(delta(`"reasoning":"`+key[:6]+`"`),
			delta(`"reasoning_content":"`+key[6:]+`","reasoning":"`+key[6:]+`","content":"Done."`), finish("stop")))
		Expect(joined(t.ask(hello), deltaPath+".reasoning_content", deltaPath+".reasoning")).To(Equal(redact.Mark))
		Expect(t.failureAfter(verbatim(calls(`"function":{"arguments":"{}"}`), finish("tool_calls")))).
			To(beFailure(reason.ModelRequestFailed, true, "no name"))
	})

	for _, api := range engine.APIs {
		DescribeTable("of "+api+" is no success", func(reply scripted.Reply, code, words string) {
			t := open(modelOf(api))
			provider.On("Go.", reply)
			answer := t.ask(hello)
			Expect(t.Explain(answer)).To(beFailure(code, true, words))
			Expect(answer).NotTo(MatchRegexp(`"finish_reason":"|response.completed|stop_reason|finishReason|message_stop`))
		},
			Entry("with nothing", scripted.Say(), reason.EmptyAnswer, "empty"),
			Entry("with only thinking and space", scripted.Reply{Thinking: "Hm.", Chunks: []string{" \n"}}, reason.EmptyAnswer, "empty"),
			Entry("with only leaked markup",
				scripted.Say("<|tool_call>call:bash{command:ls}", "<tool_call|>"), reason.EmptyAnswer, "empty"),
			Entry("with only thinking in its text", scripted.Say("<think>Hm.", "</think>\n"), reason.EmptyAnswer, "empty"),
			Entry("with an error in vLLM's old form",
				verbatim(`{"object":"error","message":"broke","code":500}`), reason.ModelRequestFailed, "broke"),
			Entry("with only a call as text", scripted.Say("<tool_call>{}</tool_call>"), reason.ModelRequestFailed, "parser"),
			Entry("with no ending", verbatim(`{}`), reason.ModelRequestFailed, "before the answer was complete"),
			Entry("with an event that is no JSON", verbatim(`{"cho`), reason.ModelRequestFailed, "not JSON"),
			Entry("with an overload",
				verbatim(`{}`, `{"type":"error","error":{"type":"overloaded_error"}}`), reason.RateLimited, "overloaded"),
		)

		It("of "+api+" never has the key, however it is split", func() {
			random := pieces.Seeded(GinkgoRandomSeed())
			t := open(modelOf(api))
			const text = "a sk-dummy is " + dummyKey + ", dummy-of-the-session, sk"
			for range 30 {
				provider.On("Go.", scripted.Say(random.Split(text)...))
				answer := t.ask(hello)
				Expect(answer).NotTo(ContainSubstring(dummyKey))
				Expect(joined(answer, deltaPath+".content", "delta.text", "candidates.0.content.parts.0.text",
					`[@this].#(type=="response.output_text.delta").delta`)).To(
					Equal(strings.Replace(text, dummyKey, redact.Mark, 1)))
			}
		})
	}

	DescribeTable("of openai-completions is no success", func(retry bool, words string, data ...string) {
		Expect(open(modelOf(engine.OpenAICompletions)).failureAfter(verbatim(data...))).
			To(beFailure(reason.ModelRequestFailed, retry, words))
	},
		Entry("with an unknown ending", true, "network_error", delta(`"content":"Half"`), finish("network_error")),
		Entry("with a call that is missing", true, "no call", delta(`"content":"I will look."`), finish("tool_calls")),
		Entry("with only the mark of its end", true, "complete", delta(`"content":"Half"`), doneMark),
		Entry("with an error in its choice", false, "credit", `{"choices":[{"error":{"code":402,"message":"no"}}]}`),
		Entry("with a refusal", false, "I will not.", delta(`"refusal":"I will not."`), finish("stop")),
		Entry("with a filter", false, "declined", delta(`"content":"Half"`), finish("content_filter")),
	)

	It("that is a page is no success", func() {
		t := open(serving(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") }))
		Expect(t.failureAfter()).To(beFailure(reason.ModelRequestFailed, false, "baseURL"))
	})

	DescribeTable("that echoes the key gives it to neither the engine nor the log", func(status int, body string) {
		t := open(serving(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Echo", dummyKey)
			w.WriteHeader(status)
			for i := range len(body) {
				fmt.Fprint(w, body[i:i+1])
				_ = http.NewResponseController(w).Flush()
			}
		}))
		answer := t.ask(hello)
		if failure := t.Explain(answer); failure != nil {
			answer += failure.Message
		}
		Expect(answer).To(And(ContainSubstring(redact.Mark), Not(ContainSubstring("0123456789"))))
	},
		Entry("in a refusal", 400, `{"error":{"message":"bad `+dummyKey+`"}}`),
		Entry("escaped, in a refusal", 400, `{"error":{"message":"bad \u0073`+dummyKey[1:]+`"}}`),
		Entry("in an error within a stream",
			200, "data: "+delta(`"content":"a"`)+"\n\ndata: "+`{"error":{"message":"bad `+dummyKey+`"}}`+"\n\n"),
		Entry("escaped, in a field that nobody reads",
			200, "data: "+delta(`"content":"a","x":"\u0073`+dummyKey[1:]+`"`)+"\n\ndata: "+finish("stop")),
		Entry("in the arguments of a call, around other events", 200, "data: "+strings.Join([]string{
			calls(`"id":"x","function":{"name":"a","arguments":"{\"k\":\"` + dummyKey[:6] + `"}`), delta(`"content":"a"`),
			calls(`"function":{"arguments":"` + dummyKey[6:] + `\"}"}`), finish("stop"),
		}, "\n\ndata: ")),
	)

	DescribeTable("that is too large ends at the limit", func(start, piece string) {
		t := open(serving(func(w http.ResponseWriter, _ *http.Request) {
			for _, err := io.WriteString(w, start); err == nil; {
				_, err = io.WriteString(w, piece)
			}
		}))
		Expect(t.failureAfter()).To(beFailure(reason.ModelRequestFailed, false, "31 MiB"))
	},
		Entry("in many events", "", "data: "+delta(`"content":"`+strings.Repeat("a", 1<<20)+`"`)+"\n\n"),
		Entry("in one", "data: ", strings.Repeat("a", 1<<20)),
	)

	It("is estimated where the provider has not counted it, and counts where the relay has failed it", func() {
		t := open(modelOf(engine.OpenAICompletions))
		t.failureAfter(scripted.Say("Counted."))
		Expect(t.TakeUnreportedUsage()).To(BeZero())
		t.failureAfter(scripted.Reply{Chunks: []string{strings.Repeat("word", 50)}, Uncounted: true})
		Expect(t.TakeUnreportedUsage()).To(Equal(events.Usage{InputTokens: 11, OutputTokens: 50, Estimated: true}))
		t.failureAfter(scripted.Say())
		Expect(t.TakeUnreportedUsage()).To(Equal(events.Usage{InputTokens: scripted.InputTokens, OutputTokens: scripted.OutputTokens}))
	})
})
