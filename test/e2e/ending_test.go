package e2e

import (
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// expectClosed checks that a Turn's events are complete: whatever was opened is closed, once.
func expectClosed(all []events.Event, code string) {
	GinkgoHelper()
	open := map[string]events.Type{}
	for _, event := range all {
		switch event.Type {
		case events.ModelRequestStart, events.ToolUse:
			open[event.ID] = event.Type
		case events.SubagentStarted:
			open[event.Subagent.Session] = event.Type
		case events.SubagentFinished:
			Expect(open).To(HaveKey(event.Subagent.Session))
			delete(open, event.Subagent.Session)
		case events.ModelRequestEnd, events.ToolResult:
			Expect(open).To(HaveKey(event.ModelRequestStartID + event.ToolUseID))
			delete(open, event.ModelRequestStartID+event.ToolUseID)
		}
	}
	Expect(open).To(BeEmpty())
	Expect(rig.OfType(all, events.UserMessage)).To(Equal(all[:1]))
	Expect(rig.OfType(all, events.StatusIdle)).To(And(Equal(all[len(all)-1:]), HaveEach(HaveField("StopReason.Code", code))))
}

// busyTurn has a prompt whose Turn starts processes of every kind, and then blocks.
type busyTurn struct {
	children sleepers
	prompt   string
}

// newBusyTurn returns a value that is renewed for each spec of the container.
func newBusyTurn() *busyTurn {
	e := &busyTurn{}
	BeforeEach(func() {
		e.children = newSleepers()
		e.prompt = script(e.children.detach(), e.children.block())
	})
	return e
}

func (e *busyTurn) start(c *cluster) (*v1alpha1.Session, *v1alpha1.Turn) {
	session := c.newSession()
	turn := c.send(session, e.prompt)
	c.awaitProcesses(turn, e.children, detachedCount+1)
	return session, turn
}

func (e *busyTurn) expectEnded(c *cluster, session *v1alpha1.Session, turn *v1alpha1.Turn, phase v1alpha1.TurnPhase, code string) {
	GinkgoHelper()
	Expect(rig.Await(withinAMinute(), c, &v1alpha1.TurnList{}, turn, turn.Finished)).To(Succeed())
	Expect(e.children.alive()).To(BeEmpty())
	Expect(turn).To(have.Ended(phase, code))
	expectClosed(c.eventsOf(turn), code)
	next := script()
	Expect(c.run(session, next)).To(have.Succeeded())
	Expect(model.Requests(next)[0].Body).To(ContainSubstring(e.prompt))
}

var _ = everywhere("the end of a Turn leaves no process", func() {
	e := newBusyTurn()

	It("on spec.cancel", func() {
		session, turn := e.start(shared)
		shared.kubectl("patch", "turn", turn.Name, "--type=merge", "-p", `{"spec":{"cancel":true}}`)
		e.expectEnded(shared, session, turn, v1alpha1.TurnCancelled, reason.Cancelled)
		Expect(rig.OfType(shared.eventsOf(turn), events.UserInterrupt)).To(HaveLen(1))
	})

	It("when its Session is deleted", func() {
		session, _ := e.start(shared)
		shared.kubectl("delete", "session", session.Name)
		Expect(e.children.alive()).To(BeEmpty())
		Expect(filepath.Glob(filepath.Join(session.Status.WorkDir, "..", "..", "*", session.ID()+"*"))).To(BeEmpty())
	})

	It("when it completes", func() {
		hold := make(chan struct{})
		turn := shared.send(shared.newSession(), script(e.children.detach(), scripted.Reply{Chunks: []string{"Done."}, Hold: hold}))
		Eventually(e.children.alive).Should(HaveLen(detachedCount))
		close(hold)
		Expect(rig.Await(withinAMinute(), shared, &v1alpha1.TurnList{}, turn, turn.Finished)).To(Succeed())
		Expect(e.children.alive()).To(BeEmpty())
		Expect(turn).To(have.Succeeded())
	})
})

var _ = Describe("the end of a Turn with Pi leaves no process", func() {
	e := newBusyTurn()

	It("at its timeout", func() {
		session := shared.newSession()
		turn := rig.NewTurn(session, e.prompt)
		turn.Spec.Timeout = &metav1.Duration{Duration: 8 * time.Second}
		Expect(shared.Create(ctx, turn)).To(Succeed())
		Eventually(e.children.alive).Should(HaveLen(detachedCount + 1))
		e.expectEnded(shared, session, turn, v1alpha1.TurnTimedOut, reason.TimedOut)
	})

	It("when its Session is stopped", func() {
		session, turn := e.start(shared)
		shared.kubectl("patch", "session", session.Name, "--type=merge", "-p", `{"spec":{"stopped":true}}`)
		Expect(shared.finished(turn.Name)).To(have.Ended(v1alpha1.TurnCancelled, reason.Cancelled, "stopped"))
		Expect(e.children.alive()).To(BeEmpty())
		Expect(session.Status.WorkDir).To(BeADirectory())
	})

	It("when the server shuts down in order, and a waiting Turn runs at the next start", func() {
		c := up(newHost(), modelFlags()...)
		session, turn := e.start(c)
		queued := c.send(session, script())
		Expect(c.Signal(syscall.SIGINT)).To(Succeed())
		Expect(e.children.alive()).To(BeEmpty())
		Expect(model.Requests(queued.Spec.Prompt)).To(BeEmpty())

		c = up(c.Host)
		Expect(c.finished(turn.Name)).To(have.Ended(v1alpha1.TurnFailed, reason.Interrupted, "was stopped"))
		Expect(c.finished(queued.Name)).To(have.Succeeded())
	})

	It("when the server is killed, and a restart does not wait for the dead lease", func() {
		c := up(newHost(), modelFlags()...)
		session, turn := e.start(c)
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
		Eventually(e.children.alive).Should(BeEmpty())

		lease := filepath.Join(c.DataDir(), "pi-sessions", session.ID()+".jsonl.lease")
		rewrite(lease, `"expiresAt":"\d{4}`, `"expiresAt":"2999`)
		rewrite(lease, `"host":"`, `"host":"before-a-change-of-network-`)
		c = up(c.Host)
		e.expectEnded(c, session, c.finished(turn.Name), v1alpha1.TurnFailed, reason.Interrupted)
		Eventually(c.current(session)).Should(have.Condition(v1alpha1.ConditionContinuity, "True", reason.LeaseRecovered))
		Expect(model.Requests(e.prompt)).To(HaveLen(2))
	})
})

var _ = onBuiltin("the end of a Turn leaves no process", func() {
	e := newBusyTurn()

	It("on piloop cancel, which launches none of the waiting Turns", func() {
		session, turn := e.start(shared)
		queued := shared.send(session, script())
		Expect(succeeds(shared.Command("cancel", "session/"+session.Name))).
			To(Equal(fmt.Sprintf("turn/%s Cancelled\nturn/%s Cancelled\n", turn.Name, queued.Name)))
		Expect(e.children.alive()).To(BeEmpty())
		e.expectEnded(shared, session, turn, v1alpha1.TurnCancelled, reason.Cancelled)
		Expect(model.Requests(queued.Spec.Prompt)).To(BeEmpty())
		Expect(shared.eventsOf(queued)).To(BeEmpty())
	})

	DescribeTable("on a signal to piloop run", func(signal syscall.Signal) {
		run := start(shared.Command("run", "-o", "text", e.prompt))
		Eventually(e.children.alive).Should(HaveLen(detachedCount + 1))
		Expect(finish(run.Signal(signal))).To(gexec.Exit(130))
		Expect(e.children.alive()).To(BeEmpty())
		Expect(stdout(run)).To(ContainSubstring(" cancelled · "))
	}, Entry("Ctrl-C", syscall.SIGINT), Entry("SIGTERM", syscall.SIGTERM))

	It("when someone has stopped its supervisor", func() {
		session, turn := e.start(shared)
		supervisors, err := proctable.Family(func(p proctable.Process) bool { return p.Parent == shared.Process.Pid })
		Expect(err).NotTo(HaveOccurred())
		for _, process := range supervisors {
			if sandbox.IsSupervisor(process) {
				process.Signal(syscall.SIGSTOP)
				defer process.Signal(syscall.SIGCONT)
			}
		}
		succeeds(shared.Command("cancel", "turn/"+turn.Name))
		e.expectEnded(shared, session, turn, v1alpha1.TurnCancelled, reason.Cancelled)
	})

	It("when it is deleted", func() {
		session, turn := e.start(shared)
		shared.kubectl("delete", "turn", turn.Name)
		Expect(e.children.alive()).To(BeEmpty())
		expectClosed(shared.eventsOf(turn), reason.Cancelled)
		Expect(shared.run(session, script())).To(have.Succeeded())
	})

	It("when a second signal stops the server at once", func() {
		c := up(newHost(), append(modelFlags(), "--cleanup-timeout=1h")...)
		e.start(c)
		release := holdAtExit(e.children.alive()[0])
		Expect(c.Process.Signal(syscall.SIGTERM)).To(Succeed())
		Eventually(c.Output).Should(ContainSubstring("Stopping"))
		Expect(c.Signal(syscall.SIGTERM)).To(MatchError("exit status 130"))
		release()
		Eventually(e.children.alive).Should(BeEmpty())
	})
})

var shortCleanup = []string{"--cleanup-timeout=500ms", "--max-turns=1"}

func cleanupPending(pid int) OmegaMatcher {
	return have.Condition(v1alpha1.ConditionCleanupPending, "True", reason.CleanupPending, fmt.Sprintf("sleep (pid %d)", pid))
}

// sendStuckTurn starts a Turn with a process that no signal ends until release is called.
func (c *cluster) sendStuckTurn(session *v1alpha1.Session) (turn *v1alpha1.Turn, pid int, release func()) {
	GinkgoHelper()
	children := newSleepers()
	turn = c.send(session, script(children.block()))
	c.awaitProcesses(turn, children, 1)
	pid = children.alive()[0]
	return turn, pid, holdAtExit(pid)
}

var _ = Describe("a process that will not end, with Pi,", func() {
	It("shows cleanup_pending, holds the Session and its deletion across restarts, and clears by itself", func() {
		c := up(newHost(), append(modelFlags(), shortCleanup...)...)
		session := c.newSession()
		turn, pid, release := c.sendStuckTurn(session)
		Expect(fails(c.Command("cancel", "turn/"+turn.Name))).To(have.Words("Cancelled", "cleanup_pending"))
		next := c.send(session, script())
		expectHeld := func() {
			GinkgoHelper()
			Eventually(c.current(turn)).Should(And(cleanupPending(pid), HaveField("Status.Phase", v1alpha1.TurnCancelled)))
			Eventually(c.current(session)).Should(And(cleanupPending(pid), have.NoCondition(v1alpha1.ConditionReady)))
			Expect(c.run(c.newSession(), script())).To(have.Succeeded(), "other Sessions have the slot")
			Expect(session.Status.WorkDir).To(BeADirectory())
			Expect(c.conversationOf(session) + ".lease").To(BeAnExistingFile())
		}
		expectHeld()
		c.await(next, have.Waiting(reason.CleanupPending))

		Expect(c.Stop()).To(Succeed())
		c = up(c.Host, append(shortCleanup, noStandbys)...)
		expectHeld()
		c.kubectl("delete", "session", session.Name, "--wait=false")
		expectHeld()

		release()
		c.kubectl("wait", "--for=delete", "session/"+session.Name, "--timeout=1m")
		Expect(session.Status.WorkDir).NotTo(BeAnExistingFile())
		Expect(model.Requests(next.Spec.Prompt)).To(BeEmpty())
	})
})

var _ = onBuiltin("a process that will not end", func() {
	It("is noticed after a crash too, and the waiting Turn runs once it has ended", func() {
		c := up(newHost(), append(modelFlags(), shortCleanup...)...)
		session := c.newSession()
		turn, pid, release := c.sendStuckTurn(session)
		next := c.send(session, script())
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())
		c = up(c.Host, shortCleanup...)
		Eventually(c.current(turn)).
			Should(And(cleanupPending(pid), have.Condition(v1alpha1.ConditionSucceeded, "False", reason.Interrupted)))
		c.await(next, have.Waiting(reason.CleanupPending))
		concerns := browse(dashboard(c.Host)).text("#concerns")
		Eventually(concerns).Should(have.Words("session/"+session.Name, reason.CleanupPending, fmt.Sprintf("sleep (pid %d)", pid)))

		release()
		Eventually(concerns).ShouldNot(ContainSubstring(reason.CleanupPending))
		Expect(c.finished(next.Name)).To(have.Succeeded())
		cleared := have.Condition(v1alpha1.ConditionCleanupPending, "False", reason.CleanedUp)
		Eventually(c.current(turn)).Should(And(cleared, HaveField("Finalizers", BeEmpty())))
		Eventually(c.current(session)).Should(And(cleared, have.Ready()))
	})
})
