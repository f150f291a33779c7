package models

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime"
	clocks "k8s.io/utils/clock/testing"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

func tryFacts(declared v1alpha1.Model, info EndpointInfo) (Facts, error) {
	located, err := Locate(declared, exported())
	if err != nil {
		return Facts{}, err
	}
	return FactsOf(engine.Model{ID: located.ID, API: located.API, BaseURL: located.BaseURL}, declared, located, info)
}

func factsOf(declared v1alpha1.Model, info EndpointInfo) Facts {
	GinkgoHelper()
	facts, err := tryFacts(declared, info)
	Expect(err).NotTo(HaveOccurred())
	return facts
}

func shown(facts Facts) map[string]string {
	values := map[string]string{}
	for _, value := range facts.Values() {
		values[value.Name] = value.Value + " from " + value.Source
	}
	return values
}

func compat(document string) *runtime.RawExtension {
	return &runtime.RawExtension{Raw: []byte(document)}
}

var _ = Describe("the facts of a model", func() {
	const gateway = "https://gateway.test/v1"

	DescribeTable("come from the right source", func(declared v1alpha1.Model, info EndpointInfo, want map[string]string) {
		values := shown(factsOf(declared, info))
		for name, value := range want {
			Expect(values[name]).To(Equal(value), name)
		}
	},
		Entry("the default Claude, by its id alone", v1alpha1.Model{Name: "claude-sonnet-5-5"}, EndpointInfo{}, map[string]string{
			"baseURL": "https://api.anthropic.com from catalogue", "api": "anthropic-messages from catalogue",
			"contextWindow": "1000000 from catalogue", "maxTokens": "128000 from catalogue", "input": "text, image from catalogue",
			"thinkingLevels": "low, medium, high, xhigh, max from catalogue", "compat.supportsMidConvoEffort": "true from catalogue",
			"cost": "input $2, output $10, cacheRead $0.1, cacheWrite $2.5 from catalogue",
		}),
		Entry("each override", v1alpha1.Model{
			Name: "claude-sonnet-5-5", ContextWindow: 64000, Input: []v1alpha1.InputKind{"text"},
			ThinkingLevels: []v1alpha1.ThinkingLevel{"off", "max"},
			Cost:           &v1alpha1.Prices{Input: "1", Output: "3"}, Compat: compat(`{"supportsMidConvoEffort":false}`),
		}, EndpointInfo{}, map[string]string{
			"contextWindow": "64000 from settings", "maxTokens": "64000 from catalogue",
			"input": "text from settings", "thinkingLevels": "off, max from settings",
			"cost":                          "input $1, output $3, cacheRead $1, cacheWrite $1 from settings",
			"compat.supportsMidConvoEffort": "false from settings",
		}),
		Entry("reasoning turned off", v1alpha1.Model{Name: "gpt-6.2-sol", Reasoning: new(false)},
			EndpointInfo{}, map[string]string{"reasoning": "false from settings", "thinkingLevels": ""}),
		Entry("by host, where two providers have the id",
			v1alpha1.Model{Name: "openai/gpt-oss-120b", BaseURL: "https://api.groq.com/openai/v1"}, EndpointInfo{},
			map[string]string{"compat.thinkingFormat": "", "compat.supportsStrictMode": "false from catalogue"}),
		Entry("a new model of a known provider", v1alpha1.Model{Name: "deepseek/deepseek-v9"}, EndpointInfo{},
			map[string]string{"compat.thinkingFormat": "deepseek from catalogue", "cost": "unknown from default"}),
		Entry("behind a gateway", v1alpha1.Model{Name: "gpt-6.2-sol", API: engine.OpenAIResponses, BaseURL: gateway}, EndpointInfo{},
			map[string]string{"contextWindow": "272000 from catalogue", "compat.supportsAdditionalTools": "true from catalogue"}),
		Entry("under Bedrock's id", v1alpha1.Model{Name: "us.anthropic.claude-haiku-4-5-20251001-v1:0",
			API: engine.AnthropicMessages, BaseURL: gateway}, EndpointInfo{},
			map[string]string{"contextWindow": "200000 from catalogue"}),
		Entry("behind a gateway with another API and a smaller window",
			v1alpha1.Model{Name: "anthropic/claude-sonnet-5-5", BaseURL: gateway}, EndpointInfo{ContextWindow: 200000},
			map[string]string{"contextWindow": "200000 from endpoint", "compat.supportsMidConvoEffort": "",
				"compat.cacheControlFormat": "anthropic from default"}),
		Entry("at the user's own server, whoever else has its weights",
			v1alpha1.Model{Name: "openai/gpt-oss-120b", BaseURL: gateway}, EndpointInfo{ContextWindow: 16384, RunsModel: true},
			map[string]string{"contextWindow": "16384 from endpoint", "cost": "unknown from default", "compat.thinkingFormat": ""}),
		Entry("an unknown one", v1alpha1.Model{Name: "m1", BaseURL: gateway}, EndpointInfo{}, map[string]string{
			"contextWindow": "128000 from default", "compat.supportsStore": "false from default",
			"compat.maxTokensField": "max_tokens from default",
		}),
	)

	DescribeTable("are refused with the cause", func(declared v1alpha1.Model, words string) {
		Expect(tryFacts(declared, EndpointInfo{})).Error().To(MatchError(ContainSubstring(words)))
	},
		Entry(nil, v1alpha1.Model{Name: "m1"}, "Give it a baseURL"),
		Entry(nil, v1alpha1.Model{Name: "gpt-6.2-sol", Compat: compat(`{"supportStore":false}`)}, `no field "supportStore"`),
		Entry(nil, v1alpha1.Model{Name: "gpt-6.2-sol", Compat: compat(`{"supportsStore":"false"}`)}, "of type boolean"),
		Entry(nil, v1alpha1.Model{Name: "gpt-6.2-sol", Compat: compat(`{"maxTokensField":"limit"}`)}, "max_completion_tokens, max_tokens"),
	)

	It("have higher prices for a long request, where the provider does", func() {
		prices := factsOf(v1alpha1.Model{Name: "gpt-6.2-sol"}, EndpointInfo{}).Prices
		Expect(prices.Of(events.Usage{InputTokens: 100_000, OutputTokens: 100_000})).To(BeNumerically("~", 1.2, 1e-9))
		Expect(prices.Of(events.Usage{InputTokens: 100_000, CacheReadTokens: 200_000})).To(BeNumerically("~", 0.44, 1e-9))
	})
})

