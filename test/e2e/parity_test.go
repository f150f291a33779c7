package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// callID is the same in every conversation, and has a form that every provider keeps.
const callID = "abcdefghi"

// catalogueModel is a model as Pi names it, with its provider's API and host.
type catalogueModel struct {
	name, api, host, thinking string
	// inCI is set for one model each of Anthropic and OpenAI.
	inCI bool
}

var catalogueModels = []catalogueModel{
	{name: "anthropic/claude-sonnet-5-5", api: "anthropic-messages", host: "api.anthropic.com", inCI: true},
	{name: "anthropic/claude-haiku-4-5", api: "anthropic-messages", host: "api.anthropic.com", thinking: "high"},
	{name: "openai/gpt-6.2-sol", api: "openai-responses", host: "api.openai.com", inCI: true},
	{name: "openai/gpt-4.1", api: "openai-responses", host: "api.openai.com"},
	{name: "openrouter/moonshotai/kimi-k2.7-code", api: "openai-completions", host: "openrouter.ai"},
	{name: "openrouter/anthropic/claude-sonnet-5.5", api: "anthropic-messages", host: "openrouter.ai", thinking: "off"},
	{name: "google/gemini-4-argon", api: "google-generative-ai", host: "generativelanguage.googleapis.com"},
	{name: "deepseek/deepseek-v4-pro", api: "openai-completions", host: "api.deepseek.com"},
	{name: "xai/grok-4.7", api: "openai-responses", host: "api.x.ai"},
	{name: "groq/openai/gpt-oss-120b", api: "openai-completions", host: "api.groq.com", thinking: "low"},
	{name: "zai/glm-5.3", api: "openai-completions", host: "api.z.ai"},
	{name: "together/moonshotai/Kimi-K3", api: "openai-completions", host: "api.together.ai"},
	{name: "minimax/MiniMax-M3", api: "anthropic-messages", host: "api.minimax.io"},
}

// differences has, for each engine, what may differ from Pi by hand, as a pattern of the path, and why.
var differences = map[string]map[string]string{
	v1alpha1.EnginePi: {
		`^(prompt_cache_key|thread\.previous_message_id)$`: "They name a conversation and an answer, and there are two of each.",
		`\.signature$`: "They sign the prompt, with its name for the model.",
	},
	v1alpha1.EngineBuiltin: {
		`^prompt_cache_key$`:                  "It names a conversation, and there are two.",
		`^thread\.`:                           "It sends the whole conversation each time, which costs the same.",
		`^thinking\.block_binding\.`:          "It leaves out the thinking that is no longer bound, and needs no beta for that.",
		`^thinking\.display$`:                 "Summaries are the default where thinking has a budget.",
		`^toolConfig\.`:                       "It asks for no strict schemas, and checks arguments itself.",
		`^header\.anthropic-beta$`:            "Those are for threads, for dropping thinking and for changing the effort in place.",
		`^(output_config|reasoning)\.effort$`: "Pi fixes the one at the top and sets it in the conversation. The one in force is compared.",
	},
}

// modelSection is left out of Pi's prompt. By hand it names the model twice, and the provider by Pi's name for it.
var modelSection = regexp.MustCompile(`You are powered by the model .*`)

// leaves has each value of a request under its path.
func leaves(request scripted.Request) map[string]string {
	all := map[string]string{"header.anthropic-beta": request.Header.Get("Anthropic-Beta")}
	var walk func(path string, value gjson.Result)
	walk = func(path string, value gjson.Result) {
		if value.Type != gjson.JSON {
			all[path[1:]] = modelSection.ReplaceAllString(value.String(), "")
			return
		}
		for key, member := range value.ForEach {
			walk(path+"."+key.String(), member)
		}
	}
	walk("", gjson.Parse(request.Body))
	if field, limit := request.OutputLimit(); limit > 200_000 {
		// So high a limit is what the prompt leaves of the window, and prompts differ.
		all[field] = fmt.Sprintf("about %.0e", float64(limit))
	}
	return all
}

var (
	conversationPath = regexp.MustCompile(`^(messages|input|contents|system|systemInstruction|instructions|tools)\b`)
	effortInForce    = regexp.MustCompile(`"effort":"(\w+)"`)
)

