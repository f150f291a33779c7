package models

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/pkg/engine"
)

func exported(variables ...string) func(string) string {
	values := map[string]string{}
	for _, name := range variables {
		values[name] = "dummy-key"
	}
	return func(name string) string { return values[name] }
}

var _ = Describe("Choose", func() {
	none := v1alpha1.SettingsSpec{}
	main := v1alpha1.Model{Name: "main", ID: "m1", API: engine.AnthropicMessages, BaseURL: "https://a.test", APIKey: "${A}", MaxTokens: 7}
	some := v1alpha1.SettingsSpec{Models: []v1alpha1.Model{main}}

	DescribeTable("refers to the first key in the environment, at its own provider", func(url, api string, variables ...string) {
		Expect(Flags{}.Choose(none, exported(variables...))).To(And(
			HaveField("BaseURL", url), HaveField("API", api), HaveField("APIKey", "${"+variables[0]+"}")))
	},
		Entry(nil, "https://api.anthropic.com", engine.AnthropicMessages, "ANTHROPIC_API_KEY", "OPENAI_API_KEY"),
		Entry(nil, "https://api.openai.com/v1", engine.OpenAIResponses, "OPENAI_API_KEY", "OPENROUTER_API_KEY"),
		Entry(nil, "https://openrouter.ai/api/v1", engine.OpenAICompletions, "OPENROUTER_API_KEY"),
		Entry(nil, "https://generativelanguage.googleapis.com/v1beta", engine.GoogleGenerativeAI, "GEMINI_API_KEY", "GROQ_API_KEY"),
		Entry(nil, "https://api.mistral.ai/v1", engine.OpenAICompletions, "MISTRAL_API_KEY"),
	)

	It("has a model with a usable window for the key of each provider", func() {
		for _, p := range catalogue().Providers {
			variables := append(VariablesIn(p.Endpoints[p.model(p.DefaultModel).API].BaseURL), p.KeyVariables[0])
			chosen, err := Flags{Model: p.Name + "/" + p.DefaultModel}.Choose(none, exported(variables...))
			Expect(err).NotTo(HaveOccurred(), p.Name)
			Expect(Variables(chosen, exported())).To(ContainElements(variables), p.Name)
			Expect(factsOf(chosen, EndpointInfo{}).ContextWindow).To(BeNumerically(">", 100_000), p.Name)
			Expect(Flags{}.Choose(none, exported(p.KeyVariables[0], "CLOUDFLARE_ACCOUNT_ID"))).Error().NotTo(HaveOccurred(), p.Name)
		}
	})

	atOpenRouter := v1alpha1.SettingsSpec{Models: []v1alpha1.Model{{Name: "openrouter/moonshotai/kimi-k2.7-code"}}}
	DescribeTable("finds who serves a name", func(name string, spec v1alpha1.SettingsSpec, key, wantURL, wantID string) {
		chosen, err := Flags{Model: name}.Choose(spec, exported(key))
		Expect(err).NotTo(HaveOccurred())
		Expect(Locate(chosen, exported())).To(And(HaveField("BaseURL", wantURL), HaveField("ID", wantID)))
	},
		Entry("provider/id", "groq/openai/gpt-oss-120b", some, "GROQ_API_KEY", "https://api.groq.com/openai/v1", "openai/gpt-oss-120b"),
		Entry("an id that is newer than the catalogue", "openai/gpt-9", none, "OPENAI_API_KEY", "https://api.openai.com/v1", "gpt-9"),
		Entry("an id of the default's provider, though it begins like another's",
			"openai/gpt-6.2-sol", atOpenRouter, "", "https://openrouter.ai/api/v1", "openai/gpt-6.2-sol"),
		Entry("one that has another API there",
			"anthropic/claude-sonnet-5.5", atOpenRouter, "ANTHROPIC_API_KEY", "https://openrouter.ai/api", "anthropic/claude-sonnet-5.5"),
		Entry("an id that only another provider with a key has",
			"gpt-6.2-sol", atOpenRouter, "OPENAI_API_KEY", "https://api.openai.com/v1", "gpt-6.2-sol"),
		Entry("an id at the user's own endpoint", "openai/gpt-oss-120b", some, "GROQ_API_KEY", "https://a.test", "openai/gpt-oss-120b"),
		Entry("a family", "haiku", none, "ANTHROPIC_API_KEY", "https://api.anthropic.com", "claude-haiku-5-5"),
	)

	It("names the key that a provider needs", func() {
		Expect(Flags{Model: "groq/openai/gpt-oss-120b"}.Choose(atOpenRouter, exported())).
			Error().To(MatchError(ContainSubstring("export GROQ_API_KEY")))
		Expect(Flags{Model: "opus"}.Choose(none, exported("OPENAI_API_KEY"))).Error().To(MatchError(ContainSubstring("ANTHROPIC_API_KEY")))
	})

	DescribeTable("follows the flags", func(flags Flags, spec v1alpha1.SettingsSpec, want v1alpha1.Model) {
		Expect(flags.Choose(spec, exported("ANTHROPIC_API_KEY", "OPENAI_API_KEY"))).To(Equal(want))
	},
		Entry("none: Settings stay as they are", Flags{}, some, main),
		Entry("a model's id finds its entry", Flags{Model: "m1"}, some, main),
		Entry("a new model shares the default's endpoint", Flags{Model: "m2"}, some,
			v1alpha1.Model{Name: "m2", API: main.API, BaseURL: main.BaseURL, APIKey: main.APIKey}),
		Entry("another endpoint gets no key from the environment", Flags{Model: "q", BaseURL: "http://o"}, none,
			v1alpha1.Model{Name: "q", API: engine.OpenAICompletions, BaseURL: "http://o"}),
		Entry("a key does not follow its model to another endpoint", Flags{Model: "main", BaseURL: "http://o"}, some,
			v1alpha1.Model{Name: "main", ID: "m1", API: engine.OpenAICompletions, BaseURL: "http://o", MaxTokens: 7}),
		Entry("a provider's variable picks that provider", Flags{Model: "g", KeyVariable: "OPENAI_API_KEY"}, some,
			v1alpha1.Model{Name: "g", API: engine.OpenAIResponses, BaseURL: "https://api.openai.com/v1", APIKey: "${OPENAI_API_KEY}"}),
		Entry("a provider's variable alone picks its model, and is not sent to the default's endpoint",
			Flags{KeyVariable: "OPENAI_API_KEY"}, some,
			v1alpha1.Model{
				Name: "gpt-6.2-sol", API: engine.OpenAIResponses, BaseURL: "https://api.openai.com/v1", APIKey: "${OPENAI_API_KEY}",
			}),
	)

	It("sends a key nowhere that it was not told to", func() {
		for _, spec := range []v1alpha1.SettingsSpec{none, some} {
			Expect(Flags{Model: "m", KeyVariable: "MINE"}.Choose(spec, exported("ANTHROPIC_API_KEY"))).
				Error().To(MatchError(ContainSubstring("--base-url")))
		}
	})

	It("says what to do when nothing names a model", func() {
		Expect(Flags{Model: "m"}.Choose(none, exported())).Error().To(MatchError(ErrNone))
	})
})

