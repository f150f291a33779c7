package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the dashboard")

const leapAnswer = "`is_leap` took every fourth year and missed the rule for centuries. " +
	"I fixed that in **leap.sh**, and the test passes.\n\n" +
	"| Year | Before | Now |\n|---|---|---|\n| 1900 | leap | common |\n| 2000 | leap | leap |"

const (
	leapScript = "# is_leap YEAR succeeds if the year has a 29 February.\nis_leap() {\n\t[ $(($1 % 4)) -eq 0 ]\n}\n"
	leapTest   = ". ./leap.sh\nsleep 0.1\nis_leap 1900 && { echo 'FAIL: 1900 is not a leap year'; exit 1; }\necho PASS\n"
)

const unnamedControls = `[...document.querySelectorAll("input:not([type=hidden]), select, textarea, button")]
	.filter((e) => !e.ariaLabel && !e.labels.length && !(e.matches("button") && e.textContent)).length`

// addPastTurn makes up a Turn that has succeeded. A status is all that the overview reads.
func (c *cluster) addPastTurn(session *v1alpha1.Session, prompt string, age time.Duration, usage *v1alpha1.Usage) {
	GinkgoHelper()
	turn := rig.NewTurn(session, prompt)
	turn.Spec.Cancel = true
	Expect(c.RunTurn(withinAMinute(), turn)).To(Succeed())
	before := turn.DeepCopy()
	turn.Status.Phase = v1alpha1.TurnSucceeded
	turn.Status.FinishTime = &metav1.Time{Time: time.Now().Add(-age)}
	turn.Status.Usage = usage
	Expect(c.Status().Patch(ctx, turn, client.MergeFrom(before))).To(Succeed())
}

// createScene gives a server a morning's work, and returns the Session that has a bit of everything.
func createScene(c *cluster) *v1alpha1.Session {
	c.apply(manifest("Settings", "default", v1alpha1.SettingsSpec{LoopEngine: v1alpha1.LoopEngine{Provider: v1alpha1.EngineBuiltin},
		Models: []v1alpha1.Model{{Name: "scripted", BaseURL: model.URL(), Cost: &v1alpha1.Prices{Input: "3", Output: "15"}}}}) +
		manifest("Agent", "reviewer", v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{{Name: "read"}}}) +
		manifest("Agent", "fixer", v1alpha1.AgentSpec{
			Subagents: []v1alpha1.ObjectName{"reviewer"},
			Tools:     []v1alpha1.Tool{{Name: "read"}, {Name: "edit"}, {Name: "bash"}},
		}) +
		manifest("Agent", "releaser", v1alpha1.AgentSpec{
			Tools: []v1alpha1.Tool{{Name: "bash", PermissionPolicy: v1alpha1.PolicyAlwaysAsk}},
		}))
	open := func(name string, agent v1alpha1.ObjectName, files ...v1alpha1.File) *v1alpha1.Session {
		session := rig.NewSession(name)
		session.Spec.AgentName = agent
		session.Spec.Workspace.Files = files
		Expect(c.OpenSession(withinAMinute(), session)).To(Succeed())
		return session
	}
	costing := func(tokens int, reply scripted.Reply) scripted.Reply {
		reply.InputTokens = tokens
		reply.Before = func(int) { time.Sleep(60 * time.Millisecond) }
		return reply
	}

	nightly := open("nightly-upkeep", "")
	for i := range 24 {
		tokens := int64(20000 + i*i*7919%90000)
		c.addPastTurn(nightly, []string{"Update the dependencies.", "Triage the new issues.", "Look for flaky tests."}[i%3],
			time.Duration(1+i*i*5%23)*time.Hour,
			&v1alpha1.Usage{InputTokens: tokens, CostUSD: v1alpha1.USD(fmt.Sprintf("%.2f", float64(tokens)*4e-6))})
	}
	c.run(open("translate-docs", ""),
		model.On("Translate the manual into German.", scripted.Reply{Chunks: []string{"Handbuch"}, CutOff: true}))

	leap := open("leap-years", "fixer",
		v1alpha1.File{Path: "leap.sh", Content: leapScript}, v1alpha1.File{Path: "test.sh", Content: leapTest})
	review := model.On("Review leap.sh.", costing(2100, scripted.Say("It is right for every year.")))
	c.run(leap, model.On("The test fails. Find out why, fix it, and have it reviewed.",
		costing(4200,
			scripted.Reply{Thinking: "I should see the failure before I change anything.", Chunks: []string{"I will run the test first."},
				Calls: together(scripted.Bash("sh test.sh"), scripted.Use("read", object{"path": "leap.sh"})).Calls}),
		costing(5100, scripted.Use("edit", object{"path": "leap.sh", "edits": []object{
			{"oldText": "$1 % 4)) -eq 0", "newText": "$1 % 4 == 0 && ($1 % 100 || $1 % 400 == 0))) -eq 1"},
		}})),
		costing(5400, scripted.Bash("sh test.sh")), costing(5600, single(object{"agent": "reviewer", "task": review})),
		costing(6000, scripted.Say(leapAnswer))))
	c.send(leap, model.On("Add a test for the year 2400.", scripted.Reply{
		Chunks: []string{"2400 divides by 400, so it"}, Hold: make(chan struct{}),
	}))
	c.send(leap, "Then update the changelog.")
	c.awaitApproval(c.send(open("release", "releaser"),
		model.On("Publish version 1.4.", costing(3000, scripted.Bash("git tag v1.4.0 && git push origin v1.4.0")))), "git tag")
	return leap
}

var _ = It("the dashboard's scene fits wide and narrow screens, in both themes", Label("long"), func() {
	c := up(newHost(withoutPi()))
	session := createScene(c)
	link := dashboard(c.Host)
	page := pageOf(link, session)
	t := browse(link)
	backgrounds := map[any]bool{}
	for _, look := range []struct {
		name  string
		width int64
	}{{"light", 1280}, {"dark", 1280}, {"narrow", 375}} {
		t.do(chromedp.EmulateViewport(look.width, 860))
		for name, url := range map[string]string{"overview": link, "transcript": page,
			"timeline": page + "?view=timeline&turn=" + c.turnNumbered(session, 1), "diff": page + "?view=diff",
			"approval": link + "sessions/default/release", "new": link + "new"} {
			if look.name == "dark" && name != "overview" && *screenshots == "" {
				continue // The themes differ only in their colours.
			}
			t.do(chromedp.Navigate(url))
			Eventually(t.count("[data-settling], .file[open] .lines:empty, body:has([data-live]) #connection:not(.live)")).Should(BeZero())
			Expect(t.value(`document.documentElement.scrollWidth <= innerWidth`)()).To(BeTrue(), name)
			Expect(t.value(unnamedControls)()).To(BeZero(), "each control has a name")
			if *screenshots != "" {
				Expect(t.value(`document.querySelector(".server").textContent = "the local server"`)()).NotTo(BeEmpty())
				picture, err := chromedp.Run(t.ctx, chromedp.CaptureScreenshot())
				Expect(os.WriteFile(filepath.Join(*screenshots, name+"-"+look.name+".png"), picture, 0o600), err).To(Succeed())
			}
		}
		background, _ := t.value(`getComputedStyle(document.body).backgroundColor`)()
		backgrounds[background] = true
		t.press("#theme")
	}
	Expect(backgrounds).To(HaveLen(2))
})

func (c *cluster) turnNumbered(session *v1alpha1.Session, order int64) (name string) {
	for _, turn := range c.turnsOf(session) {
		if turn.Status.Order == order {
			name = turn.Name
		}
	}
	return name
}
