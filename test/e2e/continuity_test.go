package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func (c *cluster) conversationOf(session *v1alpha1.Session) string {
	return filepath.Join(c.dataDirOf(session), "pi-sessions", session.ID()+".jsonl")
}

var _ = Describe("a conversation", func() {
	It("waits for another owner's lease, and recovers it when it has expired", func() {
		session := shared.newSession()
		Expect(shared.run(session, script())).To(have.Succeeded())
		lease := shared.conversationOf(session) + ".lease"
		write(lease, `{"version":1,"ownerId":"other","pid":1,"host":"elsewhere","expiresAt":"2999-01-01T00:00:00Z"}`)

		turn := shared.send(session, script())
		shared.await(turn, have.Waiting(reason.SessionBusy, "elsewhere"))
		Eventually(shared.current(session)).Should(have.Condition(v1alpha1.ConditionSessionBusy, "True", reason.SessionBusy))
		Expect(shared.eventsOf(turn)).To(BeEmpty())

		rewrite(lease, `2999[^"]*`, time.Now().Add(time.Second).Format(time.RFC3339))
		Expect(shared.finished(turn.Name)).To(have.Succeeded())
		Expect(rig.OfType(shared.eventsOf(turn), events.ContinuityNotice)).To(HaveLen(1))
		Eventually(shared.current(session)).Should(have.Condition(v1alpha1.ConditionContinuity, "True", reason.LeaseRecovered, "elsewhere"))
	})

	It("is not deleted under another owner, and says so", func() {
		session := shared.newSession()
		Expect(shared.run(session, script())).To(have.Succeeded())
		write(shared.conversationOf(session)+".lease",
			`{"version":1,"ownerId":"other","pid":1,"host":"elsewhere","expiresAt":"2999-01-01T00:00:00Z"}`)
		shared.kubectl("delete", "session", session.Name, "--wait=false")
		Eventually(shared.current(session)).Should(And(have.NoCondition(v1alpha1.ConditionReady),
			have.Condition(v1alpha1.ConditionSessionBusy, "True", reason.SessionBusy, "elsewhere")))
		Expect(os.Remove(shared.conversationOf(session) + ".lease")).To(Succeed())
		shared.kubectl("wait", "--for=delete", "session/"+session.Name)
	})

	It("is refused when damaged, across a restart, until it is repaired", func() {
		c := up(newHost(), modelFlags()...)
		first := script()
		session := c.newSession()
		Expect(c.run(session, first)).To(have.Succeeded())
		intact := read(c.conversationOf(session))
		rewrite(c.conversationOf(session), `(?m)^.*"role":"user".*$`, "corrupt")

		turn := c.run(session, script())
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.ResumeRefused, "spec.forkFrom"))
		expectClosed(c.eventsOf(turn), reason.ResumeRefused)
		Expect(c.Stop()).To(Succeed())
		c = up(c.Host)
		c.kubectl("patch", "session", session.Name, "--subresource=status", "--type=merge", "-p", `{"status":{"conditions":null}}`)
		Eventually(c.current(session)).
			Should(And(have.Stalled(reason.ResumeRefused), have.Condition(v1alpha1.ConditionContinuity, "False", reason.ResumeRefused)))

		write(c.conversationOf(session), intact)
		Eventually(c.current(session)).Should(And(have.Ready(), have.Condition(v1alpha1.ConditionContinuity, "True", reason.Verified)))
		Expect(c.nextRequestBody(session)).To(ContainSubstring(first))
	})

	It("ends its Turn with storage_failed when every write to a database fails, and stays whole", func() {
		expectRecoveryFromFileLimit(16 << 10)
	})
})

var _ = onBuiltin("a conversation", func() {
	It("ends its Turn with storage_failed when one large event cannot be written, and stays whole", func() {
		expectRecoveryFromFileLimit(8 << 20)
	})
})

// expectRecoveryFromFileLimit limits the size of a server's files during one Turn.
func expectRecoveryFromFileLimit(limit uint64) {
	c := up(newHost(), modelFlags()...)
	hold := make(chan struct{})
	session := c.newSession()
	first := script()
	Expect(c.run(session, first)).To(have.Succeeded())
	prompt := script(scripted.Reply{Thinking: strings.Repeat("x", 9<<20), Chunks: []string{"Too long."}, Hold: hold})
	run := start(c.Command("run", "--session", session.Name, prompt))
	Eventually(model.Requests).WithArguments(prompt).ShouldNot(BeEmpty())

	limitFiles := func(bytes uint64) {
		Expect(unix.Prlimit(c.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil)).To(Succeed())
	}
	limitFiles(limit)
	close(hold)
	Eventually(c.Output).Should(MatchRegexp(`could not be stored|reason=storage_failed`))
	limitFiles(unix.RLIM_INFINITY)

	Expect(finish(run).ExitCode()).To(Equal(1))
	Expect(stdout(run) + stderr(run)).To(have.Words("storage_failed", "could not use its data directory"))
	Expect(c.nextRequestBody(session)).To(ContainSubstring(first))
	expectConsistentLog(c, session)
}

