package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/chromedp/chromedp"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var _ = onBuiltin("the dashboard", func() {
	It("gives a new user commands that work, for its own data directory and namespace", func() {
		host := newHost("PATH=" + filepath.Dir(binary) + ":" + rig.Path())
		dataDir := filepath.Join(host.Home, "its data")
		DeferCleanup(host.Command("down", "--data-dir", dataDir).Run)
		t := browse(dashboard(host, "--data-dir", dataDir, "-n", "default"))
		Eventually(t.text("#sessions .command")).Should(HavePrefix("piloop run --data-dir '" + dataDir + "' -n default --repo ."))

		remedy, err := t.text("#concerns .command")()
		Expect(err).NotTo(HaveOccurred())
		filledIn := strings.NewReplacer("MODEL", "scripted", "URL", model.URL()).Replace(remedy.(string))
		pasted := exec.CommandContext(ctx, "sh", "-ec", filledIn)
		pasted.Env = host.Env
		succeeds(pasted)
		Eventually(t.text("#turns")).Should(have.Words("Succeeded", "Say hello."))
		Eventually(t.text("#concerns")).Should(BeEmpty())
	})

	It("says that a failed clone or a refused Session needs the user, until the user has seen to it", func() {
		c := up(newHost(), modelFlags()...)
		fails(c.Command("run", "--session", "clone", "--repo", model.URL()+"/none.git", "Hello."))
		forked, stopped := c.newSession(), c.newSession()
		for _, session := range []*v1alpha1.Session{forked, stopped} {
			c.run(session, script())
			Expect(os.RemoveAll(session.Status.WorkDir)).To(Succeed())
			c.run(session, script())
		}
		t := browse(dashboard(c.Host))
		Eventually(t.text("#concerns h3")).Should(have.Words("session/clone workspace_failed", forked.Name, stopped.Name))

		c.kubectl("patch", "session", stopped.Name, "--type=merge", "-p", `{"spec":{"stopped":true}}`)
		c.fork(forked.Name, "")
		Eventually(t.text("#concerns h3")).Should(Equal("default/session/clone workspace_failed"))
		t.press("#concerns summary")
		t.press("#concerns .danger")
		Eventually(t.text("main")).ShouldNot(ContainSubstring("clone"))
	})

	It("has numbers that agree with its lists and outlast deletions, and keeps the facts of a Turn on a narrow screen", func() {
		c := up(newHost(withoutPi()))
		c.apply(manifest("Settings", "default", v1alpha1.SettingsSpec{LoopEngine: loopEngine(), Models: []v1alpha1.Model{
			{Name: "priced", BaseURL: model.URL(), Cost: &v1alpha1.Prices{Input: "1000", Output: "5000"}},
			{Name: "unpriced", BaseURL: model.URL()},
		}}))
		kept, deleted := c.newSession(), c.newSession()
		c.run(deleted, script())
		c.addPastTurn(kept, "Yesterday.", 23*time.Hour+35*time.Minute, nil)
		c.addPastTurn(kept, "Before that.", 24*time.Hour+25*time.Minute, nil)
		c.run(kept, script())
		c.run(kept, script(scripted.Refuse(401, "bad key")))
		t := browse(dashboard(c.Host))
		Eventually(t.text("#charts figcaption")).Should(Equal("Turns 4 1 failed\nTokens 220\nCost $0.30"))
		Expect(t.text("#turns h2, #turns .more")()).To(have.Words("Turns 4", "1 older"))

		c.kubectl("delete", "session", deleted.Name)
		c.kubectl("patch", "session", kept.Name, "--type=merge", "-p", `{"spec":{"model":"unpriced"}}`)
		c.run(kept, script())
		Eventually(t.text("#charts figcaption")).Should(Equal("Turns 4 1 failed\nTokens 330\nCost $0.30 leaves out unpriced Turns"))
		Eventually(t.text("#sessions tbody")).Should(ContainSubstring("≥ $0.15"))
		t.typeInto("#text", "bad key")
		Eventually(t.text("#turns h2, #charts figure:first-child figcaption")).Should(Equal("Turns 1 1 failed\nTurns 1"))

		t.do(chromedp.EmulateViewport(375, 800))
		Eventually(t.text("#turns tbody")).Should(have.Words("just now", "default/"+kept.Name))
	})

	It("is live only when it has caught up, sends a message once, and loses none that was typed", func() {
		c := up(newHost(), modelFlags()...)
		session := c.newSession()
		t := browse(pageOf(dashboard(c.Host), session))
		prompt := script()
		t.typeInto("#prompt", prompt)
		t.press(`.tabs a[href$=diff]`)
		Eventually(t.text("#panel")).Should(ContainSubstring("No file has changed"))
		Eventually(t.value(`document.getElementById("prompt").value`)).Should(Equal(prompt))

		By("losing the answer to a send")
		t.script(`const real = fetch; window.fetch = async (...all) => { window.fetch = real; await real(...all); throw new TypeError() }`)
		t.press("#composer .primary")
		Eventually(t.text("#problem p")).Should(ContainSubstring("No answer"))
		t.press("#problem button")
		Eventually(t.text("#problem")).Should(BeEmpty())
		t.script(`document.getElementById("steer").innerHTML = "<input type=checkbox name=steer checked>"`) // It comes and goes.
		t.press("#composer .primary")
		Eventually(t.value(`document.getElementById("prompt").value`)).Should(BeEmpty())
		Expect(c.turnsOf(session)).To(HaveLen(1))

		By("an outage, during which the Session changes")
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
		Eventually(t.text("#connection")).Should(Equal("Out of date"))
		t.script(`document.getElementById("stop").click()`)
		Eventually(t.text("#problem p")).Should(ContainSubstring("refused"))
		t.script(`new MutationObserver(() => window.whenLive ??= document.querySelector(".live") && document.body.innerText)
			.observe(document.getElementById("connection"), {childList: true})`)
		c = up(c.Host)
		c.kubectl("patch", "session", session.Name, "--type=merge", "-p", `{"spec":{"model":"unknown"}}`)
		Eventually(t.value("window.whenLive ?? ''")).ShouldNot(BeEmpty())
		Expect(t.value("whenLive")()).NotTo(Or(ContainSubstring("cannot be reached"), ContainSubstring("refused")))
		Eventually(t.text("#summary")).WithTimeout(10 * time.Second).Should(ContainSubstring(reason.InvalidConfiguration))

		By("a Turn that does not start")
		t.typeInto("#prompt", "A long thought.")
		t.press("#composer .primary")
		Eventually(t.text(".refused")).Should(ContainSubstring("did not start"))
		Eventually(t.value(`document.getElementById("prompt").value`)).Should(Equal("A long thought."))
		t.press(".brand")
		t.press("#turns a")
		Eventually(t.text("main")).Should(have.Words("did not start", reason.InvalidConfiguration, `"unknown"`, "A long thought."))
	})
})
