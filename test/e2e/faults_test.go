package e2e

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/pieces"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

var faultRounds = flag.Int("faults", 0, "how many faults the chaos spec causes, one after the other on one machine")

// fault is something that the disk or the agent does. cause also checks what follows, and repairs the machine.
type fault struct {
	name  string
	cause func(*faultRun)
	// withPi says that the engines could differ in it, so CI has it on both.
	withPi bool
}

// faultRun is one small machine, across its faults and the lives of its server.
type faultRun struct {
	*cluster
	random pieces.Source
	// commands has the command of each prompt that has been sent since the last check.
	commands map[string]string
}

func newFaultRun() *faultRun {
	r := &faultRun{random: pieces.Seeded(GinkgoRandomSeed()), commands: map[string]string{}}
	r.cluster = up(newSmallMachine(), modelFlags()...)
	return r
}

// suffer causes one fault. Afterwards no prompt has run twice, and all Sessions can be deleted.
func (r *faultRun) suffer(each fault, engine string) {
	Expect(piloopclient.SetEngine(ctx, r, engine)).To(Succeed())
	each.cause(r)

	Expect(r.DeleteAllOf(ctx, &v1alpha1.Session{}, client.InNamespace("default"))).To(Succeed())
	Eventually(func() ([]v1alpha1.Session, error) {
		var left v1alpha1.SessionList
		err := r.List(ctx, &left)
		return left.Items, err
	}).Should(BeEmpty())
	Expect(r.inDataDir("find workspaces sessions tmp pi-sessions -mindepth 1 -maxdepth 1 2>/dev/null || true")).To(BeEmpty())
	Eventually(r.current(r.nodeAgent())).Should(have.Ready())

	for prompt, command := range r.commands {
		runs := 0
		for _, request := range model.Requests(prompt) {
			Expect(strings.Count(request.Body, `"`+prompt+`"`)).To(Equal(1), "the conversation has the prompt once")
			if !strings.Contains(request.Body, command) {
				runs++
			}
		}
		Expect(runs).To(BeNumerically("<=", 1), prompt)
	}
	clear(r.commands)
}

// doing returns a prompt for which the agent runs the script.
func (r *faultRun) doing(script string) string {
	name := unique("command") + "."
	prompt := does(script + "\n# " + name)
	r.commands[prompt] = name
	return prompt
}

// work runs a Turn that has the agent run the script, and must succeed.
func (r *faultRun) work(session *v1alpha1.Session, script string) *v1alpha1.Turn {
	GinkgoHelper()
	turn := r.run(session, r.doing(script))
	Expect(turn).To(have.Succeeded())
	return turn
}

// inDataDir runs a script on the machine. $HOME is on a larger disk.
func (r *faultRun) inDataDir(script string) string {
	GinkgoHelper()
	return succeeds(r.Program("bash", "-ec", "cd "+r.DataDir()+"\n"+script))
}

func (r *faultRun) stop() {
	GinkgoHelper()
	Expect(r.Stop()).To(Succeed())
}

func (r *faultRun) restart() {
	GinkgoHelper()
	r.cluster = up(r.Host, noStandbys)
}

// crashDuring kills the server at some moment of a Turn: before its start, within it or after its end.
func (r *faultRun) crashDuring(session *v1alpha1.Session) *v1alpha1.Turn {
	turn := r.send(session, r.doing("sleep 0.1"))
	time.Sleep(time.Duration(r.random.IntN(1<<r.random.IntN(11))) * time.Millisecond)
	Expect(r.Signal(syscall.SIGKILL)).NotTo(Succeed())
	Eventually(processesIn).WithArguments(r.DataDir()).Should(BeEmpty())
	return turn
}

func (r *faultRun) patch(object client.Object, merge string) {
	GinkgoHelper()
	Expect(r.Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(merge)))).To(Succeed())
}

// awaitUsage returns when the Session's status shows this many model requests.
func (r *faultRun) awaitUsage(session *v1alpha1.Session, requests int64) {
	GinkgoHelper()
	Eventually(r.current(session)).Should(HaveField("Status.Usage", HaveValue(HaveField("Requests", requests))))
}

func (r *faultRun) expectNotReady(code string, words ...string) {
	GinkgoHelper()
	Eventually(r.current(r.nodeAgent())).Should(have.Condition(v1alpha1.ConditionReady, "False", code, words...))
}