// newForkSource returns a Session with two finished Turns, and files of every kind.
func newForkSource() (source *v1alpha1.Session, first, second *v1alpha1.Turn) {
	source = shared.newSession()
	first = shared.run(source, does(`mkdir -p src/ro; echo one >src/file; printf '#!/bin/sh\n' >run; chmod 750 run; chmod 500 src/ro
		ln -s "$PWD/src/file" inside; ln -s /etc outside; mkfifo pipe`))
	return source, first, shared.run(source, script())
}

var _ = everywhere("a fork", func() {
	It("remembers up to the named Turn, in a copy of the workspace, and never changes its source", func() {
		source, first, second := newForkSource()
		fork := shared.fork(source.Name, first.Name)
		Expect(shared.run(fork, script(scripted.Bash("echo two >inside; pwd >where"), scripted.Say("Changed.")))).To(have.Succeeded())
		Expect(shared.nextRequestBody(fork)).To(And(have.Words(first.Spec.Prompt, "was forked"), Not(ContainSubstring(second.Spec.Prompt))))

		Eventually(shared.current(fork)).
			Should(And(have.Ready(), have.Condition(v1alpha1.ConditionContinuity, "True", reason.Verified, first.Name)))
		copied := fork.Status.WorkDir
		Expect([]string{read(copied, "src/file"), read(copied, "where"), read(source.Status.WorkDir, "src/file")}).
			To(Equal([]string{"two\n", copied + "\n", "one\n"}))
		Expect(os.Stat(filepath.Join(copied, "run"))).To(HaveField("Mode()", os.FileMode(0o750)))
		Expect(os.Readlink(filepath.Join(copied, "outside"))).To(Equal("/etc"))
		Expect(shared.nextRequestBody(source)).To(And(ContainSubstring(second.Spec.Prompt), Not(ContainSubstring("Changed."))))

		Expect(fails(kubectl(shared.Host, "", "patch", "session", fork.Name, "--type=merge", "-p", `{"spec":{"forkFrom":null}}`))).
			To(ContainSubstring("cannot change"))
		shared.kubectl("delete", "session", source.Name)
		Expect(shared.nextRequestBody(fork)).To(ContainSubstring(first.Spec.Prompt))
	})
})

var _ = Describe("a fork, with Pi,", func() {
	It("has a conversation file of its own", func() {
		source, first, _ := newForkSource()
		before := read(shared.conversationOf(source))
		fork := shared.fork(source.Name, first.Name)
		shared.nextRequestBody(fork)
		header, _, _ := strings.Cut(read(shared.conversationOf(fork)), "\n")
		Expect(header).To(And(ContainSubstring(fork.Status.WorkDir), Not(ContainSubstring(strings.TrimPrefix(source.ID(), "sess_")))))
		Expect(read(shared.conversationOf(source))).To(Equal(before))
	})

	It("is the way out of a refusal, from the last intact Turn", func() {
		source, first, second := newForkSource()
		rewrite(shared.conversationOf(source), regexp.QuoteMeta(second.Spec.Prompt), "tampered")
		Expect(shared.run(source, script())).To(have.Ended(v1alpha1.TurnFailed, reason.ResumeRefused))
		Expect(shared.nextRequestBody(shared.fork(source.Name, ""))).
			To(And(ContainSubstring(first.Spec.Prompt), Not(ContainSubstring("tampered"))))
		Expect(shared.run(shared.fork(source.Name, second.Name), script())).
			To(have.Ended(v1alpha1.TurnFailed, reason.ResumeRefused, "turnName"))

		Expect(os.Remove(shared.conversationOf(source))).To(Succeed())
		bare := shared.fork(source.Name, "")
		Eventually(shared.current(bare)).
			Should(And(have.Ready(), have.Condition(v1alpha1.ConditionContinuity, "True", reason.Verified, "no history")))
		Expect(read(bare.Status.WorkDir, "src/file")).To(Equal("one\n"))
	})
})

var _ = onBuiltin("a fork", func() {
	It("waits until its source is idle, and is not starved by the source's next Turn", func() {
		source, _, _ := newForkSource()
		hold := make(chan struct{})
		running := shared.send(source,
			script(scripted.Reply{Hold: hold, Calls: scripted.Bash("echo late >src/file").Calls}, scripted.Say("Done.")))
		later := shared.send(source, script(scripted.Bash("echo later >src/file"), scripted.Say("Done.")))
		shared.await(running, have.Running())
		fork := shared.fork(source.Name, "")
		turn := shared.send(fork, script())
		shared.await(turn, have.Waiting(reason.ForkPending, "idle"))

		close(hold)
		Expect([]*v1alpha1.Turn{shared.finished(turn.Name), shared.finished(later.Name)}).To(HaveEach(have.Succeeded()))
		Expect(model.Requests(turn.Spec.Prompt)[0].Body).
			To(And(ContainSubstring(running.Spec.Prompt), Not(ContainSubstring(later.Spec.Prompt))))
		Eventually(shared.current(fork)).Should(have.Ready())
		Expect(read(fork.Status.WorkDir, "src/file")).To(Equal("late\n"))
	})
})
