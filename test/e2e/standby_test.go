package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// piOf returns the pid of the Pi in a Session's work directory, or 0.
func (c *cluster) piOf(session *v1alpha1.Session) int {
	tree, _ := proctable.Family(func(p proctable.Process) bool { return p.Parent == c.Process.Pid })
	for _, process := range slices.DeleteFunc(tree, sandbox.IsSupervisor) {
		if cwd, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", process.PID)); cwd == session.Status.WorkDir {
			return process.PID
		}
	}
	return 0
}

// awaitStandby returns once the Session has a Pi that has read all but its prompt, and polls its stdin.
func (c *cluster) awaitStandby(session *v1alpha1.Session) (pid int) {
	GinkgoHelper()
	Eventually(c.current(session)).Should(have.Ready())
	Eventually(func() (polls string) {
		pid = c.piOf(session)
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
		for _, file := range files {
			info, _ := os.ReadFile(file)
			polls += string(info)
		}
		return polls
	}).Should(MatchRegexp(`tfd: +0 `))
	return pid
}

// runAndFindPi runs a Turn, and returns the pid of its Pi and its first request.
func (c *cluster) runAndFindPi(session *v1alpha1.Session) (pid int, request scripted.Request) {
	GinkgoHelper()
	turn, release := c.sendAndHold(session)
	pid = c.piOf(session)
	release()
	c.await(turn, have.Succeeded())
	return pid, model.Requests(turn.Spec.Prompt)[0]
}

func skillAbout(description string) string {
	return "---\ndescription: " + description + "\n---\nThe body."
}