var diskFaults = []fault{
	{name: "an agent that fills the disk", withPi: true, cause: func(r *faultRun) {
		hog, neighbour := r.newSession(), r.newSession()
		innocent, release := r.sendAndHold(neighbour)
		afterwards := []string{"true", "sleep 600"}[r.random.IntN(2)] // The agent goes on to answer, or has to be stopped.
		filling := r.run(hog, r.doing("echo work >kept; head -c 100M /dev/urandom >large; "+afterwards))
		Expect(filling).To(have.Ended(v1alpha1.TurnFailed, reason.DiskFull, "written the most"))
		r.expectNotReady(reason.DiskFull, "Delete Sessions")
		release()
		r.await(innocent, have.Succeeded())

		cancelled, waiting := r.send(neighbour, r.doing("true")), r.send(neighbour, r.doing("true"))
		r.await(cancelled, have.Waiting(reason.DiskPressure, "disk is full"))
		succeeds(r.Command("cancel", "turn/"+cancelled.Name))
		diff := finish(start(r.Command("diff", "session/"+hog.Name)))
		Expect(stdout(diff) + stderr(diff)).To(have.Words("+work", "large has no room"))

		r.stop()
		r.restart()
		r.await(waiting, have.Waiting(reason.DiskPressure))
		Expect(r.Delete(ctx, hog)).To(Succeed())
		r.await(waiting, have.Succeeded())
	}},
	{name: "an agent that uses up the disk's files", cause: func(r *faultRun) {
		Expect(r.run(r.newSession(), r.doing("seq 9000 | xargs touch"))).To(have.Ended(v1alpha1.TurnFailed, reason.DiskFull))
		r.stop()
		r.restart()
	}},
	{name: "an answer that is too large for the disk", cause: func(r *faultRun) {
		filler := r.newSession()
		r.work(filler, "head -c 20M /dev/zero >$TMPDIR/large")
		answer := scripted.Say(slices.Repeat([]string{strings.Repeat("word ", 200_000)}, 15)...)
		Expect(r.run(r.newSession(), script(answer))).To(have.Ended(v1alpha1.TurnFailed, reason.DiskFull))
		r.work(filler, "true")
	}},
	{name: "another program that fills the disk while the server is stopped", cause: func(r *faultRun) {
		session := r.newSession()
		r.work(session, "echo work >kept")
		r.stop()
		r.inDataDir("cat /dev/zero >../filler || true")
		r.restart()
		r.expectNotReady(reason.DiskFull)
		Expect(fails(r.Command("doctor"))).To(ContainSubstring("FAIL  data-directory on local: The node's disk is full"))
		r.kubectl("delete", "session", session.Name)
		r.inDataDir("rm ../filler")
	}},
	{name: "a set-up that fills the disk", cause: func(r *faultRun) {
		session := r.sessionWith(v1alpha1.SessionSpec{Workspace: v1alpha1.Workspace{Setup: "cat /dev/zero >large; sleep 600"}})
		Eventually(r.current(session)).Should(have.Condition(v1alpha1.ConditionReady, "False", reason.DiskPressure, "disk is full"))
	}},
}

var databaseFaults = []fault{
	{name: "the removal of events.db", withPi: true, cause: func(r *faultRun) {
		session := r.newSession()
		first := r.work(session, "echo work >kept")
		r.awaitUsage(session, 2)
		r.stop()
		r.inDataDir("mv events.db ~/events.db")
		r.restart()
		Eventually(r.current(session)).Should(have.Condition(v1alpha1.ConditionContinuity, "False", reason.ResumeRefused, "events.db"))
		Expect(r.run(session, r.doing("true"))).
			To(And(have.Ended(v1alpha1.TurnFailed, reason.ResumeRefused), HaveField("Status.FirstSeq", BeZero())))
		Expect(fails(r.Command("logs", "turn/"+first.Name))).To(ContainSubstring("no record"))
		Expect(r.current(session)()).To(HaveField("Status.Usage.Requests", int64(2)))
		fork := r.fork(session.Name, "")
		Expect(r.results(r.work(fork, "cat kept"))).To(HaveExactElements("work\n"))

		r.stop()
		r.inDataDir("mv ~/events.db events.db")
		r.restart()
		Expect(r.nextRequestBody(session)).To(ContainSubstring(first.Spec.Prompt))
	}},
	{name: "a restore of the node's disk from an older back-up", withPi: true, cause: func(r *faultRun) {
		r.restoreOlder("events.db workspaces sessions tmp $(ls -d pi-sessions 2>/dev/null)")
	}},
	{name: "a restore of events.db alone", cause: func(r *faultRun) { r.restoreOlder("events.db") }},
	{name: "a restore of state.db alone", cause: func(r *faultRun) {
		session := r.newSession()
		r.patch(session, `{"spec":{"stopped":true}}`)
		turn := r.send(session, r.doing("true"))
		r.stop()
		r.inDataDir("cp state.db ~/state.db")
		r.restart()
		r.patch(session, `{"spec":{"stopped":false}}`)
		r.await(turn, have.Succeeded())
		r.crashDuring(session)

		r.inDataDir("rm state.db*; mv ~/state.db state.db")
		r.restart()
		r.patch(session, `{"spec":{"stopped":false}}`)
		r.await(turn, have.Succeeded())
		Expect(r.work(session, "true").Status.FirstSeq).To(BeNumerically(">", turn.Status.LastSeq))
	}},
	{name: "a page of zeros in events.db", cause: func(r *faultRun) {
		session, deleted := r.newSession(), r.newSession()
		r.work(session, "true")
		r.work(deleted, "true")
		r.zeroPage("events.db")
		r.restart()
		r.expectNotReady(reason.StorageFailed, "events.db is damaged", "back-up")
		Expect(fails(r.Command("doctor"))).To(ContainSubstring("FAIL  event-log on local"))
		Expect(r.run(session, r.doing("true"))).To(have.Ended(v1alpha1.TurnFailed, reason.StorageFailed, "events.db is damaged"))
		r.kubectl("delete", "session", deleted.Name)

		r.stop()
		r.inDataDir("rm events.db*; mv ~/events.db events.db")
		r.restart()
		r.work(session, "true")
	}},
	{name: "a page of zeros in state.db", cause: func(r *faultRun) {
		session := r.newSession()
		r.zeroPage("state.db")
		Expect(fails(r.Command("up"))).To(have.Words("state.db is damaged", "back-up"))
		r.inDataDir("rm state.db*; mv ~/state.db state.db")
		r.restart()
		r.work(session, "true")
	}},
}

