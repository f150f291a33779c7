package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// team is an Agent that can delegate to one that writes and to one that only reads.
type team struct{ lead, writer, reader v1alpha1.ObjectName }

func (c *cluster) newTeam() (t team) {
	t.lead = v1alpha1.ObjectName(unique("lead"))
	t.writer = v1alpha1.ObjectName(unique("writer"))
	t.reader = v1alpha1.ObjectName(unique("reader"))
	lead := v1alpha1.AgentSpec{System: "You lead.", Subagents: []v1alpha1.ObjectName{t.writer, t.reader}}
	writer := v1alpha1.AgentSpec{Description: "Changes things.", System: "You write.", Subagents: []v1alpha1.ObjectName{t.reader}}
	reader := v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{{Name: "read"}}}
	c.apply(manifest("Agent", string(t.lead), lead) +
		manifest("Agent", string(t.writer), writer) +
		manifest("Agent", string(t.reader), reader))
	return t
}

func (t team) session(c *cluster) *v1alpha1.Session {
	return c.sessionWith(v1alpha1.SessionSpec{AgentName: t.lead})
}

func (t team) write(prompt string) object { return object{"agent": t.writer, "task": prompt} }
func (t team) read(prompt string) object  { return object{"agent": t.reader, "task": prompt} }

func single(one object) scripted.Reply      { return scripted.Use("subagent", one) }
func parallel(all ...object) scripted.Reply { return scripted.Use("subagent", object{"tasks": all}) }
func chain(steps ...object) scripted.Reply  { return scripted.Use("subagent", object{"chain": steps}) }

// childrenOf returns the Turns of a Session's children, in the order of their tasks.
func (c *cluster) childrenOf(parent *v1alpha1.Session) (turns []*v1alpha1.Turn) {
	GinkgoHelper()
	var sessions v1alpha1.SessionList
	Expect(c.List(ctx, &sessions, client.MatchingFields{"spec.parent.sessionName": parent.Name})).To(Succeed())
	for _, session := range sessions.Items {
		for _, turn := range c.turnsOf(&session) {
			turns = append(turns, &turn)
		}
	}
	return turns
}

var _ = everywhere("a subagent", func() {
	var t team
	BeforeEach(func() { t = shared.newTeam() })

	It("is a Session and a Turn of its parent's, with its own context, in the parent's files", func() {
		session := t.session(shared)
		work := script(scripted.Bash("cat draft; echo child >made"), scripted.Say("Made it."))
		turn := shared.run(session, calling(scripted.Bash("echo uncommitted >draft"), single(t.write(work)), scripted.Bash("cat made")))
		Expect(shared.results(turn)[1:]).To(Equal([]string{"Made it.", "child\n"}))
		Expect(model.Requests(turn.Spec.Prompt)[0]).To(And(HaveField("Tools", ContainElement("subagent")),
			HaveField("Body", have.Words(string(t.writer)+" (can write): Changes things.", string(t.reader)+" (reads only)"))))
		Expect(model.Requests(work)[1]).To(And(HaveField("Tools", Not(ContainElement("subagent"))),
			HaveField("Body", And(have.Words("You write.", `uncommitted\n`), Not(ContainSubstring("You lead.")),
				Not(ContainSubstring(turn.Spec.Prompt))))))

		child := shared.childrenOf(session)[0]
		own := rig.NewSession(child.Name)
		shared.await(child,
			And(have.Succeeded(), HaveField("Status.Usage.Requests", int64(2)), HaveField("Status.NodeName", turn.Status.NodeName)))
		Eventually(shared.current(own)).Should(And(HaveField("Status.Phase", v1alpha1.SessionStopped), have.KStatus(kstatus.CurrentStatus)))
		Expect(own.OwnerReferences).To(HaveExactElements(HaveField("UID", session.UID)))
		Expect(*turn.Status.Usage).To(Equal(v1alpha1.Usage{Requests: 6, InputTokens: 600, OutputTokens: 60}))
		Expect(turn.Status.FilesChanged).To(HaveValue(BeEquivalentTo(2)))
		Eventually(shared.current(session)).Should(HaveField("Status.Usage", turn.Status.Usage))
		Expect(succeeds(shared.Command("logs", "turn/"+turn.Name))).
			To(MatchRegexp(`↳ writer-\d+, as session/` + child.Name + `\n    > ` + work + `(?s:.*)\n    Made it\.(?s:.*)6 requests`))

		Expect(shared.run(own, script())).To(have.Ended(v1alpha1.TurnCancelled, reason.Cancelled, "Send a Turn to the parent"))
		shared.kubectl("delete", "session", own.Name)
		Expect(filesHolding(session.Status.WorkDir, "You write.")).To(BeEmpty())
		Expect(read(session.Status.WorkDir, "made")).To(Equal("child\n"))
		Expect(shared.current(session)()).To(HaveField("Status.Usage", turn.Status.Usage))
		Expect(succeeds(shared.Command("logs", "turn/"+turn.Name))).To(ContainSubstring("(it has been deleted)"))
	})

	It("is cancelled with its parent, and deleted with it", func() {
		session := t.session(shared)
		children := newSleepers()
		turn := shared.send(session, calling(parallel(t.write(script(children.block())), t.write(script(children.block())))))
		shared.awaitProcesses(turn, children, 2)
		succeeds(shared.Command("cancel", "turn/"+turn.Name))
		Expect(children.alive()).To(BeEmpty())
		Eventually(shared.childrenOf).WithArguments(session).
			Should(And(HaveLen(2), HaveEach(have.Ended(v1alpha1.TurnCancelled, reason.Cancelled))))
		Expect(shared.finished(turn.Name).Status.Usage.Requests).To(BeEquivalentTo(3))
		expectClosed(shared.eventsOf(turn), reason.Cancelled)

		shared.send(session, calling(single(t.write(script(children.block())))))
		Eventually(children.alive).Should(HaveLen(1))
		all := shared.childrenOf(session)
		dataDir := shared.dataDirOf(session)
		shared.kubectl("delete", "session", session.Name)
		Expect(children.alive()).To(BeEmpty())
		Expect(shared.childrenOf(session)).To(BeEmpty())
		for _, child := range all {
			Expect(filepath.Glob(filepath.Join(dataDir, "*", child.Status.SessionID+"*"))).To(BeEmpty())
		}
	})
}, "concurrent")

