package e2e

import (
	"fmt"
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

var _ = onEachEngine("an agent", func() {
	It("that repeats one call with one long result is stopped, and leaves few of those results on the disk", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: "large"})
		turn := shared.run(session, script(scripted.Bash("head -c 2M /dev/zero >data; seq 200000")))
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.AgentStuck, "bash 20 times"))
		all := shared.eventsOf(turn)
		expectClosed(all, reason.AgentStuck)
		Expect(rig.OfType(all, events.ToolUse)).To(HaveLen(20))

		Eventually(shared.kubectl).WithArguments("get", "session", session.Name).Should(MatchRegexp(`DISK(?s:.*) 3[0-9]{3}Ki `))
		Expect(shared.output(session, "find $TMPDIR -maxdepth 1 -type f | wc -l")).To(Equal("1\n"))
	})
})

// The builtin engine gives no process a token.
var _ = Describe("a command of Pi's that asks the model with the Turn's token", func() {
	It("counts in the Turn's usage", func() {
		ask := `export $(tr '\0' '\n' </proc/$PPID/environ | grep ^SANDBASE_PI_API_KEY)
			node -e 'const [provider] = Object.values(require(process.env.PI_CODING_AGENT_DIR + "/models.json").providers)
			fetch(provider.baseUrl + "/chat/completions", {
				method: "POST", headers: {authorization: "Bearer " + process.env.SANDBASE_PI_API_KEY, "content-type": "application/json"},
				body: JSON.stringify({model: provider.models[0].id, stream: true, stream_options: {include_usage: true},
					messages: [{role: "user", content: "Aside."}]}),
			}).then(response => response.text())'`
		turn := shared.run(shared.newSession(), calling(scripted.Bash(ask+"; "+ask)))
		Expect(turn).To(have.Succeeded())
		Expect(model.Requests("Aside.")).To(HaveLen(2))
		Expect(turn.Status.Usage.OutputTokens).To(BeEquivalentTo(4 * scripted.OutputTokens))
		Expect(rig.OfType(shared.eventsOf(turn), events.Notice)).To(ConsistOf(HaveField("Text()", ContainSubstring("Turn's token"))))
	})
})

var _ = everywhere("the largest resources", func() {
	It("fit with the largest status, can be listed as YAML, and can be deleted", func() {
		// Each control character takes six bytes as JSON.
		var files []v1alpha1.File
		for i := range 4 {
			files = append(files, v1alpha1.File{Path: v1alpha1.RelativePath(fmt.Sprint("f", i)), Content: strings.Repeat("line\n", 52_000)})
		}
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: "large", Workspace: v1alpha1.Workspace{Files: files}})
		answer := "\u0080" + strings.Repeat("\x01\x7f", 10_000)
		turn := rig.NewTurn(session, model.On(unique("prompt")+strings.Repeat("\x01", 174_500), scripted.Say(answer)))
		turn.Spec.Verify = "false #" + strings.Repeat("\x01", 16_000)
		Expect(shared.RunTurn(withinAMinute(), turn)).To(Succeed())
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.VerificationFailed))
		Expect(turn.Status.Output).To(HavePrefix(`\u0080`))
		Expect(shared.kubectl("get", "turns", "-o", "yaml", "--field-selector", "spec.sessionName="+session.Name)).
			To(ContainSubstring(turn.Name))

		for i := range files {
			files[i].Content = strings.Repeat("\x01", 63_000)
		}
		escaped := shared.sessionWith(v1alpha1.SessionSpec{Workspace: v1alpha1.Workspace{Files: files}})
		Eventually(shared.current(escaped)).Should(have.Stalled(reason.InvalidConfiguration, "as JSON"))
		shared.kubectl("delete", "sessions", session.Name, escaped.Name)
	})
})

var _ = onBuiltin("a failed verification", func() {
	It("fails piloop logs -f too, and its events blame no retry", func() {
		turn := rig.NewTurn(shared.newSession(), script())
		turn.Spec.Verify = "false"
		Expect(shared.Create(ctx, turn)).To(Succeed())
		printed := fails(shared.Command("logs", "-f", "-o", "jsonl", "turn/"+turn.Name))
		Expect(printed).To(And(have.Words(`"error":{"type":"verification_failed"`, `"stop_reason":{"type":"end_turn"`),
			Not(MatchRegexp("unknown_error|retries_exhausted"))))
		succeeds(shared.Command("logs", "turn/"+turn.Name))
	})
})

// differentReads returns quick calls, of which no two are the same.
func differentReads(count int) (replies []scripted.Reply) {
	for i := range count {
		replies = append(replies, scripted.Use("read", object{"path": fmt.Sprint("none-", i)}))
	}
	return replies
}