// zeroPage stops the server, keeps a copy of the database in the home, and damages any page of it but the first.
func (r *faultRun) zeroPage(database string) {
	r.stop()
	r.inDataDir(fmt.Sprintf(`cp %[1]s ~/%[1]s; pages=$(($(stat -c %%s %[1]s) / 4096))
		dd if=/dev/zero of=%[1]s bs=4096 count=1 conv=notrunc seek=$((1 + %[2]d %% (pages - 1)))`, database, r.random.IntN(1<<30)))
}

// restoreOlder takes these parts of the data directory back to before two Turns, during the second of which the server has died.
func (r *faultRun) restoreOlder(parts string) {
	session := r.newSession()
	kept := r.work(session, "true")
	r.stop()
	r.inDataDir("tar -cf ~/back-up.tar " + parts)
	r.restart()
	lost := r.work(session, "true")
	r.awaitUsage(session, 4)
	last := r.crashDuring(session)

	r.inDataDir("rm -rf events.db* " + parts + "; tar -xpf ~/back-up.tar")
	r.restart()
	Eventually(r.current(session)).Should(have.Condition(v1alpha1.ConditionContinuity, "True", reason.TurnsLost, lost.Name))
	Expect(fails(r.Command("logs", "-f", "turn/"+lost.Name))).To(ContainSubstring("events were lost"))
	r.await(last, HaveField("Finished()", true))

	r.patch(session, `{"spec":{"budget":{"maxTotalTokens":400}}}`) // The kept Turn alone has spent half of that.
	Expect(r.run(session, r.doing("true"))).To(have.Ended(v1alpha1.TurnFailed, reason.BudgetReached))
	r.patch(session, `{"spec":{"budget":null}}`)
	next := r.work(session, "true")
	Expect(model.Requests(next.Spec.Prompt)[0].Body).To(ContainSubstring(kept.Spec.Prompt))
	Expect(next.Status.FirstSeq).To(BeNumerically(">", max(lost.Status.LastSeq, last.Status.FirstSeq, last.Status.LastSeq)))
	transcript := succeeds(r.Command("logs", "session/"+session.Name))
	Expect(transcript).To(have.Words(kept.Spec.Prompt, "has lost: "+lost.Name, next.Spec.Prompt))
	if len(model.Requests(last.Spec.Prompt)) > 0 { // It has run before the restore or after, and the log says which.
		Expect(transcript).To(ContainSubstring(last.Name))
	}
}

// awkward returns the fault of an agent that runs the script in a repository, after an edit. leftOut is what the diff has to name.
func awkward(name, script, leftOut string) fault {
	return fault{name: name, withPi: strings.Contains(script, "chmod -R"), cause: func(r *faultRun) {
		session := rig.NewSession(unique("session"))
		checkout := newCheckout("mkdir src; echo one >src/file; git add .; git commit -qm first")
		succeeds(r.Command("run", "--repo", checkout, "--session", session.Name, r.doing("echo two >app/src/file\n"+script)))
		r.work(session, "true")

		fork := r.fork(session.Name, "")
		r.work(fork, "true")
		for _, each := range []*v1alpha1.Session{session, fork} {
			diff := finish(start(r.Command("diff", "session/"+each.Name)))
			Expect(diff.ExitCode()).To(BeZero(), stderr(diff))
			Expect(stdout(diff)).To(ContainSubstring("+two"))
			if leftOut == "" {
				Expect(stderr(diff)).To(BeEmpty())
			} else {
				named := slices.DeleteFunc(rig.Lines(stderr(diff)), func(line string) bool { return strings.Contains(line, ".ps1") })
				Expect(named).To(HaveExactElements(ContainSubstring(leftOut)))
			}
		}
		if !strings.Contains(script, "truncate") { // To send 2 GB of zeros takes long.
			copied := tempDir()
			succeeds(r.Command("cp", "session/"+session.Name+":.", copied))
			Expect(read(copied, "app/src/file")).To(Equal("two\n"))
		}
	}}
}