var _ = onEachEngine("the subagent tool", func() {
	var t team
	BeforeEach(func() { t = shared.newTeam() })

	It("tells the model of its mistakes, and gives each of two calls with one id its own child", func() {
		session := t.session(shared)
		one := t.read(script())
		call := func(id, answer string) scripted.Call {
			return scripted.Call{ID: id, Name: "subagent", Arguments: t.read(script(scripted.Say(answer)))}
		}
		both := scripted.Reply{Calls: []scripted.Call{call("a", "One."), call("b", "Two.")}}
		again := scripted.Reply{Calls: []scripted.Call{call("a", "Three.")}}
		turn := shared.run(session, calling(single(object{}), single(object{"agent": "nobody", "task": "Go."}),
			single(t.read(" ")), parallel(slices.Repeat([]object{one}, 9)...),
			single(object{"tasks": []object{one}, "chain": []object{one}}), chain(t.read("{previous.plan}")),
			chain(t.read("{previous}")), both, again))
		Expect(shared.results(turn)).To(HaveExactElements(
			HavePrefix("ERROR give exactly one"), have.Words("ERROR", `"nobody"`, string(t.writer)),
			have.Words("ERROR", "blank"), have.Words("ERROR", "at most 8"),
			HavePrefix("ERROR give exactly one"), have.Words("ERROR", "{{previous.plan}}"),
			have.Words("ERROR", "nothing comes before"), "One.", "Two.", "Three."))
		Expect(shared.childrenOf(session)).To(HaveLen(3))
	})

	It("keeps a child with only reading tools from writing, even if its Agent gets others before it starts", func() {
		session := t.session(shared)
		hold := make(chan struct{})
		attempt := does("cat file; " + attempts(map[string]string{"write": "echo 2 >file", "create": "touch new", "remove": "rm file"}))
		turn := shared.send(session, calling(scripted.Bash("echo 1 >file"),
			chain(t.read(script(scripted.Reply{Chunks: []string{"Read."}, Hold: hold})), t.read(attempt))))
		Eventually(shared.childrenOf).WithArguments(session).Should(HaveExactElements(have.Running()))
		shared.kubectl("patch", "agent", string(t.reader), "--type=merge", "-p", `{"spec":{"tools":[{"name":"bash"}]}}`)
		close(hold)
		Expect(shared.finished(turn.Name)).To(have.Succeeded())
		Expect(model.Requests(attempt)[1].Body).To(ContainSubstring(`"1\ntried\n"`))
	})
})

