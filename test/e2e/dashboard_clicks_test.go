package e2e

import (
	"encoding/json"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// cautiousTurnIn has a new namespace run turn/deploy, with an Agent that asks before each command.
func (c *cluster) cautiousTurnIn(namespace, prompt string) *v1alpha1.Turn {
	GinkgoHelper()
	c.kubectl("create", "namespace", namespace)
	agent := &v1alpha1.Agent{Spec: v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{{Name: "bash", PermissionPolicy: v1alpha1.PolicyAlwaysAsk}}}}
	agent.Namespace, agent.Name = namespace, "cautious"
	session := rig.NewSession("app")
	session.Namespace = namespace
	session.Spec.AgentName = "cautious"
	turn := rig.NewTurn(session, prompt)
	turn.Name = "deploy"
	Expect([]error{c.Create(ctx, agent), c.Create(ctx, session), c.Create(ctx, turn)}).To(HaveEach(Succeed()))
	return turn
}

var _ = onBuiltin("the dashboard", func() {
	It("puts a new approval below, takes no click on one that has just moved, and moves the focus to the next", func() {
		c := up(newHost(), modelFlags()...)
		late, last := scripted.Bash("rm -rf data"), scripted.Bash("echo last")
		release := make(chan struct{})
		late.Hold = release
		older := c.cautiousTurnIn("prod", calling(late))
		c.awaitRequest(older)
		newer := c.cautiousTurnIn("staging", calling(scripted.Bash("ls")))
		t := browse(dashboard(c.Host))
		approve := t.centreOf(".asking .primary")

		close(release)
		Eventually(t.text(".asking h3 a, .asking pre")).Should(Equal("staging/turn/deploy\nls\nprod/turn/deploy\nrm -rf data"))
		Expect(t.centreOf(".asking .primary")).To(Equal(approve))
		Expect(t.text("#turns a")()).To(have.Words("staging/deploy", "prod/deploy"))
		third := c.cautiousTurnIn("test", calling(last))
		Eventually(t.count(".asking")).Should(BeEquivalentTo(3))
		Eventually(t.count("[data-settling]")).Should(BeZero())

		By("a click on the card that has taken the place of the first, while the page's time stands still")
		t.script(`window.realTimeout = setTimeout; window.due = []
			window.setTimeout = (run, delay) => delay ? void due.push(run) : realTimeout(run)`)
		t.do(chromedp.MouseClickXY(approve.X, approve.Y))
		c.await(newer, have.Succeeded())
		Eventually(t.count(".asking")).Should(BeEquivalentTo(2))
		Expect(t.centreOf(".asking .primary")).To(Equal(approve))
		t.do(chromedp.MouseClickXY(approve.X, approve.Y))
		t.script(`window.setTimeout = realTimeout; due.forEach((run) => run())`)

		t.press(".asking [id^=deny] button")
		c.await(older, And(have.Succeeded(), HaveField("Spec.Decision.Result", v1alpha1.Deny)))
		Eventually(t.count(".asking")).Should(BeEquivalentTo(1))
		t.do(chromedp.KeyEvent(kb.Enter + kb.Tab))
		Expect(t.text(":focus")()).To(Equal("Approve"))
		Expect(c.current(third)()).To(HaveField("Spec.Decision", BeNil()))
	})

	It("keeps a click on a row that moves meanwhile, and the controls of a timeline that runs", func() {
		c := up(newHost(), modelFlags()...)
		session := c.newSession()
		c.send(session, does("sleep 600"))
		address := dashboard(c.Host)
		t := browse(address)
		Eventually(t.text("#turns .phase")).Should(Equal("Running"))
		link := t.centreOf("#sessions tbody a")
		t.script(`window.setTimeout = () => 1`) // Otherwise a press holds changes back for only a second.
		t.mouse(chromedp.MousePressed, link)
		c.awaitRequest(c.send(c.newSession(), does("sleep 600")))
		Consistently(t.count("#sessions tbody tr"), "500ms").Should(BeEquivalentTo(1))
		t.mouse(chromedp.MouseReleased, link)
		Eventually(t.text("h1")).Should(HaveSuffix(session.Name))
		t.visit(pageOf(address, session))

		By("holding the transcript still too")
		fold := t.centreOf(".call summary")
		t.script(`window.realTimeout = setTimeout; window.setTimeout = (run, delay) => delay ? 1 : realTimeout(run)`)
		t.mouse(chromedp.MousePressed, fold)
		succeeds(c.Command("cancel", "session/"+session.Name))
		c.send(session, does("sleep 600"))
		Consistently(t.count(".end"), "500ms").Should(BeZero())
		t.mouse(chromedp.MouseReleased, fold)
		Eventually(t.count(".call[open], .end")).Should(BeEquivalentTo(2))
		Eventually(t.count(".call")).Should(BeEquivalentTo(2))

		t.press(`.tabs a[href$=timeline]`)
		Eventually(t.text(".spans .tool")).Should(ContainSubstring("running"))
		picker := t.centreOf("#turn")
		t.script(`window.row = document.querySelector(".spans .tool")
			window.drawn = 0; document.addEventListener("redraw", () => drawn++)`)
		t.do(chromedp.MouseClickXY(picker.X, picker.Y))
		Eventually(t.value("drawn")).Should(BeNumerically(">=", 2))
		Expect(t.value(`row.isConnected && document.getElementById("turn").matches(":open")`)()).To(BeTrue())
	})

	It("shows exactly what a call will run, its state and its decision, also for a subagent", func() {
		child := shared.cautiousAgent()
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: "large", AgentName: shared.agent(v1alpha1.AgentSpec{
			Subagents: []v1alpha1.ObjectName{child},
			Tools:     []v1alpha1.Tool{{Name: "bash", PermissionPolicy: v1alpha1.PolicyAlwaysAsk}},
		})})
		long := "# " + strings.Repeat("a", 10_000) + "\necho middle\n# " + strings.Repeat("z", 10_000)
		turn := shared.send(session, calling(together(
			scripted.Use("bash", object{"command": long, "id": json.Number("1234567890123456789"), "hosts": []string{}}),
			scripted.Bash("echo second"),
			single(object{"agent": child, "task": does("echo from the child")}))))
		t := browse(pageOf(dashboard(shared.Host), session))
		Eventually(t.text("#approvals pre")).Should(Equal("1234567890123456789\n[]\n" + long))
		Expect(t.text(".call .state")()).To(Equal("needs approval\nqueued\nqueued"))

		t.typeInto("#approvals [name=message]", "Too long.\r")
		Eventually(t.text("#approvals pre")).Should(Equal("echo second"))
		t.do(chromedp.KeyEvent(kb.Tab + kb.Enter))
		Eventually(t.text("#approvals")).Should(have.Words("-sub-", "echo from the child"))
		t.press("#approvals .primary")
		shared.await(turn, have.Succeeded())
		Eventually(t.text(".call .state, .call ~ .aside")).
			Should(MatchRegexp(`^denied\nDenied. Too long.\n✓\nApproved.\n✓\n↳ \S+ has begun. prompt.*\n↳ \S+ completed. prompt.*$`))
	})
})
