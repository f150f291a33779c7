package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func pageOf(link string, session *v1alpha1.Session) string {
	return link + "sessions/" + session.Namespace + "/" + session.Name
}

// expectEventsUpTo holds if the page has one run of events, with no gap and no repeat, that ends at this one.
func (t *tab) expectEventsUpTo(last int64) {
	GinkgoHelper()
	const lastInSequence = `[...document.querySelectorAll("#transcript > [id]")]
		.map((e) => Number(e.id.slice(6))).reduce((a, b) => a + 1 === b ? b : -2)`
	Eventually(t.value(lastInSequence)).Should(BeEquivalentTo(last))
}

var _ = onBuiltin("the dashboard", func() {
	It("shows all live, with what needs a person first, and filters", func() {
		c := up(newHost(), modelFlags()...)
		t := browse(dashboard(c.Host))
		Eventually(t.text("main")).Should(have.Words("No Sessions yet", "piloop run"))

		c.kubectl("create", "namespace", "other")
		elsewhere := rig.NewSession("elsewhere")
		elsewhere.Namespace = "other"
		Expect(c.OpenSession(withinAMinute(), elsewhere)).To(Succeed())
		c.run(elsewhere, script(scripted.Refuse(401, "bad key")))
		session := c.sessionWith(v1alpha1.SessionSpec{AgentName: c.cautiousAgent()})
		lost := c.newSession()
		asking := c.send(session, does("echo 'a <b>' >file"))
		queued := c.send(session, "Tidy the garden.")
		c.run(lost, script())
		Expect(os.RemoveAll(lost.Status.WorkDir)).To(Succeed())
		c.run(lost, script())
		c.kubectl("patch", "settings", "default", "--type=json", "-p",
			`[{"op":"add","path":"/spec/models/-","value":{"name":"m2","baseURL":"${UNSET}"}}]`)
		Eventually(t.text("#concerns")).Should(MatchRegexp(`(?s)Needs you 3.*turn/` + asking.Name +
			`.*echo 'a <b>' >file.*settings/default.*\$\{UNSET\}.*Export it.*pi_resume_refused.*Restore`))
		Eventually(t.text("#turns")).Should(have.Words(fmt.Sprintf(`pi_session_busy Turn %q comes earlier`, asking.Name), "bad key"))
		Eventually(t.text("#charts figcaption")).Should(MatchRegexp(`Turns 5 2 failed\nTokens 220`))

		t.do(chromedp.KeyEvent("/"), chromedp.KeyEvent(kb.Backspace+"GARDEN tidy")) // The driver types a key that the page has taken.
		Eventually(t.text("#turns tbody tr")).Should(And(ContainSubstring(queued.Name), Not(ContainSubstring("Running"))))
		t.do(chromedp.Reload())
		Eventually(t.text("#sessions")).Should(ContainSubstring("No Session matches"))
		t.press("#sessions a")
		Eventually(t.text("#turns h2")).Should(Equal("Turns 5"))
		t.typeInto("[name=phase]", "Failed")
		Eventually(t.text("#turns h2")).Should(Equal("Turns 2"))
		t.typeInto("#namespaces", "other")
		Eventually(t.text("#turns tbody tr")).Should(And(ContainSubstring("bad key"), Not(ContainSubstring(reason.ResumeRefused))))

		t.typeInto("[name=message]", "Not ")
		c.kubectl("delete", "session", lost.Name)
		Eventually(t.text("#concerns h2")).Should(Equal("Needs you 2"))
		t.do(chromedp.KeyEvent("now.\r"))
		Expect(c.results(c.finished(asking.Name))).To(HaveExactElements(HaveSuffix("not run. Not now.")))
	})

	It("streams a transcript, and sends, approves, steers, cancels, stops and forks by keyboard", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{AgentName: shared.cautiousAgent()})
		hold := make(chan struct{})
		t := browse(pageOf(dashboard(shared.Host), session))
		Eventually(t.text("main")).Should(ContainSubstring("Nothing has been said"))
		send := func(prompt string) {
			t.typeInto("#prompt", prompt)
			t.do(chromedp.KeyEvent("\r", chromedp.KeyModifiers(kb.ModifierCtrl)))
		}
		send(script(scripted.Reply{Thinking: "Line one.\nA private thought.", Calls: scripted.Bash("echo $((6 * 7)) | tee answer").Calls},
			scripted.Reply{Chunks: []string{"It is **", "42**."}, Hold: hold}))
		t.press("#approvals .primary")
		Eventually(t.text(".draft")).Should(Equal("It is **42**."))
		t.typeInto("#steering", " ")
		steering := script(scripted.Say("Steered."))
		send(steering)
		Eventually(t.text("#queue")).Should(ContainSubstring(reason.SteerPending))
		close(hold)
		Eventually(t.text("#transcript")).Should(MatchRegexp(`(?s)Thinking.*bash.*Approved.*It is 42\..*steered by.*Steered\..*completed`))
		Expect(t.text(".agent strong, .draft, .result")()).To(Equal("42"))
		t.press(".call summary")
		Eventually(t.text(".call .result")).Should(Equal("42\n"))

		send(does("sleep 600"))
		Eventually(t.text("#approvals")).Should(ContainSubstring("sleep 600"))
		t.press("#queue [id^=cancel] button")
		Eventually(t.text(".end span")).Should(HaveSuffix(reason.Cancelled))
		Expect(t.text(".call .state")()).To(Equal("✓\ncancelled"))
		send("   ")
		Eventually(t.text("#problem")).Should(ContainSubstring("blank"))
		t.press("#stop")
		Eventually(t.text("#summary")).Should(have.Words("Stopped", "Resume"))
		t.do(chromedp.KeyEvent(kb.Enter))
		Eventually(t.text("#summary")).Should(ContainSubstring("Idle"))

		t.press(`.tabs a[href$=diff]`)
		Eventually(t.text(".file")).Should(have.Words("answer new +1", "+42"))
		t.press(`.tabs a[href$=timeline]`)
		Eventually(t.text(".spans tbody")).Should(MatchRegexp(`(?s)model 100 in, 10 out.*bash cancelled sleep 600`))
		t.press("#fork")
		Eventually(t.text("main")).Should(have.Words("fork of "+session.Name, "The agent remembers"))
		remembering := script()
		send(remembering)
		Eventually(model.Requests).WithArguments(remembering).Should(HaveExactElements(HaveField("Body", ContainSubstring(steering))))
	})

	It("keeps a model's and a tool's text as text, and fetches nothing for it", func() {
		var fetched atomic.Int32
		outside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { fetched.Add(1) }))
		defer outside.Close()
		tags := fmt.Sprintf(`<img src="%s" onerror="document.title=1"><script>document.title=1</script>`, outside.URL)
		session := shared.newSession()
		writing := scripted.Use("write", object{"path": "<img src=x>", "content": tags})
		writing.Thinking = tags
		answer := tags + "\n\nText " + tags + " ![secret](" + outside.URL + ") [run](javascript:alert(1)) [near](../../live) " +
			"\u202eend &#x202e;entity\n\n| a |\n|--:|\n| b |"
		shared.run(session, model.On(tags, writing, scripted.Use(tags, object{tags: tags}), scripted.Say(answer)))
		link := dashboard(shared.Host)
		t := browse(pageOf(link, session))
		Expect(t.text(".agent")()).
			To(have.Words("Text <img src=", "<script>document.title=1</script>", "Image: secret", `\u202eend \u202eentity`))
		Expect(t.value(`[...document.querySelectorAll(".agent a")].map((a) => a.origin + " " + a.rel)`)()).
			To(HaveEach(outside.URL + " noreferrer noopener"))
		Expect(t.text(".agent td[align=right]")()).To(Equal("b"))
		for _, page := range []string{pageOf(link, session), pageOf(link, session) + "?view=diff",
			pageOf(link, session) + "?view=timeline", link + "?text=" + url.QueryEscape(tags[:9])} {
			t.visit(page)
			Expect(t.count("main img, main script")()).To(BeZero(), page)
			Expect(t.value(`document.body.textContent.includes("<img src")`)()).To(BeTrue(), page)
		}
		Expect(fetched.Load()).To(BeZero())
	})

	It("shows any part of 100,000 events, pages both ways, and has no gap or repeat after outages", func() {
		c := up(newHost(), modelFlags()...)
		session := c.newSession()
		c.run(session, script())
		Expect(c.Stop()).To(Succeed())
		log, err := events.Open(ctx, filepath.Join(c.DataDir(), "events.db"))
		Expect(err).NotTo(HaveOccurred())
		var filler []events.Event
		for range 50000 {
			use := events.NewToolUse("bash", []byte(`{"command":"true"}`))
			filler = append(filler, use, events.NewToolResult(use.ID, "fine", false))
		}
		Expect(log.Append(session.ID(), append(filler, events.NewText(events.AgentMessage, "The end."))...)).To(Succeed())
		Expect(log.Close()).To(Succeed())

		c = up(c.Host)
		t := browse(pageOf(dashboard(c.Host), session) + "#event-1")
		t.expectEventsUpTo(400)
		t.press("#later")
		t.expectEventsUpTo(800)
		t.press("#end")
		t.expectEventsUpTo(100007)
		Eventually(t.count("#transcript > *")).Should(BeEquivalentTo(400))
		Eventually(t.count("div > .result")).Should(BeEquivalentTo(1))
		t.press("#earlier")
		Eventually(t.count("#transcript > *")).Should(BeEquivalentTo(800))
		Eventually(t.count(".call .result")).Should(BeEquivalentTo(399))

		children := newSleepers()
		c.send(session, script(children.block()))
		Eventually(children.alive).Should(HaveLen(1))
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
		Eventually(t.text("#outage")).Should(ContainSubstring("cannot be reached"))
		c = up(c.Host)
		t.expectEventsUpTo(c.run(session, script()).Status.LastSeq)
		Eventually(t.text("#outage")).Should(BeEmpty())

		By("a tab that is hidden for a while, and so closes its stream")
		show := func(hidden bool) {
			Expect(t.value(fmt.Sprintf(`Object.defineProperty(document, "hidden", {value: %t, configurable: true}),
				document.dispatchEvent(new Event("visibilitychange"))`, hidden))()).To(BeTrue())
		}
		show(true)
		missed := c.run(session, script())
		show(false)
		t.expectEventsUpTo(missed.Status.LastSeq)
		c.kubectl("delete", "session", session.Name)
		Eventually(t.text("#summary")).Should(ContainSubstring("Deleted"))

		namesake := rig.NewSession(session.Name)
		Expect(c.OpenSession(withinAMinute(), namesake)).To(Succeed())
		t.typeInto("#prompt", "For the old one.")
		t.press("#composer .primary")
		Eventually(t.text("#problem")).Should(ContainSubstring("has been deleted"))
		Expect(c.turnsOf(namesake)).To(BeEmpty())
	})

	It("goes to an earlier Turn, moves a running timeline on, and takes back an error once the server has returned", func() {
		c := up(newHost(), modelFlags()...)
		session := c.newSession()
		first := c.run(session, script())
		c.run(session, calling(differentReads(110)...))
		page := pageOf(dashboard(c.Host), session)
		t := browse(page + "#event-1")
		Eventually(t.value(`document.getElementById("event-1")?.getBoundingClientRect().top ?? -1000`)).
			WithTimeout(5 * time.Second).Should(BeNumerically("~", 0, 200))

		t.visit(page + "?view=timeline&turn=" + first.Name)
		Expect(t.text("caption")()).To(HavePrefix("turn/" + first.Name))
		t.visit(page + "?view=timeline&turn=nobody")
		Expect(t.text("#panel")()).To(ContainSubstring("not found"))
		c.send(session, does("sleep 600"))
		t.visit(page + "?view=timeline")
		Eventually(t.text("caption")).Should(MatchRegexp(`: ([2-9]|\d\d)(\.\d)? s`))

		t.visit(page)
		Expect(c.Stop()).To(Succeed())
		Eventually(t.text("#unread")).Should(ContainSubstring("cannot be read"))
		up(c.Host)
		Eventually(t.text("#unread")).Should(BeEmpty())
	})

	It("prints commands that reach the server that it was pointed at, as run does", func() {
		stranger := newHost("PATH=" + filepath.Dir(binary) + ":" + rig.Path())
		Expect(os.Symlink(shared.DataDir(), filepath.Join(stranger.Home, "its data"))).To(Succeed())
		session := shared.newSession()
		said, err := stranger.Command("run", "--data-dir", "its data", "--session", session.Name, does("echo 42 >answer")).CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), string(said))
		_, printed, _ := strings.Cut(string(said), "See them with: ")
		shown, err := browse(pageOf(dashboard(stranger, "--data-dir", "its data"), session) + "?view=diff").text(".more code")()
		Expect(err).NotTo(HaveOccurred())

		pasted := exec.CommandContext(ctx, "sh", "-ec", fmt.Sprint(printed, shown, "; cat answer"))
		pasted.Env = stranger.Env
		pasted.Dir = tempDir()
		Expect(pasted.CombinedOutput()).To(HaveSuffix("+42\n42\n"))
	})

	It("answers only its own pages, with the token, and resumes a stream where it broke", func() {
		session := shared.newSession()
		turn := shared.run(session, script())
		link := dashboard(shared.Host)
		ask := func(method, address string, headers ...string) (*http.Response, error) {
			request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader("stopped=true"))
			Expect(err).NotTo(HaveOccurred())
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			for i := 0; i < len(headers); i += 2 {
				request.Header.Set(headers[i], headers[i+1])
			}
			request.Host = request.Header.Get("Host")
			return http.DefaultClient.Do(request)
		}
		origin := link[:strings.Index(link[len("http://"):], "/")+len("http://")]
		Expect(origin).To(HavePrefix("http://127.0.0.1:"))
		Expect(ask("GET", link)).To(And(HaveHTTPStatus(200),
			HaveHTTPHeaderWithValue("Content-Security-Policy", And(HavePrefix("default-src 'none'"), Not(ContainSubstring("unsafe"))))))
		Expect(ask("GET", origin+"/")).To(HaveHTTPStatus(401))
		Expect(ask("GET", origin+"/"+strings.Repeat("A", 26)+"/")).To(HaveHTTPStatus(401))
		Expect(ask("GET", link, "Host", "rebound.invalid:80")).To(HaveHTTPStatus(403))
		Expect(ask("POST", pageOf(link, session)+"/stop", "Origin", "http://127.0.0.1:1")).To(HaveHTTPStatus(403))
		Expect(ask("GET", pageOf(link, session)+"/stop")).To(HaveHTTPStatus(405))
		Expect(ask("GET", link+"sessions/default/nobody")).To(And(HaveHTTPStatus(404), HaveHTTPBody(ContainSubstring("not found"))))
		Expect(shared.current(session)()).To(HaveField("Spec.Stopped", false))

		resumed, err := ask("GET", pageOf(link, session)+"/live?after=1&uid="+string(session.UID),
			"Last-Event-ID", fmt.Sprint(turn.Status.LastSeq-1))
		Expect(err).NotTo(HaveOccurred())
		defer resumed.Body.Close()
		var heard strings.Builder
		for !strings.Contains(heard.String(), "event: entry") {
			Expect(io.CopyN(&heard, resumed.Body, 1)).To(BeEquivalentTo(1))
		}
		Expect(heard.String()).To(HaveSuffix(fmt.Sprintf("id: %d\nevent: entry", turn.Status.LastSeq)))
	})
})