var _ = Describe("the subagent tool, with Pi,", func() {
	var t team
	BeforeEach(func() { t = shared.newTeam() })

	It("starts no second child for a call that is repeated, and none for a call that the model has not made", func() {
		session := t.session(shared)
		work := script(scripted.Say("Once."))
		call := func(number int) scripted.Reply {
			return scripted.Bash(fmt.Sprintf(`TOKEN=$(tr '\0' '\n' </proc/$PPID/environ | sed -n s/SANDBASE_PI_API_KEY=//p) node -e '
				fetch(require(process.env.PI_CODING_AGENT_DIR + "/extension/node-tools.json").url,
				{method: "POST", headers: {Authorization: "Bearer " + process.env.TOKEN},
				body: JSON.stringify({name: "subagent", number: %d, input: {agent: "%s", task: "%s"}})})
				.then((answer) => answer.text()).then(console.log)'`, number, t.reader, work))
		}
		turn := shared.run(session, calling(single(t.read(work)), call(1), call(2)))
		Expect(shared.results(turn)).To(HaveExactElements("Once.", ContainSubstring(`"text":"Once."`), ContainSubstring("no such call")))
		Expect(model.Requests(work)).To(HaveLen(1))
	})
})

var _ = onBuiltin("the subagent tool", func() {
	var t team
	BeforeEach(func() { t = shared.newTeam() })

	It("runs four tasks at a time, and returns them in the order given, failures included", func() {
		session := t.session(shared)
		var tasks []object
		var holds []chan struct{}
		started := func() (count int) {
			for _, each := range tasks {
				count += len(model.Requests(each["task"].(string)))
			}
			return count
		}
		for i := range 5 {
			holds = append(holds, make(chan struct{}))
			tasks = append(tasks, t.read(script(scripted.Reply{Chunks: []string{fmt.Sprint("Answer ", i)}, Hold: holds[i]})))
		}
		tasks = append(tasks, t.read(script(scripted.Refuse(401, "bad key"))))
		turn := shared.send(session, calling(parallel(tasks...)))
		Eventually(started).Should(Equal(4))
		for _, hold := range slices.Backward(holds) {
			close(hold)
		}
		Expect(shared.results(shared.finished(turn.Name))).To(HaveExactElements(MatchRegexp(
			`(?s)^ERROR ## Task 1: reader-\d+\n\nAnswer 0\n.*Answer 1.*Answer 2.*Answer 3.*Answer 4\n\n` +
				`## Task 6: reader-\d+\n\nFailed with model_request_failed: .*bad key`)))
	})

	It("passes a whole answer down a chain, bounds what the parent gets, and stops at a failure", func() {
		long := strings.Repeat("long {previous} ", 2000) + "end"
		second := unique("second")
		model.On(second+" "+long+" {previous}", scripted.Say(long))
		never := script()
		turn := shared.run(t.session(shared), calling(
			chain(t.read(script(scripted.Say(long))), t.write(second+" {previous} {{previous}}")),
			chain(t.read(script(scripted.Refuse(401, "bad key"))), t.write(never)),
			chain(t.read(script(scripted.Say(" "))), t.write("{previous}"))))
		Expect(shared.results(turn)).To(HaveExactElements(
			And(HavePrefix(long[:16<<10]+"\n[cut: the answer has 15619 bytes more"), HaveSuffix("-2]")),
			have.Words("ERROR Task 1 of 2", "bad key"),
			have.Words("ERROR Task 1 of 2", reason.EmptyAnswer)))
		Expect(model.Requests(never)).To(BeEmpty())
	})

	It("returns the changes of each parallel writer as patches, for every repository and for what lies beside them", func() {
		c, source := up(newHost(), modelFlags()...), newCheckout(`echo 1 >file; echo 1 >gone; echo '*.log' >.gitignore
			echo 'crlf text eol=crlf' >.gitattributes; printf '1\r\n' >crlf; git add .; git commit -qm one`)
		c.kubectl("patch", "settings", "default", "--type=merge", "-p", `{"spec":{"sandbox":{"hostPathRoots":["`+source+`"]}}}`)
		t = c.newTeam()
		session := c.sessionWith(v1alpha1.SessionSpec{AgentName: t.lead, Workspace: v1alpha1.Workspace{
			Repositories: []v1alpha1.Repository{{Name: "a", URL: source}, {Name: "b", URL: source}},
		}})
		first := does(`echo first >>a/file; rm b/gone; printf '\0\1' >b/binary; echo first >>notes
			echo noise >a/x.log; printf '2\r\n' >>a/crlf; git -C a commit -qam first`)
		aside := does(`cd a; git checkout -qb fix; echo fix >>file; git commit -qm fix file
			git checkout -q -; git checkout -q HEAD file; echo uncommitted >>file`)
		turn := c.run(session, calling(scripted.Bash("echo uncommitted | tee -a a/file >notes"),
			parallel(t.write(first), t.write(does("echo second >>a/file; ln -s $PWD/a/file a/link")), t.write(aside)),
			scripted.Bash("cat a/file")))
		results := c.results(turn)
		Expect(results[1:]).To(HaveExactElements(
			MatchRegexp(`(?s)5 file\(s\) are not applied.*what git ignores.*2 file\(s\).*the link a/link points into the copy.*`+
				`no change in the files.*commits on refs/heads/fix in a`),
			"1\nuncommitted\n"))
		apply := regexp.MustCompile(`working directory: (.*)`).FindAllStringSubmatch(results[1], -1)
		Expect(c.output(session, apply[0][1]+"; cat a/file a/crlf notes; ls b; "+apply[1][1]+" 2>&1 | tail -n 1")).To(Equal(
			"1\nuncommitted\nfirst\n1\r\n2\r\nuncommitted\nfirst\nbinary\ncrlf\nfile\nerror: file: patch does not apply\n"))
		Expect(sh(c.Home, "KUBECONFIG="+c.Kubeconfig()+" $PILOOP cp session/"+c.childrenOf(session)[0].Name+":a/x.log .; cat x.log")).
			To(Equal("noise"))
	})

	It("returns a patch with no repository too, even from a child that fails", func() {
		session := t.session(shared)
		turn := shared.run(session, calling(scripted.Bash("echo 1 >file"),
			parallel(t.write(script(scripted.Bash("echo 2 >>file"), scripted.Refuse(401, "bad key")))),
			scripted.Bash("cat file; git apply .piloop/*; cat file")))
		Expect(shared.results(turn)[1:]).To(HaveExactElements(have.Words("ERROR", "bad key", "git apply"), "1\n1\n2\n"))
		Expect(turn.Status.FilesChanged).To(HaveValue(BeEquivalentTo(1)), "a patch is no work")
	})

	It("hands back, and names, the work of a call that is cut short", func() {
		session := t.session(shared)
		children := newSleepers()
		turn := shared.send(session,
			calling(parallel(t.write(does("echo 1 >done")), t.write(script(scripted.Bash("echo 2 >half"), children.block())))))
		shared.awaitProcesses(turn, children, 1)
		Eventually(shared.childrenOf).WithArguments(session).Should(ContainElement(have.Succeeded()))
		succeeds(shared.Command("cancel", "turn/"+turn.Name))
		Expect(succeeds(shared.Command("logs", "turn/"+turn.Name))).
			To(MatchRegexp(`(?s)-1\n.*-2\n.*its changes are in \.piloop/\S+-2\.patch`))
		Expect(shared.output(session, "git apply .piloop/*; cat done half")).To(Equal("1\n2\n"))
	})

	It("holds children to their parent's budget, which counts them once", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{
			AgentName: t.lead, Model: "priced", Budget: v1alpha1.Budget{MaxTotalTokens: 500},
		})
		endless := script(scripted.Use("read", object{"path": "AGENTS.md"}))
		turn := shared.run(session, calling(scripted.Bash("true"), single(t.read(endless))))
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.BudgetReached, "550 tokens"))
		Eventually(shared.childrenOf).WithArguments(session).
			Should(HaveExactElements(have.Ended(v1alpha1.TurnFailed, reason.BudgetReached, "its parent, session/"+session.Name)))
		Expect(model.Requests(endless)).To(And(HaveLen(3), HaveEach(HaveField("Model", "priced"))))
		Expect(*turn.Status.Usage).To(Equal(v1alpha1.Usage{Requests: 5, InputTokens: 500, OutputTokens: 50, CostUSD: "0.00225"}))
	})

	It("gives the parent an error for a child that is cancelled or cannot start, and waits for an Agent that is missing", func() {
		session := t.session(shared)
		children := newSleepers()
		shared.kubectl("delete", "agent", string(t.reader))
		turn := shared.send(session, calling(single(t.write(script(children.block()))), single(t.read(script()))))
		shared.await(turn, have.Waiting(reason.AgentNotFound, "spec.subagents"))
		shared.apply(
			manifest("Agent", string(t.reader), v1alpha1.AgentSpec{Skills: []v1alpha1.Skill{{Name: "absent", ConfigMapName: "absent"}}}))
		Eventually(children.alive).Should(HaveLen(1))
		succeeds(shared.Command("cancel", "turn/"+shared.childrenOf(session)[0].Name))
		Expect(shared.results(shared.finished(turn.Name))).
			To(HaveExactElements(HavePrefix("ERROR Failed with cancelled"), HavePrefix("ERROR Failed with configmap_not_found")))
		Eventually(shared.childrenOf).WithArguments(session).Should(HaveEach(HaveField("Status.Phase", v1alpha1.TurnCancelled)))
	})
})

