package llm

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/scripted"
)

const (
	completions = "openai-completions"
	responding  = "openai-responses"
	messages    = "anthropic-messages"
	gemini      = "google-generative-ai"
)

var (
	read  = Tool{Name: "read", Description: "Reads.", Schema: `{"type":"object","properties":{"z":{},"a":{}}}`}
	write = Tool{Name: "write", Description: "Writes.", Schema: `{"type":"object"}`}
)

// provider answers as the handler does. Its model is as the catalogue has that id at that host.
type provider struct {
	Request
	bodies  []string
	headers []http.Header
}

func newProvider(api, host, id string, handler http.HandlerFunc) *provider {
	p := &provider{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		p.bodies = append(p.bodies, string(body))
		p.headers = append(p.headers, r.Header)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		handler(w, r)
	}))
	DeferCleanup(server.Close)
	declared := v1alpha1.Model{Reasoning: new(true)}
	model := engine.Model{API: api, ID: id, BaseURL: server.URL + "/" + host, APIKey: "token"}
	facts, err := models.FactsOf(model, declared, declared, models.EndpointInfo{})
	Expect(err).NotTo(HaveOccurred())
	p.Request = Request{
		Model: facts.Model, Thinking: "medium",
		System: "Be brief.", Tools: []Tool{read}, FirstTools: []Tool{read}, MaxTokens: 16384, CacheKey: "sess_1",
		Messages: []Message{{Role: User, Text: "Go."}},
	}
	return p
}

func saying(replies ...scripted.Reply) http.HandlerFunc {
	model := scripted.Start()
	DeferCleanup(model.Close)
	model.On("Go.", replies...)
	return model.ServeHTTP
}

func streaming(events ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			var typed struct{ Type string }
			_ = json.Unmarshal([]byte(event), &typed)
			fmt.Fprintf(w, "event: %s\ndata: %s\n\n", typed.Type, event)
		}
	}
}

// ask adds the reply, and a result for each call, to the conversation. It returns what was sent.
func (p *provider) ask() string {
	GinkgoHelper()
	reply, err := Send(context.Background(), p.Request)
	Expect(err).NotTo(HaveOccurred())
	var results []Message
	for i, call := range reply.Calls() {
		call.UseID = fmt.Sprintf("sevt_%d%d", len(p.Messages), i)
		results = append(results, Message{Role: ToolResult, UseID: call.UseID, Text: "result"})
	}
	stored, err := json.Marshal(reply.Message)
	var restored Message
	Expect(json.Unmarshal(stored, &restored), err).To(Succeed())
	p.Messages = slices.Concat(p.Messages, []Message{restored}, results)
	return p.bodies[len(p.bodies)-1]
}

func field(body, name string) string {
	var fields map[string]json.RawMessage
	Expect(json.Unmarshal([]byte(body), &fields)).To(Succeed())
	return string(fields[name])
}

var thoughtful = scripted.Reply{Thinking: "Hm.", Chunks: []string{"Look", "ing."}, Calls: scripted.Bash("ls").Calls}