var _ = DescribeTable("Validate", func(flags Flags, message string) {
	Expect(flags.Validate()).To(MatchError(And(ContainSubstring(message), Not(ContainSubstring("sk-")))))
},
	Entry("a key in place of its variable", Flags{KeyVariable: "sk-123"}, "not the key"),
	Entry("a window in thousands", Flags{ContextWindow: 32}, "in tokens"),
	Entry("an unknown API", Flags{API: "openai"}, "openai-completions"),
	Entry("an endpoint without a model", Flags{BaseURL: "http://h"}, "needs --model"),
	Entry("an endpoint without a scheme", Flags{Model: "m", BaseURL: "localhost:11434"}, "http://"),
)

var _ = DescribeTable("CutLevel", func(flags Flags, wantModel, wantLevel string) {
	level := flags.CutLevel()
	Expect([]string{level, flags.Model}).To(Equal([]string{wantLevel, wantModel}))
},
	Entry(nil, Flags{Model: "anthropic/claude-sonnet-5-5:high"}, "anthropic/claude-sonnet-5-5", "high"),
	Entry(nil, Flags{Model: "qwen3:8b"}, "qwen3:8b", ""),
	Entry(nil, Flags{Model: "mine:high"}, "mine:high", ""),
	Entry(nil, Flags{Model: "gpt-6.2-sol:high", BaseURL: "http://h"}, "gpt-6.2-sol:high", ""),
)
