package engine

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
)

var _ = DescribeTable("NearestLevel", func(model Model, wanted, nearest string) {
	Expect(model.NearestLevel(wanted)).To(Equal(nearest))
},
	Entry("is off for a model that does not think", Model{}, "high", ThinkingOff),
	Entry("keeps a level that the model takes", Model{Reasoning: true}, "low", "low"),
	Entry("rounds up past a missing level", Model{Reasoning: true, LevelWords: map[string]*string{"low": nil}}, "low", "medium"),
	Entry("rounds down if there is none above", Model{Reasoning: true}, "max", "high"),
	Entry("takes max where it is listed", Model{Reasoning: true, LevelWords: map[string]*string{"max": new("max")}}, "xhigh", "max"),
)

var _ = DescribeTable("URL", func(api, baseURL, want string) {
	Expect(Model{API: api, BaseURL: baseURL}.URL("/models")).To(HaveField("String()", want))
},
	Entry("keeps the query", OpenAICompletions, "http://127.0.0.1/v1/?a=1", "http://127.0.0.1/v1/models?a=1"),
	Entry("adds Anthropic's version", AnthropicMessages, "http://127.0.0.1", "http://127.0.0.1/v1/models"),
	Entry("does not repeat Anthropic's version", AnthropicMessages, "http://127.0.0.1/v1", "http://127.0.0.1/v1/models"),
)

var _ = DescribeTable("the problem of a failed request", func(code, pattern string) {
	failure := RequestFailure{Reason: code, Message: "100% wrong"}
	Expect(failure.Problem(Model{Name: "main"})).To(And(HaveField("Reason", code), HaveField("Message", MatchRegexp(pattern))))
},
	Entry("has the relay's message", reason.ModelRequestFailed, `^100% wrong$`),
	Entry("adds the remedy for an overflow", reason.ContextOverflow, `contextWindow in Settings: 100% wrong$`),
)