var _ = Describe("each API", func() {
	DescribeTable("streams, gets its thinking back, and never two calls with one id", func(api, replayed string) {
		p := newProvider(api, "host.invalid", "m1", saying(thoughtful))
		var pieces []string
		p.OnText = func(_ int, text string) { pieces = append(pieces, text) }
		Expect(p.ask()).To(ContainSubstring(read.Schema))
		Expect(pieces).To(ContainElements("Look", "ing."))
		answer := p.Messages[1]
		Expect(answer.ThinkingText()).To(Equal("Hm."))
		Expect(answer.AnswerText()).To(Equal("Looking."))
		Expect(answer.Calls()[0].Input).To(Equal(`{"command":"ls"}`))
		Expect(answer.Tokens).To(BeEquivalentTo(110))
		p.ask()
		body := p.ask()
		Expect([]int{strings.Count(body, replayed), strings.Count(body, `"call_0"`), strings.Count(body, `"sevt_30"`)}).
			To(Equal([]int{2, 2, 2}), body)

		p.Model.ID = "another"
		Expect(p.ask()).To(And(ContainSubstring("Looking."), Not(ContainSubstring("Hm.")), Not(ContainSubstring("call_0"))))
	},
		Entry(nil, completions, `"reasoning_content":"Hm."`),
		Entry(nil, responding, `"encrypted_content":"sealed"`),
		Entry(nil, messages, `"signature":"signed"`),
	)

	for _, api := range engine.APIs {
		failure := func(handler http.HandlerFunc) *Failure {
			_, err := Send(context.Background(), newProvider(api, "host.invalid", "m1", handler).Request)
			Expect(err).To(BeAssignableToTypeOf(&Failure{}))
			return err.(*Failure) //nolint:errorlint // Send wraps nothing.
		}
		It(api+" passes on a refusal's words, and takes no answer that breaks off", func() {
			Expect(failure(saying(scripted.Refuse(424, "(failure n1)")))).
				To(And(HaveField("Status", 424), HaveField("Message", ContainSubstring("(failure n1)"))))
			Expect(failure(streaming())).To(Equal(errIncomplete))
		})

		It(api+" shows images to a model that takes them, and tells any other of them", func() {
			model := scripted.Start()
			DeferCleanup(model.Close)
			p := newProvider(api, "host.invalid", "m1", model.ServeHTTP)
			picture := []engine.Image{{MIMEType: "image/png", Data: []byte("picture")}}
			p.Messages = append(p.Messages,
				Message{Role: Assistant, Parts: []Part{{Call: &Call{UseID: "a", Name: "read"}}, {Call: &Call{UseID: "b", Name: "read"}}}},
				Message{Role: ToolResult, UseID: "a", Text: "one", Images: picture},
				Message{Role: ToolResult, UseID: "b", Text: "two", Images: picture})
			Expect(p.ask()).To(ContainSubstring("you cannot see images"))
			p.Model.Images, p.Messages = true, p.Messages[:4]
			Expect(p.ask()).To(ContainSubstring("cGljdHVyZQ=="))
			Expect(model.AllRequests()).To(HaveExactElements(HaveField("Images", 0), HaveField("Images", 2)))
		})

		It(api+" is sent no empty answer and no broken arguments, and nothing of the node's environment", func() {
			for _, name := range []string{"OPENAI_API_KEY", "OPENAI_ORG_ID", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"} {
				GinkgoT().Setenv(name, "planted")
			}
			p := newProvider(api, "host.invalid", "m1", saying(scripted.Reply{Thinking: "Only this."}, scripted.Say("Done.")))
			p.ask()
			p.Messages = append(p.Messages, Message{Role: User, Text: "Go."})
			Expect(p.ask()).NotTo(Or(ContainSubstring("assistant"), ContainSubstring(`"role":"model"`), ContainSubstring("Only this.")))
			p.Messages = append(p.Messages,
				Message{Role: Assistant, Parts: []Part{{Call: &Call{UseID: "u", Name: "re<|ad", Input: `{"pa`}}}},
				Message{Role: ToolResult, UseID: "u", Text: "no"})
			Expect(p.ask()).To(have.Words("unparsed", `"re__ad"`))
			Expect(fmt.Sprint(p.headers)).NotTo(ContainSubstring("planted"))
		})
	}
})

