package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var _ = Describe("the two engines", func() {
	long := strings.Repeat("A long answer. ", 3000)
	DescribeTable("yield the same events in the same order, and the same outcome", func(modelName string, turns ...[]scripted.Reply) {
		observe := func(c *cluster) (seen []any) {
			session := c.sessionWith(v1alpha1.SessionSpec{Model: modelName})
			for _, replies := range turns {
				turn := c.run(session, script(replies...))
				all := c.eventsOf(turn)
				seen = append(seen, reasonOf(turn), turn.Status.Output, turn.Status.FilesChanged, rig.Types(all))
				for _, event := range all {
					seen = append(seen, event.Failed())
				}
			}
			return seen
		}
		Expect(observe(sharedBuiltin)).To(Equal(observe(shared)))
	},
		Entry("for calls side by side, failures and mistakes", "", []scripted.Reply{
			together(scripted.Bash("sleep 0.2; exit 1"), scripted.Use("write", object{"path": "a/b", "content": "one\n"}),
				scripted.Use("absent", object{}), scripted.Use("read", object{})),
			scripted.Use("edit", object{"path": "a/b", "edits": []object{{"oldText": "one", "newText": "two"}}}),
			{Thinking: "Hm.", Chunks: []string{"Done."}},
		}),
		Entry("for an answer that is cut off", "", []scripted.Reply{cutOff(scripted.Say("Half"))}),
		Entry("for a call that is cut off", "", []scripted.Reply{cutOff(scripted.Bash("touch ran")), scripted.Say("Done.")}),
		Entry("for a retry and a refusal", "",
			[]scripted.Reply{scripted.Refuse(429, "slow down"), scripted.Refuse(401, "bad key")}, []scripted.Reply{scripted.Say("Back.")}),
		Entry("for leaked markup", "", []scripted.Reply{scripted.Say("Before <|tool", "_call>call:bash{command:ls}<tool_call|>")}),
		Entry("for a compaction",
			"small", []scripted.Reply{scripted.Say(long)}, []scripted.Reply{{Chunks: []string{long}, InputTokens: 30000}}),
	)

	It("each stay with the Sessions that were created under them", func() {
		c := up(newHost(), modelFlags()...)
		first := c.newSession()
		c.useEngine(v1alpha1.EngineBuiltin)
		second := c.newSession()
		before := []string{c.run(first, script()).Spec.Prompt, c.run(second, script()).Spec.Prompt}
		Expect(c.Stop()).To(Succeed())

		c = up(c.Host, "--engine=pi", noStandbys)
		Expect(c.nextRequestBody(first)).To(And(ContainSubstring(before[0]), Not(ContainSubstring("You work unattended"))))
		Expect(c.nextRequestBody(second)).To(have.Words(before[1], "You work unattended"))
		Expect(c.kubectl("get", "session", first.Name, second.Name, c.newSession().Name, "-o", "jsonpath={.items[*].status.engine}")).
			To(Equal("pi builtin pi"))
		Expect(fails(c.Command("run", "--engine=pi", "--session", second.Name, "Hello."))).To(ContainSubstring("keeps the engine builtin"))
		Expect(fails(c.Command("run", "--engine=other", "Hello."))).To(ContainSubstring("pi or builtin"))
	})

	It("leave the binary able to fix a failing test with no Node and no Pi", func() {
		path := tempDir()
		for _, name := range []string{"sh", "git"} {
			found, err := exec.LookPath(name)
			Expect(err).NotTo(HaveOccurred())
			Expect(os.Symlink(found, filepath.Join(path, name))).To(Succeed())
		}
		host := newHost("PATH=" + path)
		checkout := newCheckout(
			`echo 'add() { echo $(($1 - $2)); }' >lib.sh; echo '. ./lib.sh; [ $(add 2 3) = 5 ]' >test.sh; git add .; git commit -qm first`)
		prompt := script(scripted.Bash("cd app; sh test.sh || echo FAIL; command -v node pi"),
			scripted.Use("read", object{"path": "app/lib.sh"}),
			scripted.Use("edit", object{"path": "app/lib.sh", "edits": []object{{"oldText": " - ", "newText": " + "}}}),
			scripted.Say("Fixed."))
		run := []string{
			"run", "-o", "text", "--model", "m1", "--base-url", model.URL(), "--repo", checkout, "--verify", "sh test.sh", prompt,
		}
		Expect(fails(host.Command(run...))).To(have.Words(reason.LaunchFailed, "--engine builtin"))

		Expect(succeeds(host.Command(append(run, "--engine", "builtin", "--session", "fix")...))).
			To(MatchRegexp(`FAIL\n(.*\n)?.*The command failed(?s:.*)Fixed\.`))
		Expect(succeeds(host.Command("diff", "session/fix"))).To(ContainSubstring("+add() { echo $(($1 + $2)); }"))
		model.On(doctorPrompt, scripted.Use("ls", object{}), scripted.Say("ok"))
		Expect(succeeds(host.Command("doctor"))).To(And(ContainSubstring("ok    builtin on local"), Not(ContainSubstring("Node"))))
	})
})
