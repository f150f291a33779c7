package relay

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/test/scripted"
)

var _ = Describe("a failure", func() {
	DescribeTable("has its cause", func(status int, text string, want cause) {
		Expect(causeOf(status, text)).To(Equal(want))
	},
		Entry(nil, 429, "Rate limit reached; add a payment method at /account/billing", rateLimit),
		Entry(nil, 429, "You exceeded your current quota, please check your plan and billing details. RESOURCE_EXHAUSTED", rateLimit),
		Entry(nil, 429, "Too many tokens, please wait before trying again", rateLimit),
		Entry(nil, 529, "", rateLimit),
		Entry(nil, 503, "The model is overloaded", rateLimit),
		Entry(nil, 0, `{"type":"overloaded_error"}`, rateLimit),
		Entry(nil, 429, `{"code":"insufficient_quota"}`, noCredit),
		Entry(nil, 400, "Your credit balance is too low", noCredit),
		Entry(nil, 402, "", noCredit),
		Entry(nil, 429, "Quota exceeded for metric: free_tier_requests, limit: 0", noCredit),
		Entry(nil, 429, "Request too large for gpt-6 on tokens per min: Limit 30000, Requested 50000", overflow),
		Entry(nil, 400, "This model's maximum context length is 8192 tokens", overflow),
		Entry(nil, 400, "the request exceeds the available context size", overflow),
		Entry(nil, 400, "Range of input length should be [1, 9]", overflow),
		Entry(nil, 413, "", overflow),
		Entry(nil, 401, "", badKey),
		Entry(nil, 400, "API key not valid", badKey),
		Entry(nil, 404, "", notFound),
		Entry(nil, 308, "", notFound),
		Entry(nil, 400, "m9 is not a valid model ID", notFound),
		Entry(nil, 400, "Unknown parameter: store", badRequest),
		Entry(nil, 503, "upstream connect error", serverFault),
		Entry(nil, 0, "something has happened", serverFault),
	)

	It("has advice of its own for each cause", func() {
		seen := map[string]bool{}
		for each := badRequest; each <= emptyAnswer; each++ {
			model := engine.Model{Name: "main"}
			message := problem.Message(failuref(each, "words").forEngine(model, false).Problem(model))
			Expect(message).To(MatchRegexp(`^[^%]*"main"[^%]*: words$`))
			Expect(seen).NotTo(HaveKey(message))
			seen[message] = true
		}
	})

	DescribeTable("says how long to wait", func(name, value string, want time.Duration) {
		Expect(retryAfter(http.Header{name: {value}}, time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC))).To(Equal(want))
	},
		Entry(nil, "Retry-After", "120", 2*time.Minute),
		Entry(nil, "Retry-After", "1.5", 1500*time.Millisecond),
		Entry(nil, "Retry-After", "Tue, 01 Jan 2030 00:00:30 GMT", 30*time.Second),
		Entry(nil, "Retry-After-Ms", "250", 250*time.Millisecond),
		Entry(nil, "Retry-After", "soon", time.Duration(0)),
	)

	It("may say so in its body", func() {
		refusal := classifyRefusal(429, `{"error":{"details":[{"retryDelay": "39s"}]}}`)
		Expect(refusal.cause).To(Equal(rateLimit))
		Expect(refusal.retryAfter).To(Equal(39 * time.Second))
	})

	It("that is a rate limit is tried again past the model's retries, and no sooner than the provider has asked", func() {
		t := open(modelOf(engine.OpenAICompletions))
		limited := scripted.Refuse(429, "slow down")
		for range 5 {
			Expect(t.failureAfter(limited)).To(beFailure(reason.RateLimited, true, "slow down"))
		}
		limited.Status = 503
		limited.Header = http.Header{"Retry-After": {"0.3"}}
		Expect(t.failureAfter(limited)).To(beFailure(reason.RateLimited, true, "300ms"))
		Expect(t.rateLimit()).To(ContainSubstring("slow down"))
		Expect(t.failureAfter(scripted.Say("Back."))).To(BeNil())
		Expect(t.rateLimit()).To(BeEmpty())
		requests := provider.AllRequests()
		Expect(requests[6].At.Sub(requests[5].At)).To(BeNumerically(">=", 300*time.Millisecond))
	})

	It("that is transient is tried again as often as the model's retries say, counted from the last answer", func() {
		t := open(modelOf(engine.OpenAICompletions))
		fault := scripted.Refuse(500, "oops")
		Expect(t.failureAfter(fault)).To(beFailure(reason.ModelRequestFailed, true, "oops"))
		Expect(t.failureAfter()).To(BeNil())
		Expect(t.failureAfter(fault)).To(HaveField("Retry", true))
		Expect(t.failureAfter(fault)).To(beFailure(reason.ModelRequestFailed, false, "raise its retries"))
	})

	It("that is spent credit is final at once, in words that Pi does not take for a transient failure", func() {
		t := open(modelOf(engine.OpenAICompletions))
		provider.On("Go.", scripted.Refuse(429, "Insufficient balance. Rate limit."))
		answer := t.ask(hello)
		Expect(answer).To(And(HavePrefix("424"), Not(ContainSubstring("Rate limit"))))
		Expect(t.Explain(answer)).To(beFailure(reason.ModelRequestFailed, false, "spent its credit"))
	})

	It("that the engine might adapt to reaches it in the provider's words, but not for ever", func() {
		t := open(modelOf(engine.AnthropicMessages))
		provider.On("Go.", scripted.Refuse(400, "thread: timeout"))
		for range maxAdaptations {
			Expect(t.ask(hello)).To(MatchRegexp(`^400(?s:.*)thread: timeout \(failure`))
		}
		Expect(t.ask(hello)).NotTo(ContainSubstring("timeout"))
	})

	It("comes of a provider that stays silent", func() {
		r.idleTimeout = 50 * time.Millisecond
		Expect(open(modelOf(engine.OpenAICompletions)).failureAfter(scripted.Reply{Hold: make(chan struct{})})).
			To(beFailure(reason.ModelRequestFailed, true, "silent"))
	})
})
