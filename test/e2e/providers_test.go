package e2e

import (
	"net/http"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func (c *cluster) forkOn(source *v1alpha1.Session) *v1alpha1.Session {
	spec := v1alpha1.SessionSpec{Model: source.Spec.Model, AgentName: source.Spec.AgentName}
	spec.ForkFrom = &v1alpha1.ForkFrom{SessionName: v1alpha1.ObjectName(source.Name)}
	return c.sessionWith(spec)
}

// tinyPNG makes dot.png.
const tinyPNG = "echo iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg== | base64 -d >dot.png"

var _ = onEachEngine("a real model's provider", func() {
	// The last Claude binds its thinking too, but cannot be asked to drop it: there the relay hears refusals.
	DescribeTable("takes an image, new tools, a compaction and a fork", func(name string, window int, mayRefuse bool) {
		before := len(model.AllRequests())
		agent := shared.agent(v1alpha1.AgentSpec{System: "Be brief."})
		session := shared.sessionWith(v1alpha1.SessionSpec{AgentName: agent, Model: name})
		first := shared.run(session,
			script(thinking(scripted.Bash(tinyPNG)), scripted.Use("read", object{"path": "dot.png"}), thinking(scripted.Say("A dot."))))
		Expect(shared.results(first)[1]).To(ContainSubstring("image/png, shown to the model"))
		Expect(model.Requests(first.Spec.Prompt)[2].Images).To(Equal(1))
		Expect(first.Status.Usage.CostUSD).NotTo(BeEmpty())

		shared.apply(manifest("Agent", string(agent), v1alpha1.AgentSpec{
			System: "Be thorough.", MCPServers: []v1alpha1.MCPServer{{Name: "late", Command: "sh", Args: []string{"-c", stdioServer}}},
		}))
		long := thinking(scripted.Say(strings.Repeat("A long answer. ", 6000)))
		Expect(shared.run(session, script(thinking(scripted.Use("mcp__late__tell", object{})), long))).To(have.Succeeded())

		full := thinking(scripted.Say("Nearly full."))
		full.InputTokens = window - 1000
		compacted := shared.run(session, script(thinking(scripted.Bash("true")), full))
		Expect(rig.OfType(shared.eventsOf(compacted), events.ContextCompacted)).To(HaveLen(1))

		for _, each := range []*v1alpha1.Session{session, shared.forkOn(session)} {
			turn := shared.run(each, thinkingPrompt())
			Expect(turn).To(have.Succeeded())
			Expect(rig.OfType(shared.eventsOf(turn), events.AgentThinking)).To(HaveLen(2))
			Expect(model.Requests(turn.Spec.Prompt)[0].Body).
				To(And(ContainSubstring("Nearly full."), Not(ContainSubstring(first.Spec.Prompt))))
		}
		if !mayRefuse {
			Expect(refusals(before)).To(BeEmpty())
		}
	},
		Entry("Anthropic", "claude", 1_000_000, false),
		Entry("OpenAI", longUnless(definingBuiltin), "gpt", 272_000, false),
		Entry("OpenRouter", longUnless(definingBuiltin), "kimi", 262_144, false),
		Entry("Google", longUnless(definingBuiltin), "gemini", 1_048_576, false),
		Entry("a gateway to an older Claude", longUnless(definingBuiltin), "older-claude", 1_000_000, true),
	)

	It("that demands alternating roles takes the Turn after a cancel during a tool, and after failures", func() {
		before := len(model.AllRequests())
		children := newSleepers()
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: "mistral"})
		cancelled := shared.send(session, script(thinking(children.block())))
		shared.awaitProcesses(cancelled, children, 1)
		succeeds(shared.Command("cancel", "turn/"+cancelled.Name))
		for range 2 {
			Expect(shared.run(session, script(scripted.Refuse(503, "away")))).
				To(have.Ended(v1alpha1.TurnFailed, reason.ModelRequestFailed, "503", "has a fault"))
		}
		turn := shared.run(session, thinkingPrompt())
		Expect(turn).To(And(have.Succeeded(), HaveField("Status.Output", "Done.")))
		Expect(rig.OfType(shared.eventsOf(turn), events.AgentThinking)).
			To(HaveEach(HaveField("Content", HaveEach(HaveField("Text", "Hm.")))))
		Expect(refusals(before)).To(BeEmpty())
	})

	It("gets no image for a model that takes none, and the log says so", func() {
		turn := shared.run(shared.newSession(), calling(scripted.Bash(tinyPNG), scripted.Use("read", object{"path": "dot.png"})))
		Expect(shared.results(turn)[1]).To(ContainSubstring("takes no images"))
		Expect(model.Requests(turn.Spec.Prompt)).To(HaveEach(HaveField("Images", 0)))
	})
})