// settingsOf leaves out the words and the tools, in which the builtin engine has its own, and adds what they amount to.
func settingsOf(request scripted.Request) map[string]string {
	all := leaves(request)
	maps.DeleteFunc(all, func(path, _ string) bool { return conversationPath.MatchString(path) })
	conversation := gjson.Get(request.Body, "messages").Raw + gjson.Get(request.Body, "input").Raw
	all["effort in force"] = cmp.Or(all["output_config.effort"], all["reasoning.effort"])
	for _, match := range effortInForce.FindAllStringSubmatch(conversation, -1) {
		all["effort in force"] = match[1]
	}
	all["has cache markers"] = fmt.Sprint(strings.Contains(conversation, "cache_control"))
	if strings.Contains(conversation, callID) { // A first request finds what another conversation has left.
		all["reads from the cache"] = fmt.Sprint(request.Usage.CacheReadTokens > 0)
	}
	return all
}

func unexplained(engineName string, byHand, through map[string]string) (lines []string) {
	paths := slices.Concat(slices.Collect(maps.Keys(byHand)), slices.Collect(maps.Keys(through)))
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		explained := slices.ContainsFunc(slices.Collect(maps.Keys(differences[engineName])), func(pattern string) bool {
			return regexp.MustCompile(pattern).MatchString(path)
		})
		if byHand[path] != through[path] && !explained {
			lines = append(lines, fmt.Sprintf("%s: by hand %.200q, on %s %.200q", path, byHand[path], engineName, through[path]))
		}
	}
	return lines
}

// requestsOf has the prompts sent, and returns the requests.
func requestsOf(send func(prompt string)) []scripted.Request {
	call := scripted.Bash("echo looked")
	call.Calls[0].ID = callID
	before := len(model.AllRequests())
	send(model.On("Look.", thinking(call), thinking(scripted.Say("Seen."))))
	send(model.On("Go on.", scripted.Say("Done.")))
	Expect(refusals(before)).To(BeEmpty())
	Expect(model.AllRequests()[before:]).To(HaveLen(3))
	return model.AllRequests()[before:]
}

var _ = Describe("the requests for a model of the catalogue", Ordered, ContinueOnFailure, func() {
	var c *cluster
	BeforeAll(func() {
		var spec v1alpha1.SettingsSpec
		for _, m := range catalogueModels {
			_, id, _ := strings.Cut(m.name, "/")
			spec.Models = append(spec.Models, v1alpha1.Model{
				Name: m.name, ID: id, API: m.api, BaseURL: model.URLOf(m.host), APIKey: "${MODEL_KEY}",
			})
		}
		c = up(newHost(modelVariables()...), noStandbys)
		c.apply(manifest("Settings", "default", spec))
	})

	through := func(engineName string, m catalogueModel) ([]scripted.Request, *v1alpha1.Session) {
		c.useEngine(engineName)
		session := c.sessionWith(v1alpha1.SessionSpec{Model: m.name, Thinking: v1alpha1.ThinkingLevel(m.thinking)})
		c.dataDirOf(session)
		return requestsOf(func(prompt string) { Expect(c.run(session, prompt)).To(have.Succeeded()) }), session
	}

	for _, m := range catalogueModels {
		It("are those of Pi by hand for "+m.name, longUnless(m.inCI), func() {
			onPi, session := through(v1alpha1.EnginePi, m)
			onBuiltin, _ := through(v1alpha1.EngineBuiltin, m)
			pi := rig.ByHand{
				Home: tempDir(), Dir: session.Status.WorkDir, Model: m.name, BaseURL: model.URLOf(m.host), Thinking: m.thinking,
			}
			byHand := requestsOf(func(prompt string) { Expect(pi.Send(ctx, prompt)).To(Succeed()) })

			var found []string
			for i := range byHand {
				found = append(found, unexplained(v1alpha1.EnginePi, leaves(byHand[i]), leaves(onPi[i]))...)
				found = append(found, unexplained(v1alpha1.EngineBuiltin, settingsOf(byHand[i]), settingsOf(onBuiltin[i]))...)
			}
			Expect(found).To(BeEmpty())
		})
	}
})