var _ = Describe("a standby", Ordered, ContinueOnFailure, func() {
	var c *cluster
	var session *v1alpha1.Session
	var agent, skills string
	var standby int
	BeforeAll(func() {
		c = up(newHost(modelVariables()...))
		c.apply(sharedSettings)
	})
	openSession := func() {
		skills = unique("skills")
		c.kubectl("create", "configmap", skills, "--from-literal=SKILL.md="+skillAbout("Mapped."))
		agent = string(c.agent(v1alpha1.AgentSpec{Skills: []v1alpha1.Skill{
			{Name: "mapped", ConfigMapName: v1alpha1.ObjectName(skills)},
			{Name: "own", Path: "app/own"},
		}}))
		name := unique("session")
		checkout := newCheckout("mkdir own; echo Before. >AGENTS.md")
		write(filepath.Join(checkout, "own", "SKILL.md"), skillAbout("Own."))
		sh(checkout, "KUBECONFIG="+c.Kubeconfig()+" $PILOOP run --repo . --agent "+agent+" --session "+name+" "+script())
		session = rig.NewSession(name)
		standby = c.awaitStandby(session)
	}
	patch := func(object, patch string) { c.kubectl("patch", object, "--type=merge", "-p", patch) }
	inWork := func(path string) string { return filepath.Join(session.Status.WorkDir, path) }

	It("is no work and has no valid token, until it runs the next Turn and that one only", func() {
		openSession()
		Expect(c.current(session)()).
			To(And(have.Ready(), have.NoCondition(v1alpha1.ConditionSessionBusy), HaveField("Status.Phase", v1alpha1.SessionIdle)))
		Expect(read(c.conversationOf(session) + ".lease")).To(ContainSubstring(fmt.Sprint(`"pid":`, c.Process.Pid)))
		token := between(read(fmt.Sprintf("/proc/%d/environ", standby)), "SANDBASE_PI_API_KEY=", "\x00")
		relay := between(read(c.DataDir(), "pi-sessions", session.ID(), "models.json"), `"baseUrl":"`, `"`)
		early, err := http.NewRequestWithContext(ctx, http.MethodPost, relay+"/chat/completions", nil)
		Expect(err).NotTo(HaveOccurred())
		early.Header.Set("Authorization", "Bearer "+token)
		Expect(http.DefaultClient.Do(early)).To(HaveHTTPStatus(http.StatusUnauthorized))

		ranIn, _ := c.runAndFindPi(session)
		Expect(ranIn).To(Equal(standby))
		Expect(c.awaitStandby(session)).NotTo(Equal(standby))
	})

	// The changes add up, in the Session of the first spec.
	DescribeTable("is discarded for a change to", func(change func(), shows string) {
		standby = c.awaitStandby(session)
		change()
		ranIn, request := c.runAndFindPi(session)
		Expect(ranIn).NotTo(BeElementOf(0, standby))
		Expect(request.Body).To(ContainSubstring(shows))
		Expect(syscall.Kill(standby, 0)).To(MatchError(syscall.ESRCH))
	},
		Entry("the model in Settings", func() {
			c.kubectl("patch", "settings/default", "--type=json", "-p", `[{"op":"add","path":"/spec/models/0/maxTokens","value":7654}]`)
		}, "7654"),
		Entry("the Session's model", func() { patch("session/"+session.Name, `{"spec":{"model":"small"}}`) }, `"model":"small"`),
		Entry("its confinement", func() { patch("settings/default", `{"spec":{"sandbox":{"readPaths":["`+tempDir()+`"]}}}`) }, ""),
		Entry("its environment", func() { patch("session/"+session.Name, `{"spec":{"env":[{"name":"A","value":"b"}]}}`) }, ""),
		Entry("the Agent's instructions", func() { patch("agent/"+agent, `{"spec":{"system":"New instructions."}}`) }, "New instructions."),
		Entry("the Agent's tools", func() { patch("agent/"+agent, `{"spec":{"tools":[{"name":"read"},{"name":"ls"}]}}`) }, `"name":"ls"`),
		Entry("a skill in a ConfigMap", func() {
			patch("configmap/"+skills, fmt.Sprintf(`{"data":{"SKILL.md":%q}}`, skillAbout("Remapped.")))
		}, "Remapped."),
		Entry("a skill in the workspace", func() { write(inWork("app/own/SKILL.md"), skillAbout("Rewritten.")) }, "Rewritten."),
		Entry("piloop's AGENTS.md", func() { write(inWork("AGENTS.md"), "Overwritten.") }, "Before."),
		Entry("the repository's AGENTS.md", func() { write(inWork("app/AGENTS.md"), "New rules.") }, "New rules."),
		Entry("the conversation's entries", func() {
			conversation := read(c.conversationOf(session))
			ids := regexp.MustCompile(`"id":"(\w+)","parentId"`).FindAllStringSubmatch(conversation, -1)
			write(c.conversationOf(session), conversation+`{"type":"message","id":"added","parentId":"`+ids[len(ids)-1][1]+
				`","timestamp":"2027-01-01T00:00:00Z",`+
				`"message":{"role":"user","content":[{"type":"text","text":"Added by hand."}],"timestamp":1}}`+"\n")
		}, "Added by hand."),
		Entry("the conversation's file", func() { sh(c.Home, fmt.Sprintf("cp -p %s copy; mv copy %[1]s", c.conversationOf(session))) }, ""),
		Entry("its lease", func() { Expect(os.Remove(c.conversationOf(session) + ".lease")).To(Succeed()) }, ""),
		Entry("its own life", func() { Expect(syscall.Kill(standby, syscall.SIGKILL)).To(Succeed()) }, ""),
	)

	It("is replaced ahead of the next Turn after a change to a resource", func() {
		standby = c.awaitStandby(session)
		patch("agent/"+agent, `{"spec":{"system":"Changed again."}}`)
		Eventually(c.piOf).WithArguments(session).ShouldNot(BeElementOf(0, standby))
		replacement := c.awaitStandby(session)
		ranIn, _ := c.runAndFindPi(session)
		Expect(ranIn).To(Equal(replacement))
	})

	It("gives way to another owner of the lease", func() {
		openSession()
		foreign := `{"version":1,"ownerId":"other","pid":1,"host":"elsewhere","expiresAt":"2999-01-01T00:00:00Z"}`
		write(c.conversationOf(session)+".lease", foreign)
		Eventually(c.piOf).WithArguments(session).Should(BeZero())
		Eventually(c.current(c.send(session, script()))).Should(have.Waiting(reason.SessionBusy, "elsewhere"))
		Expect(read(c.conversationOf(session) + ".lease")).To(Equal(foreign))
	})

	It("does not hide damage that was done after it had read the conversation", func() {
		openSession()
		rewrite(c.conversationOf(session), `"role":"user"`, `"role":"USER"`)
		Expect(c.run(session, script())).To(have.Ended(v1alpha1.TurnFailed, reason.ResumeRefused))
	})

	It("makes way for a fork, a stop and a deletion", func() {
		openSession()
		fork := c.fork(session.Name, "")
		Expect(c.awaitStandby(fork)).NotTo(Equal(standby))
		patch("session/"+fork.Name, `{"spec":{"stopped":true}}`)
		Eventually(c.piOf).WithArguments(fork).Should(BeZero())
		c.run(session, script())
		standby = c.awaitStandby(session)
		c.kubectl("delete", "session", session.Name)
		Expect(syscall.Kill(standby, 0)).To(MatchError(syscall.ESRCH))
	})
})