var _ = DescribeTable("a key beside a vendor's base-URL variable", func(declared v1alpha1.Model, want string) {
	Expect(Locate(declared, exported("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"))).To(HaveField("BaseURL", want))
},
	Entry("goes to the gateway", v1alpha1.Model{Name: "gpt-6.2-sol"}, "${OPENAI_BASE_URL}"),
	Entry("does so from Settings that were made before the variable was set",
		v1alpha1.Model{Name: "m", BaseURL: "https://api.anthropic.com", APIKey: "${ANTHROPIC_API_KEY}"}, "${ANTHROPIC_BASE_URL}"),
	Entry("is not any other key for the vendor", v1alpha1.Model{Name: "gpt-6.2-sol", APIKey: "${MINE}"}, "https://api.openai.com/v1"),
	Entry("is not one that was named with an endpoint",
		v1alpha1.Model{Name: "m", BaseURL: "https://a.test", APIKey: "${OPENAI_API_KEY}"}, "https://a.test"),
)

func serving(handler http.HandlerFunc) engine.Model {
	server := httptest.NewServer(handler)
	DeferCleanup(server.Close)
	return engine.Model{ID: "m1", API: engine.OpenAICompletions, BaseURL: server.URL + "/v1", APIKey: "dummy-key"}
}

// ollama reports the window of its model only once that is loaded.
func ollama(window *atomic.Int64) engine.Model {
	var loaded atomic.Bool
	return serving(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/v1/models":
			fmt.Fprint(w, `{"data":[{"id":"m1:latest"}]}`)
		case path == "/api/generate":
			loaded.Store(true)
		case loaded.Load():
			fmt.Fprintf(w, `{"models":[{"name":"m1:latest","context_length":%d}]}`, window.Load())
		default:
			fmt.Fprint(w, `{"models":[]}`)
		}
	})
}

var _ = Describe("an endpoint", func() {
	DescribeTable("reports its window", func(ctx context.Context, list string, want EndpointInfo) {
		model := serving(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/v1/models" && r.Header.Get("Authorization") == "Bearer dummy-key" {
				fmt.Fprint(w, list)
			}
		})
		Expect(probe(ctx, model, true)).To(Equal(want))
	},
		Entry("llama.cpp, under any id",
			`{"data":[{"id":"a.gguf","meta":{"n_ctx":16384,"n_ctx_train":99999}}]}`, EndpointInfo{ContextWindow: 16384, RunsModel: true}),
		Entry("vLLM", `{"data":[{"id":"other","max_model_len":1},{"id":"m1","max_model_len":32768}]}`,
			EndpointInfo{ContextWindow: 32768, RunsModel: true}),
		Entry("OpenRouter", `{"data":[{"id":"m1","context_length":65536}]}`, EndpointInfo{ContextWindow: 65536}),
		Entry("Google", `{"models":[{"name":"models/m1","inputTokenLimit":65536}]}`, EndpointInfo{ContextWindow: 65536}),
		Entry("or not", `{"data":[{"id":"m1"}]}`, EndpointInfo{}),
		Entry("or something else", `<html>`, EndpointInfo{}),
	)

	It("is not followed elsewhere with the key", func(ctx context.Context) {
		elsewhere := serving(func(http.ResponseWriter, *http.Request) { defer GinkgoRecover(); Fail("it was followed") })
		Expect(probe(ctx, serving(http.RedirectHandler(elsewhere.BaseURL, http.StatusFound).ServeHTTP), true)).To(Equal(EndpointInfo{}))
	})

	It("that is Ollama loads its model for a Turn only, and is asked again while its window is too small", func() {
		var window atomic.Int64
		window.Store(4096)
		model := ollama(&window)
		endpoints := NewEndpoints()
		clock := clocks.NewFakeClock(time.Unix(1e9, 0))
		answers := make(chan bool, 9)
		endpoints.clock = clock
		endpoints.OnUpdate(func() { answers <- true })
		afterAnswer := func(look func(engine.Model) (EndpointInfo, bool)) []any {
			look(model)
			Eventually(answers).WithTimeout(time.Minute).Should(Receive())
			info, goodEnough := look(model)
			return []any{info.ContextWindow, goodEnough}
		}
		Expect(afterAnswer(endpoints.Cached)).To(Equal([]any{int64(0), true}))
		Expect(afterAnswer(endpoints.ForTurn)).To(Equal([]any{int64(4096), true}))

		window.Store(32768)
		clock.Step(2 * provisionalMaxAge)
		Expect(afterAnswer(endpoints.ForTurn)).To(Equal([]any{int64(32768), true}))

		window.Store(65536)
		clock.Step(2 * maxAge)
		Expect(afterAnswer(endpoints.ForTurn)).To(Equal([]any{int64(65536), true}))
	})
})