var _ = onBuiltin("a node with few slots", func() {
	It("runs parents and their children with one, and shows them as they work", func() {
		c := up(newHost(), append(modelFlags(), "--max-turns=1")...)
		t := c.newTeam()
		prompt := func() string {
			return calling(parallel(t.read(script(scripted.Say("Left."))), t.read(script(scripted.Say("Right.")))))
		}
		other := c.send(t.session(c), prompt())
		Expect(succeeds(c.Command("run", "-o", "text", "--agent", string(t.lead), prompt()))).To(And(
			MatchRegexp(`● subagent reader-\d+, reader-\d+\n`), have.Words("\n    Left.\n", "\n    Right.\n", "\nLed.\n")))
		Expect(c.finished(other.Name)).To(have.Succeeded())
	})

	It("leaves no duplicate and no orphan when it is killed in the middle of a parallel call", func() {
		c := up(newHost(), append(modelFlags(), "--max-turns=2")...)
		children := newSleepers()
		t := c.newTeam()
		var tasks []object
		for range 6 {
			tasks = append(tasks, t.write(script(children.block())))
		}
		session := t.session(c)
		turn := c.send(session, calling(parallel(tasks...)))
		c.awaitProcesses(turn, children, 2)
		Eventually(c.childrenOf).WithArguments(session).Should(HaveLen(4))
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())

		c = up(c.Host)
		Expect(c.finished(turn.Name)).
			To(And(have.Ended(v1alpha1.TurnFailed, reason.Interrupted), HaveField("Status.Usage.Requests", int64(3))))
		Expect(children.alive()).To(BeEmpty())
		died := have.Ended(v1alpha1.TurnFailed, reason.Interrupted)
		unwanted := have.Ended(v1alpha1.TurnCancelled, reason.Cancelled)
		Eventually(c.childrenOf).WithArguments(session).Should(ConsistOf(died, died, unwanted, unwanted))
		expectClosed(c.eventsOf(turn), reason.Interrupted)
		Expect(c.run(session, script())).To(have.Succeeded())
		requests := 0
		for _, each := range tasks {
			requests += len(model.Requests(each["task"].(string)))
		}
		Expect(requests).To(Equal(2))

		c.kubectl("delete", "session", session.Name)
		Expect(c.kubectl("get", "sessions,turns", "-o", "name") + sh(c.DataDir(), "ls workspaces")).To(BeEmpty())
	})
}, "concurrent")