var _ = Describe("openai-completions", func() {
	It("gives back what a server has added", func() {
		call := func(text string) string { return `{"choices":[{"delta":{"tool_calls":[{` + text + `}]}}]}` }
		p := newProvider(completions, "host.invalid", "m1", streaming(`{"choices":[{"delta":{"reasoning":"Hm."}}]}`,
			call(`"index":0,"id":"a","extra_content":{"sign":1},"function":{"name":"read","arguments":"{\"n\""}`),
			call(`"index":0,"function":{"arguments":":1}"}`),
			call(`"index":1,"id":"b","function":{"name":"ls"}`), `{"choices":[{"delta":{},"finish_reason":"stop"}]}`))
		p.ask()
		Expect(p.Messages[1].Calls()).To(HaveExactElements(HaveField("Input", `{"n":1}`), HaveField("Name", "ls")))
		Expect(p.ask()).To(have.Words(`"reasoning":"Hm."`, `"extra_content":{"sign":1}`, `"arguments":"{}"`))
	})

	It("gives OpenRouter its details back, whole", func() {
		detail := func(text string) string {
			return `{"choices":[{"delta":{"reasoning_details":[{"type":"reasoning.` + text + `}]}}]}`
		}
		p := newProvider(completions, "openrouter.ai", "m1", streaming(
			detail(`text","text":"H"`), detail(`text","text":"m."`), detail(`text","signature":"s"`),
			detail(`encrypted","data":"d"`), `{"choices":[{"delta":{"content":"Done."},"finish_reason":"stop"}]}`))
		p.ask()
		Expect(p.ask()).To(ContainSubstring(
			`"reasoning_details":[{"signature":"s","text":"Hm.","type":"reasoning.text"},{"data":"d","type":"reasoning.encrypted"}]`))
	})

	DescribeTable("gets the fields that its host knows", func(host, id string, want ...string) {
		body := newProvider(completions, host, id, saying()).ask()
		optional := []string{"max_tokens", "max_completion_tokens", "prompt_cache_key", "store"}
		Expect(slices.DeleteFunc(optional, func(name string) bool { return field(body, name) == "" })).To(Equal(want))
	},
		Entry(nil, "localhost", "qwen3:8b", "max_tokens"),
		Entry(nil, "api.openai.com", "gpt-6", "max_completion_tokens", "prompt_cache_key"),
		Entry(nil, "openrouter.ai", "moonshotai/kimi-k2.7-code", "max_completion_tokens", "store"),
	)

	It("marks the system prompt, the last request's end and its own for Claude's cache", func() {
		p := newProvider(completions, "openrouter.ai", "anthropic/claude-opus-5", saying(scripted.Bash("ls")))
		p.ask()
		Expect(strings.Count(p.ask(), `"cache_control"`)).To(Equal(3))
	})
})

var _ = Describe("openai-responses", func() {
	It("asks only a reasoning model for its reasoning", func() {
		for id, want := range map[string]bool{"gpt-4.1": false, "gpt-6.2-sol": true} {
			p := newProvider(responding, "api.openai.com", id, saying())
			p.Model.Reasoning = false
			Expect(strings.Contains(p.ask(), "encrypted_content")).To(Equal(want), id)
		}
	})

	It("turns thinking off, unless the model cannot", func() {
		p := newProvider(responding, "api.openai.com", "m1", saying(scripted.Refuse(400, "none is not supported"), scripted.Say("Done.")))
		p.Thinking = "off"
		Expect([]string{field(p.ask(), "reasoning"), field(p.bodies[0], "reasoning")}).To(Equal([]string{"", `{"effort":"none"}`}))
	})
})