var _ = Describe("standbys", func() {
	It("send the very requests that cold starts do, with the same arguments", func() {
		prompts := []string{script(scripted.Bash("echo one"), scripted.Say("One.")), script()}
		spy := tempDir()
		path, err := rig.WritePi(spy, rig.SpyScript)
		Expect(err).NotTo(HaveOccurred())
		sh(spy, "touch pi.args pi.env pi.launches") // A new file on PATH would outdate the standby that makes it.
		record := func(standbys int) (seen []string) {
			c := up(newHost("PATH="+path), append(modelFlags(), fmt.Sprint("--standby=", standbys))...)
			c.kubectl("patch", "settings", "default", "--type=merge", "-p", `{"spec":{"sandbox":{"writePaths":["`+spy+`"]}}}`)
			session := c.newSession()
			earlier := len(model.AllRequests())
			neutral := strings.NewReplacer(c.Home, "HOME", session.ID(), "ID").Replace
			model.On(prompts[0], scripted.Bash("echo one"), scripted.Say("One."))
			for _, prompt := range prompts {
				if standbys > 0 {
					c.awaitStandby(session)
				}
				turn := c.run(session, prompt)
				var launch rig.Launch
				Eventually(func() (_ int, err error) { // The next standby may be noting its own.
					launch, err = rig.LastLaunch(spy)
					return len(launch.Args), err
				}).Should(BeNumerically(">", 1))
				seen = append(seen, neutral(fmt.Sprint(launch.Args, rig.Types(c.eventsOf(turn)))))
			}
			Expect(total(c.metrics(), `piloop_turn_launches_total{from="standby"}`)).To(BeEquivalentTo(2 * standbys))
			for _, request := range model.AllRequests()[earlier:] {
				if slices.Contains(prompts, request.Prompt) {
					seen = append(seen, neutral(request.Body))
				}
			}
			Expect(c.Stop()).To(Succeed())
			return seen
		}
		Expect(record(1)).To(And(HaveLen(5), Equal(record(0))))
	})

	It("are bounded, least recently used first, and end with their time or their server", func() {
		c := up(newHost(), append(modelFlags(), "--standby=2")...)
		first, second := c.newSession(), c.newSession()
		c.awaitStandby(second)
		Expect(c.run(first, script())).To(have.Succeeded())
		kept := c.awaitStandby(first)
		c.awaitStandby(c.newSession())
		c.dataDirOf(c.sessionWith(v1alpha1.SessionSpec{Stopped: true})) // It needs none, so it takes none.
		Expect([]int{c.piOf(first), c.piOf(second)}).To(Equal([]int{kept, 0}))

		Expect(c.Stop()).To(Succeed())
		Expect(processesIn(c.DataDir())).To(BeEmpty())
		Expect(filepath.Glob(filepath.Join(c.DataDir(), "pi-sessions", "*.lease"))).To(BeEmpty())

		c = up(c.Host, "--standby-timeout=3s")
		turn := c.run(first, script())
		Expect(rig.OfType(c.eventsOf(turn), events.ContinuityNotice)).To(BeEmpty())
		lease := c.conversationOf(first) + ".lease"
		Eventually(lease).Should(BeAnExistingFile())
		Eventually(lease).ShouldNot(BeAnExistingFile())
		Expect(c.piOf(first)).To(BeZero())
	})

	It("start no MCP server, and die with a server that is killed", func() {
		c := up(newHost(), append(modelFlags(), "--standby=1")...)
		children := newSleepers()
		c.awaitStandby(c.sessionWith(v1alpha1.SessionSpec{AgentName: c.agent(v1alpha1.AgentSpec{
			MCPServers: []v1alpha1.MCPServer{{Name: "eager", Command: "sleep", Args: []string{string(children)}}},
		})}))
		Expect(children.alive()).To(BeEmpty())
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
		Eventually(processesIn).WithArguments(c.DataDir()).Should(BeEmpty())
	})
})