var _ = inCluster("the dashboard", func() {
	It("shows and does what its user may, and no more", func() {
		namespace := unique("team")
		shared.kubectl("create", "namespace", namespace)
		session := rig.NewSession(unique("session"))
		hidden := shared.newSession()
		session.Namespace = namespace
		Expect(shared.OpenSession(withinAMinute(), session)).To(Succeed())
		link := dashboard(shared.user(namespace, shared.aggregatedTo("view")...), "-n", namespace)
		t := browse(link)
		Eventually(t.text("#sessions")).Should(And(ContainSubstring(session.Name), Not(ContainSubstring(hidden.Name))))
		t.visit(pageOf(link, session))
		shared.run(session, script(scripted.Say("From a node.")))
		Eventually(t.text(".agent")).Should(Equal("From a node."))
		t.press("#stop")
		Eventually(t.text("#problem")).Should(ContainSubstring("forbidden"))
	})
})

var _ = inCluster("the dashboard of a user who has only one namespace", func() {
	It("finds that namespace, starts a Session there, and shows its work and what it has spent", func() {
		namespace := unique("team")
		shared.kubectl("create", "namespace", namespace)
		shared.run(shared.newSession(), script())
		user := shared.user(namespace, shared.aggregatedTo("view", "edit")...)
		succeeds(user.Kubectl("config", "set-context", "--current", "--namespace", namespace))
		link := dashboard(user)
		t := browse(link)
		Eventually(t.text("main")).Should(ContainSubstring("No Sessions yet"))

		t.press("#start")
		t.typeInto("#new #prompt", does("echo 42 >answer"))
		t.press("#new .primary")
		Eventually(t.text("#transcript")).Should(ContainSubstring("Done."))
		t.press(`.tabs a[href$=diff]`)
		Eventually(t.text(".file")).Should(have.Words("answer new +1", "+42"))
		t.press(".confirm summary")
		t.press(".confirm button")
		Eventually(t.text("#summary")).Should(ContainSubstring("Deleted"))
		t.visit(link)
		Eventually(t.text("#charts figcaption")).Should(have.Words("Turns 0", "Tokens 220"))
		Expect(succeeds(user.Kubectl("get", "ledgers"))).To(MatchRegexp(`default +2 +200 +20 `))
		Expect(fails(user.Kubectl("delete", "ledger", "default"))).To(ContainSubstring("forbidden"))
	})
})