var _ = Describe("anthropic-messages", func() {
	It("marks the system prompt, the last request's end and its own for the cache", func() {
		p := newProvider(messages, "host.invalid", "m1", saying(thoughtful))
		p.ask()
		p.ask()
		body := p.ask()
		Expect([]int{strings.Count(field(body, "system"), "ephemeral"), strings.Count(field(body, "messages"), `"ephemeral"`)}).
			To(Equal([]int{1, 2}))
	})

	It("gets thinking back only after what it was written after", func() {
		p := newProvider(messages, "host.invalid", "m1", saying(thoughtful))
		p.ask()
		p.Tools = []Tool{read, write}
		Expect(p.ask()).NotTo(ContainSubstring("signed"))
		Expect(strings.Count(p.ask(), "signed")).To(Equal(1))
		p.Messages[0].Text = "A summary. Go."
		Expect(p.ask()).NotTo(ContainSubstring("signed"))
	})

	DescribeTable("is asked to think as its model takes that", func(id, level, want string) {
		p := newProvider(messages, "host.invalid", id, saying())
		p.Thinking = level
		body := p.ask()
		Expect(field(body, "thinking") + field(body, "output_config")).To(MatchRegexp(want))
	},
		Entry(nil, "claude-opus-4-6", "minimal", `adaptive.*"low"`),
		Entry(nil, "claude-opus-4-6", "medium", `adaptive.*"medium"`),
		Entry(nil, "claude-haiku-4-5-20251001", "high", `"budget_tokens":15360`),
		Entry(nil, "claude-haiku-5-5", "off", `^{"type":"disabled"}$`),
	)
})

var _ = Describe("google-generative-ai", func() {
	It("gives each thought signature back on its part, but only to its author", func() {
		p := newProvider(gemini, "host.invalid", "m1", saying(thoughtful))
		p.ask()
		Expect([]string{p.Messages[1].ThinkingText(), p.Messages[1].AnswerText()}).To(Equal([]string{"Hm.", "Looking."}))
		Expect(p.ask()).To(ContainSubstring(
			`{"thoughtSignature":"c2lnbmVk","functionCall":{"id":"call_0","name":"bash","args":{"command":"ls"}}}`))
		p.Model.ID = "another"
		Expect(p.ask()).To(And(ContainSubstring("Looking."), Not(ContainSubstring("thoughtSignature"))))
	})
})

var _ = Describe("a change of tools", func() {
	change := func(p *provider, now []Tool, message Message) (before, after string) {
		before = p.ask()
		message.Role, message.Text = System, "Tools have changed."
		p.Tools, p.Messages = now, append(p.Messages, message, Message{Role: User, Text: "Go."})
		return before, p.ask()
	}

	swap := Message{Added: []Tool{write}, Removed: []string{"read"}}
	DescribeTable("keeps the top of the request where it can", func(api, host, id string, now []Tool, message Message, told string) {
		before, after := change(newProvider(api, host, id, saying()), now, message)
		if told != "" {
			Expect(after).To(ContainSubstring(told))
			Expect(field(after, "tools")).To(Equal(field(before, "tools")))
		} else {
			Expect(field(after, "tools")).To(And(ContainSubstring(`"write"`), Not(ContainSubstring(`"read"`))))
		}
	},
		Entry(nil, messages, "api.anthropic.com", "claude-sonnet-5-5", []Tool{write}, swap, `"tool_removal"`),
		Entry(nil, messages, "api.anthropic.com", "claude-haiku-4-5", []Tool{write}, swap, ""),
		Entry(nil, responding, "api.openai.com", "gpt-6.2-sol", []Tool{read, write}, Message{Added: []Tool{write}}, `"additional_tools"`),
		Entry(nil, responding, "api.openai.com", "gpt-6.2-sol", []Tool{write}, swap, ""),
		Entry(nil, completions, "api.anthropic.com", "claude-sonnet-5-5", []Tool{write}, swap, ""),
	)

	It("goes to the top after all if the provider refuses that", func() {
		p := newProvider(messages, "api.anthropic.com", "claude-sonnet-5-5",
			saying(scripted.Say("One."), scripted.Refuse(400, "unknown beta"), scripted.Say("Two.")))
		_, after := change(p, []Tool{read, write}, Message{Added: []Tool{write}})
		Expect([]string{p.headers[1].Get("Anthropic-Beta"), p.headers[2].Get("Anthropic-Beta")}).
			To(HaveExactElements(HavePrefix("inline-tools"), ""))
		Expect(field(after, "tools")).To(ContainSubstring(`"write"`))
	})
})