var _ = onEachEngine("a context window", func() {
	// Settings give the small model its window. That of the narrow one shows only in its refusals.
	DescribeTable("fails only the Turn whose prompt is too long", func(name string, kilobytes int) {
		model.Limit("narrow", 32000)
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: name})
		first := shared.run(session, script())
		turn := shared.run(session, strings.Repeat("Ten bytes ", kilobytes*100))
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.ContextOverflow, "shorter"))
		Expect(shared.nextRequestBody(session)).
			To(Or(ContainSubstring(first.Spec.Prompt), ContainSubstring("summary-of-earlier-conversation")))
	},
		Entry("where it is known", "small", 300),
		Entry("where it is not", "narrow", 300),
	)

	It("that is small leaves the answer to a long prompt its room", func() {
		prompt := model.On(unique("prompt")+strings.Repeat(" word", 7000), scripted.Say("Done."))
		Expect(shared.run(shared.sessionWith(v1alpha1.SessionSpec{Model: "tiny"}), prompt)).To(have.Succeeded())
		_, limit := model.Requests(prompt)[0].OutputLimit()
		Expect(limit).To(BeNumerically(">", 3000))
	})

	It("of unknown size holds a Turn whose results fill it", func() {
		model.Limit("narrow", 32000)
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: "narrow"})
		fill := scripted.Bash("yes word | head -c 1999 | tr -d '\\n'; yes $(seq 99) | head -c 48000")
		turn := shared.run(session, calling(together(fill, fill, fill, fill)))
		Expect(turn).To(have.Succeeded())
		Expect(shared.run(session, script())).To(have.Succeeded())
	})
})

func limited(status int, message, retryAfter string) scripted.Reply {
	reply := scripted.Refuse(status, message)
	reply.Header = http.Header{"Retry-After": {retryAfter}}
	return reply
}

func rateLimited(words ...string) OmegaMatcher {
	return And(have.Running(), have.Condition(v1alpha1.ConditionFinished, "False", reason.RateLimited, words...))
}

var _ = onEachEngine("a rate limit", func() {
	It("is waited out, however often it comes and whatever the model's retries", func() {
		replies := slices.Repeat(
			[]scripted.Reply{limited(429, "Quota exceeded; see your billing details", "0.01"), limited(529, "busy", "0.01")}, 4)
		midway := scripted.Reply{Events: []string{`{"choices":[{"delta":{"content":"Half"}}]}`, `{"error":{"message":"overloaded"}}`}}
		prompt := script(
			slices.Concat([]scripted.Reply{midway}, replies, []scripted.Reply{limited(429, "slow down", "1"), scripted.Say("Back.")})...)
		turn := shared.run(shared.sessionWith(v1alpha1.SessionSpec{Model: "impatient"}), prompt)
		Expect(turn).To(And(have.Succeeded(), HaveField("Status.Output", "Back.")))
		requests := model.Requests(prompt)
		Expect(requests[10].At.Sub(requests[9].At)).To(BeNumerically(">=", time.Second))
		Expect(rig.OfType(shared.eventsOf(turn), events.SessionError)).
			To(And(HaveLen(10), HaveEach(HaveField("Error.Code", reason.RateLimited))))
	})
})

