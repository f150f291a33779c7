package e2e

import (
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var _ = onEachEngine("the dashboard's timeline", func() {
	It("has each call's own time, children under their call, verify, and the Turn's failure", func() {
		team := shared.newTeam()
		session := team.session(shared)
		task := script()
		// The first call ends only after the second has, and the log has its result first.
		turn := rig.NewTurn(session, calling(
			together(scripted.Bash("until test -e second; do sleep 0.05; done; sleep 1"), scripted.Bash("touch second")),
			together(single(team.read(task)), scripted.Bash("true"))))
		turn.Spec.Verify = "sleep 0.2; false"
		Expect(shared.RunTurn(withinAMinute(), turn)).To(Succeed())

		all := shared.eventsOf(turn)
		results := rig.OfType(all, events.ToolResult)
		slow, quick, delegated, afterwards := results[0], results[1], results[2], results[3]
		Expect(slow.EndedAt.Sub(slow.StartedAt)).To(BeNumerically(">=", 900*time.Millisecond))
		Expect(quick.EndedAt).To(And(BeTemporally(">=", quick.StartedAt), BeTemporally("<", slow.EndedAt)))
		Expect(afterwards.StartedAt).To(BeTemporally(">=", delegated.EndedAt))

		t := browse(pageOf(dashboard(shared.Host), session) + "?view=timeline")
		Expect(t.value(`[...document.querySelectorAll(".spans tbody tr")].map((row) => row.className).join()`)()).
			To(Equal("model,tool,tool,model,tool,subagent,tool,model,verify failed"))
		Expect(t.value(`{ const [slow, quick] = document.querySelectorAll(".tool rect")
			quick.getBBox().width < slow.getBBox().width }`)()).To(BeTrue())
		Expect(t.text("#panel")()).To(And(have.Words("Failed", task, reason.VerificationFailed), Not(ContainSubstring("at most"))))

		By("cancelling a Turn of whose calls the second has ended")
		sleeper := newSleepers()
		cancelled := shared.send(session, calling(together(
			scripted.Bash("until test -e last; do sleep 0.05; done; sleep 1; sleep "+string(sleeper)), scripted.Bash("touch last"))))
		shared.awaitProcesses(cancelled, sleeper, 1)
		t.press("#queue [id^=cancel] button")
		Eventually(t.text(".spans .tool")).Should(MatchRegexp(`^bash cancelled until.*\s+at most .*\s+bash (ended )?touch last\s+\d`))
	})
})

var _ = onBuiltin("the dashboard", func() {
	It("lists every changed file while a command runs, with the warnings, and loads each as it is opened", func() {
		session := rig.NewSession(unique("session"))
		checkout := newCheckout("echo line >ends; git add .; git commit -qm first")
		succeeds(shared.Command("run", "--repo", checkout, "--session", session.Name, script()))
		Expect(shared.current(session)()).Error().NotTo(HaveOccurred())
		t := browse(pageOf(dashboard(shared.Host), session) + "?view=diff")
		Expect(t.text("#panel")()).To(ContainSubstring("No file has changed"))

		turn := shared.send(session, does(`echo notes >beside; cd app; head -c 1200K /dev/urandom >a.png
			printf 'line\r\n' >ends; seq 500 >'long*'
			until test -e go; do sleep 0.1; done; rm go; echo more >>ends; sleep 600`))
		Eventually(t.text(".file summary, p.file")).Should(Equal("app/a.png new, binary\napp/ends +1 −1\napp/long* new +500 −0"))
		Expect(t.text(".warnings")()).To(ContainSubstring("beside is beside the repository"))
		Eventually(t.text(".lines span")).Should(HaveSuffix("-line\n\n+lineCR\n"))
		t.press(".file:not([open]) summary")
		Eventually(t.text(".lines")).Should(ContainSubstring("+500"))
		succeeds(shared.Program("touch", session.Status.WorkDir+"/app/go"))
		Eventually(t.text(".lines")).Should(have.Words("+more", "+500"))
		Expect(shared.Delete(ctx, turn)).To(Succeed())
	})

	It("starts a Session, picks a Turn, and forks from any Turn", func() {
		link := dashboard(shared.Host)
		t := browse(link)
		name, first := unique("session"), script()
		t.press("#start")
		t.typeInto("#new #prompt", first)
		t.typeInto("[name=session]", name)
		t.typeInto("[name=agent]", "nobody\r")
		Eventually(t.text("#problem p")).Should(ContainSubstring(`"nobody" not found`))
		t.typeInto("[name=agent]", "\b\b\b\b\b\b")
		Eventually(t.text("#problem")).Should(BeEmpty())
		t.press("#new .primary")
		Eventually(t.text(".end span")).Should(Equal(reason.Completed))
		session := rig.NewSession(name)
		second, third := shared.run(session, script()), shared.run(session, script())

		expectForkOf := func(turn, remembered, forgotten string) {
			GinkgoHelper()
			Eventually(t.text("#summary")).Should(ContainSubstring(`fork of ` + name + ` as of Turn "` + turn + `"`))
			next := script()
			t.typeInto("#prompt", next)
			t.press("#composer .primary")
			Eventually(model.Requests).WithArguments(next).
				Should(HaveExactElements(HaveField("Body", And(ContainSubstring(remembered), Not(ContainSubstring(forgotten))))))
		}
		t.press(".end button")
		expectForkOf(shared.turnNumbered(session, 1), first, second.Spec.Prompt)

		t.visit(pageOf(link, session))
		t.typeInto("#turn", second.Name)
		t.press("#show")
		Eventually(t.text(".user .prose")).Should(HavePrefix(second.Spec.Prompt))
		t.visit(pageOf(link, session))
		t.typeInto("#turn", second.Name)
		t.press("#fork")
		expectForkOf(second.Name, second.Spec.Prompt, third.Spec.Prompt)
	})
})

var _ = onBuiltin("a namespace's Ledger", func() {
	It("has each request once across a crash, and goes with its namespace", func() {
		c := up(newHost(), modelFlags()...)
		turn := c.cautiousTurnIn("team", script())
		c.await(turn, have.Succeeded())
		c.kubectl("delete", "sessions,agents", "--all", "-n", "team")
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
		c = up(c.Host)
		ledger := &v1alpha1.Ledger{}
		ledger.Namespace, ledger.Name = "team", v1alpha1.LedgerName
		Eventually(c.current(ledger)).Should(HaveField("Total", v1alpha1.Usage{Requests: 1, InputTokens: 100, OutputTokens: 10}))
		c.kubectl("delete", "namespace", "team")
		Expect(c.kubectl("get", "ledgers", "-A", "-o", "name")).To(BeEmpty())
	})
})