var _ = onBuiltin("a node", func() {
	It("keeps a parent's files while its child has a process that will not end", func() {
		c := up(newHost(), append(modelFlags(), "--cleanup-timeout=500ms")...)
		children := newSleepers()
		t := c.newTeam()
		session := t.session(c)
		turn := c.send(session, calling(single(t.write(script(children.block())))))
		c.awaitProcesses(turn, children, 1)
		release := holdAtExit(children.alive()[0])
		Expect(fails(c.Command("cancel", "turn/"+turn.Name))).To(have.Words(reason.CleanupPending, "the subagent in session/"))
		next := c.send(session, script())
		c.await(next, have.Waiting(reason.CleanupPending))
		release()
		Expect(c.finished(next.Name)).To(have.Succeeded())
	})
})

var _ = onBuiltin("the sample team", func() {
	It("scouts, plans and works", func() {
		c := up(newHost(), modelFlags()...)
		model.On("Let greet.sh take the name to greet as an argument.", chain(
			object{"agent": "scout",
				"task": model.On("Find the greeting.", scripted.Use("read", object{"path": "greet.sh"}), scripted.Say("greet.sh:1"))},
			object{"agent": "planner", "task": "Plan for {previous}"}, object{"agent": "worker", "task": "Do: {previous}"}),
			scripted.Say("It greets you."))
		model.On("Plan for greet.sh:1", scripted.Say("1. Use $1."))
		model.On("Do: 1. Use $1.", scripted.Bash(`echo 'echo "Hello, $1"' >greet.sh`), scripted.Say("Done."))
		c.kubectl("apply", "-f", filepath.Join(rig.Root(), "config", "samples", "teams", "implement.yaml"))
		Expect(c.results(c.finished("implement"))).To(Equal([]string{"Done."}))
		Expect(model.Requests("Find the greeting.")[1].Body).To(ContainSubstring("echo Hello, world"))
	})
})