var _ = onBuiltin("a rate limit", func() {
	It("shows in the status, until the Turn is cancelled or times out", func() {
		session := shared.newSession()
		turn := shared.send(session, script(limited(429, "come back tomorrow", "86400")))
		shared.await(turn, rateLimited("come back tomorrow", "24h"))
		Expect(succeeds(shared.Command("cancel", "turn/"+turn.Name))).To(ContainSubstring("Cancelled"))
		Expect(model.Requests(turn.Spec.Prompt)).To(HaveLen(1))

		expiring := rig.NewTurn(session, turn.Spec.Prompt)
		expiring.Spec.Timeout = &metav1.Duration{Duration: time.Second}
		Expect(shared.Create(ctx, expiring)).To(Succeed())
		Expect(shared.finished(expiring.Name)).To(have.Ended(v1alpha1.TurnTimedOut, reason.TimedOut))
	})

	It("is told to a user who gets only the answer", func() {
		run := start(shared.Command("run", script(limited(429, "come back tomorrow", "86400"))))
		Eventually(run.Err).Should(gbytes.Say("Waiting: .*rate_limited.*come back tomorrow"))
		Eventually(run.Interrupt()).Should(gexec.Exit(130))
	})

	It("is not waited for once the credit is spent", func() {
		turn := shared.run(shared.newSession(), script(limited(429, "Rate limit: your credit balance is too low", "1")))
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.ModelRequestFailed, "spent its credit", "credit balance is too low"))
		Expect(model.Requests(turn.Spec.Prompt)).To(HaveLen(1))
	})

	It("of the user's own queues requests", func() {
		_, release := shared.sendAndHold(shared.sessionWith(v1alpha1.SessionSpec{Model: "single"}))
		turn := shared.send(shared.sessionWith(v1alpha1.SessionSpec{Model: "single"}), script())
		shared.await(turn, rateLimited("maxConcurrent"))
		Expect(model.Requests(turn.Spec.Prompt)).To(BeEmpty())
		release()
		Expect(shared.finished(turn.Name)).To(have.Succeeded())
	})
})

var _ = onEachEngine("a bad answer", func() {
	DescribeTable("that is empty is asked for again, and is paid for, in each API", func(name string) {
		turn := shared.run(shared.sessionWith(v1alpha1.SessionSpec{Model: name}), script(thinking(scripted.Say()), scripted.Say("Now.")))
		Expect(turn).To(And(have.Succeeded(), HaveField("Status.Output", "Now."),
			HaveField("Status.Usage.OutputTokens", int64(2*scripted.OutputTokens))))
		Expect(rig.OfType(shared.eventsOf(turn), events.SessionError)).To(HaveExactElements(HaveField("Error.Code", reason.EmptyAnswer)))
	},
		Entry(nil, "claude"), Entry(nil, "gpt"), Entry(nil, "kimi"), Entry(nil, "gemini"),
	)

	It("with no usage is estimated, and counts against the budget", func() {
		endless := scripted.Bash("true")
		endless.Uncounted = true
		session := shared.sessionWith(v1alpha1.SessionSpec{Budget: v1alpha1.Budget{MaxTotalTokens: 1000}})
		turn := shared.run(session, script(endless))
		Expect(turn).To(And(have.Ended(v1alpha1.TurnFailed, reason.BudgetReached), HaveField("Status.Usage.Estimated", true)))
		Expect(len(model.Requests(turn.Spec.Prompt))).To(BeNumerically("<=", 2))
		Eventually(shared.current(session)).Should(HaveField("Status.Usage.Estimated", true))
		Expect(succeeds(shared.Command("logs", "turn/"+turn.Name))).To(ContainSubstring("(estimated)"))
	})

	It("that echoes the key leaves it in no file", func() {
		session := shared.newSession()
		echo := scripted.Reply{
			Events: []string{`{"choices":[{"delta":{"content":"Hi"}}]}`, `{"error":{"code":401,"message":"bad ` + dummyKey + `"}}`},
		}
		Expect(shared.run(session, script(echo))).
			To(have.Ended(v1alpha1.TurnFailed, reason.ModelRequestFailed, "refused the key", "bad [redacted]"))
		Expect(shared.run(session, script(scripted.Say(dummyKey[:7], dummyKey[7:])))).To(HaveField("Status.Output", "[redacted]"))
		Expect(shared.nextRequestBody(session)).NotTo(ContainSubstring(dummyKey))
		Expect(filesHolding(shared.DataDir(), dummyKey)).To(BeEmpty())
	})
})

var _ = onBuiltin("a bad answer", func() {
	It("that stays empty fails the Turn", func() {
		Expect(shared.run(shared.sessionWith(v1alpha1.SessionSpec{Model: "impatient"}), script(scripted.Say()))).
			To(have.Ended(v1alpha1.TurnFailed, reason.EmptyAnswer))
	})

	It("with two calls at one index has both run", func() {
		call := func(id string) string {
			return `{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"` + id +
				`","function":{"name":"bash","arguments":"{\"command\":\"echo ` + id + `\"}"}}]}}]}`
		}
		turn := shared.run(shared.newSession(),
			calling(scripted.Reply{Events: []string{call("one"), call("two"), `{"choices":[{"finish_reason":"stop"}]}`}}))
		Expect(shared.results(turn)).To(Equal([]string{"one\n", "two\n"}))
	})
})