var agentFaults = []fault{
	awkward("pipes where git expects files",
		"cd app; mkdir sub; touch sub/file; mkfifo sub/.gitignore .gitattributes; "+
			"git init -q in; rm in/.git/HEAD; mkfifo in/.git/HEAD", ""),
	awkward("a sparse file of 2 GB", "truncate -s 2G app/disk.img", "disk.img is over 100 MiB"),
	awkward("a work directory that is read-only",
		"mkdir -p ${PI_CODING_AGENT_DIR-~}/a/b; chmod -R a-w . ~ $TMPDIR ${PI_CODING_AGENT_DIR-~}/a", ""),
	awkward("a work directory that cannot be entered", "chmod -R 644 app . ~ $TMPDIR", ""),
	awkward("a directory of mode 000", "mkdir app/closed; touch app/closed/file; chmod 0 app/closed", "closed cannot be read"),
	awkward("a read-only directory whose name is not UTF-8", `mkdir app/$'\xff'; touch app/$'\xff'/file; chmod 500 app/$'\xff'`, ""),
	awkward("a file that git refuses", "mkdir -p app/fixtures/.GIT; touch app/fixtures/.GIT/config", "fixtures/.GIT/config is refused"),
	awkward("many files that git cannot convert", "cd app; echo '*.ps1 text working-tree-encoding=UTF-16' >.gitattributes; "+
		"for i in {1..21}; do echo plain >$i.ps1; done", "is left out likewise"),
	awkward("a path beyond PATH_MAX", "cd app; long=$(printf %0200d 0); for i in {1..25}; do mkdir $long; cd $long; done; touch end",
		"too long for git"),
	awkward("a file beside the repository", "echo notes >notes.md", "notes.md is beside the repository"),
	{name: "pipes and a large file, in a Turn that is stopped", withPi: true, cause: func(r *faultRun) {
		sleeper := newSleepers()
		turn := r.send(r.newSession(), r.doing("mkdir sub; mkfifo sub/.gitignore; truncate -s 2G disk.img; sleep "+string(sleeper)))
		r.awaitProcesses(turn, sleeper, 1)
		switch r.random.IntN(3) {
		case 0:
			r.patch(turn, `{"spec":{"cancel":true}}`)
			r.await(turn, have.Ended(v1alpha1.TurnCancelled, reason.Cancelled))
		case 1:
			r.stop()
			r.restart()
			r.await(turn, have.Ended(v1alpha1.TurnFailed, reason.Interrupted))
		} // Otherwise the deletion of its Session stops it.
	}},
}

func allFaults() []fault { return slices.Concat(diskFaults, databaseFaults, agentFaults) }

// describeFaults has each fault once, on one machine.
func describeFaults(subject string, faults []fault) bool { //nolint:unparam // As for Describe, the result allows a top-level call.
	return Describe(subject, Ordered, SpecPriority(1), func() {
		var r *faultRun
		BeforeAll(func() { r = newFaultRun() })
		for _, each := range faults {
			It(each.name+", builtin", func() { r.suffer(each, v1alpha1.EngineBuiltin) })
			if each.withPi {
				It(each.name+", with Pi", func() { r.suffer(each, v1alpha1.EnginePi) })
			}
		}
	})
}

var (
	_ = describeFaults("a small machine gets over", slices.Concat(diskFaults, databaseFaults))
	_ = describeFaults("the next Turn, diff, cp, fork and delete get past", agentFaults)
)

var _ = Describe("chaos:", func() {
	if *faultRounds == 0 {
		return
	}
	It("nothing runs twice, hangs or is lost in silence, whatever the agent or the disk does", func() {
		r := newFaultRun()
		faults := allFaults()
		for round := range *faultRounds {
			each, engine := faults[r.random.IntN(len(faults))], storedEngines[r.random.IntN(len(storedEngines))]
			By(fmt.Sprintf("round %d, on %s: %s", round+1, engine, each.name))
			r.suffer(each, engine)
		}
		AddReportEntry("faults", *faultRounds)
	})
})
