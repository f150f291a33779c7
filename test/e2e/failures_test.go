package e2e

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

const shortLease = "--lease-duration=6s"

var _ = Describe("a node that fails", Ordered, ContinueOnFailure, SpecPriority(1), Label("cluster"), func() {
	var c *cluster
	var node *rig.Pod
	var session *v1alpha1.Session
	var first *v1alpha1.Turn
	restart := func(flags ...string) {
		GinkgoHelper()
		Expect(node.Start(append([]string{shortLease, noStandbys}, flags...)...)).To(Succeed())
		c.awaitReady(node)
	}
	awaitSilence := func() {
		GinkgoHelper()
		Eventually(c.current(session)).Should(unready(reason.NodeUnreachable, "kubectl delete nodeagent "+node.Node))
	}
	BeforeAll(func() { c = newCluster(1) })
	BeforeEach(func() {
		if slices.Contains(CurrentSpecReport().Labels(), "pi") {
			c.useEngine(v1alpha1.EnginePi)
		} else {
			c.useEngine(v1alpha1.EngineBuiltin)
		}
		node = c.real.NewNode(unique("node"))
		restart()
		session = c.sessionOn(node)
		first = c.run(session, does("echo kept >file"))
	})
	AfterEach(func() {
		_ = node.Signal(syscall.SIGKILL)
		// It counts as ready until its Lease expires, and must not get the next spec's Sessions.
		cordon := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`))
		Expect(client.IgnoreNotFound(c.Patch(ctx, nodeAgentOf(node), cordon))).To(Succeed())
	})

	It("holds its work and says why, and all resumes when it returns", func() {
		running, release := c.sendAndHold(session)
		Expect(node.Process.Signal(syscall.SIGSTOP)).To(Succeed())
		awaitSilence()
		Expect(c.current(nodeAgentOf(node))()).To(unready(reason.NodeUnreachable))
		waiting, cancelled := c.send(session, script()), c.send(session, script())
		expiring := rig.NewTurn(session, script())
		expiring.Spec.StartTimeout = &metav1.Duration{Duration: 2 * time.Second}
		Expect(c.Create(ctx, expiring)).To(Succeed())

		c.await(waiting, have.Waiting(reason.NodeUnreachable, node.Node))
		c.await(running,
			And(have.Running(), have.Condition(v1alpha1.ConditionFinished, "False", reason.NodeUnreachable, "may still be running")))
		Expect(succeeds(c.Command("cancel", "turn/"+cancelled.Name))).To(ContainSubstring("Cancelled"))
		Expect(c.finished(expiring.Name)).To(have.Ended(v1alpha1.TurnTimedOut, reason.StartTimedOut))
		Expect(fails(c.Command("logs", "session/"+session.Name))).To(have.Words(node.Node, "is silent"))
		Expect(c.run(c.newSession(), script())).To(And(have.Succeeded(), HaveField("Status.NodeName", Not(Equal(node.Node)))))
		Expect(sample(scrape(c.real.Controller), `piloop_node_agents{state="node_unreachable"}`)).To(Equal("1"))
		Expect(model.Requests(waiting.Spec.Prompt)).To(BeEmpty())

		Expect(node.Process.Signal(syscall.SIGCONT)).To(Succeed())
		Eventually(c.current(running)).Should(have.Condition(v1alpha1.ConditionFinished, "False", reason.Running))
		release()
		Expect([]*v1alpha1.Turn{c.finished(running.Name), c.finished(waiting.Name)}).To(HaveEach(have.Succeeded()))
		Eventually(c.current(session)).Should(have.Ready())
		for turn, requests := range map[*v1alpha1.Turn]int{running: 1, waiting: 1, cancelled: 0, expiring: 0} {
			Expect(model.Requests(turn.Spec.Prompt)).To(HaveLen(requests))
		}
		Eventually(c.kubectl).WithArguments("describe", "session", session.Name).Should(MatchRegexp(`Warning +node_unreachable`))
	})

	It("refuses to resume with an empty disk, and resumes once that is restored", Label("pi"), func() {
		running, _ := c.sendAndHold(session)
		abandoned := c.sessionOn(node)
		Expect(node.Signal(syscall.SIGKILL)).NotTo(Succeed())
		Eventually(processesIn).WithArguments(node.DataDir).Should(BeEmpty())
		Expect(os.Rename(node.DataDir, node.DataDir+".saved")).To(Succeed())
		restart()

		Expect(c.finished(running.Name)).To(have.Ended(v1alpha1.TurnFailed, reason.Interrupted))
		Eventually(c.current(session)).Should(And(have.Stalled(reason.ResumeRefused, "lost the Session's files"),
			have.Condition(v1alpha1.ConditionContinuity, "False", reason.ResumeRefused), HaveField("Status.Usage.Requests", int64(2))))
		refused := c.run(session, script())
		Expect([]*v1alpha1.Turn{refused, c.run(c.fork(session.Name, ""), script())}).
			To(HaveEach(have.Ended(v1alpha1.TurnFailed, reason.ResumeRefused)))
		Expect(model.Requests(refused.Spec.Prompt)).To(BeEmpty())
		Expect(fails(c.Command("logs", "session/"+session.Name))).To(ContainSubstring("lost the Session's files"))
		Expect(session.Status.WorkDir).NotTo(BeAnExistingFile())
		c.kubectl("delete", "session", abandoned.Name)

		Expect(node.Stop()).To(Succeed())
		Expect(os.RemoveAll(node.DataDir)).To(Succeed())
		sh(filepath.Dir(node.DataDir), "cp -a "+node.DataDir+".saved "+node.DataDir)
		restart()
		Expect(c.output(session, "cat file")).To(Equal("kept\n"))
		Expect(c.nextRequestBody(session)).To(ContainSubstring(first.Spec.Prompt))
		Eventually(c.current(nodeAgentOf(node))).Should(HaveField("Status.Unclaimed", []string{abandoned.Status.WorkDir}))
	})

	It("lets go of its Sessions once its NodeAgent is deleted, and stops its Turn if it returns after all", func() {
		children := newSleepers()
		deleted := c.sessionOn(node)
		running := c.send(session, script(children.block()))
		waiting := c.send(session, script())
		c.awaitProcesses(waiting, children, 1)
		Expect(node.Process.Signal(syscall.SIGSTOP)).To(Succeed())
		awaitSilence()
		concerns := browse(dashboard(c.Host)).text("#concerns")
		Eventually(concerns).Should(have.Words("nodeagent/"+node.Node, reason.NodeUnreachable, "kubectl delete nodeagent"))
		Expect(fails(c.Command("cancel", "turn/"+running.Name))).To(have.Words("ends when its node hears", reason.NodeUnreachable))
		c.kubectl("delete", "session", deleted.Name, "--wait=false")
		Eventually(c.current(deleted)).Should(HaveField("Finalizers", []string{v1alpha1.FinalizerWorkspace}))

		c.kubectl("delete", "nodeagent", node.Node)
		c.kubectl("wait", "--for=delete", "--timeout=1m", "session/"+deleted.Name)
		Eventually(c.current(session)).Should(have.Stalled(reason.NodeLost))
		for _, turn := range []*v1alpha1.Turn{running, waiting, c.send(session, script())} {
			Eventually(c.current(turn)).Should(And(have.Ended(v1alpha1.TurnFailed, reason.NodeLost), HaveField("Finalizers", BeEmpty())))
		}
		Expect(fails(c.Command("logs", "session/"+session.Name))).To(ContainSubstring("given up"))
		Eventually(concerns).Should(have.Words("session/"+session.Name, reason.NodeLost))

		Expect(node.Process.Signal(syscall.SIGCONT)).To(Succeed())
		Eventually(children.alive).Should(BeEmpty())
		Eventually(c.current(nodeAgentOf(node))).Should(have.Ready())
		Eventually(c.current(session)).Should(have.Ready())
		Expect(c.output(session, "cat file")).To(Equal("kept\n"))
		Expect(c.current(running)()).To(have.Ended(v1alpha1.TurnFailed, reason.NodeLost))
		Expect(model.Requests(waiting.Spec.Prompt)).To(BeEmpty())
	})

	It("shares its name with no other node, starts nothing new in a rollout, and lets a running Turn finish", func() {
		Expect(c.real.NewNode(node.Node).Start(shortLease)).To(MatchError(ContainSubstring("another node agent has this name")))
		running, release := c.sendAndHold(session)
		next := c.send(session, script())
		other := c.sessionOn(node)
		Expect(node.Process.Signal(syscall.SIGTERM)).To(Succeed())
		Eventually(c.current(nodeAgentOf(node))).Should(unready(reason.NodeDraining))
		Expect([]bool{node.Answers("/healthz"), node.Answers("/readyz")}).To(Equal([]bool{true, false}))
		late := c.send(other, script())
		c.await(late, have.Waiting(reason.NodeDraining))
		Expect(c.newSession().Status.NodeName).NotTo(Equal(node.Node))
		Expect(succeeds(c.Command("logs", "turn/"+running.Name))).To(ContainSubstring(running.Spec.Prompt))

		release()
		Expect(node.Wait()).To(Succeed())
		Expect(c.current(running)()).To(have.Succeeded())
		Expect(append(model.Requests(next.Spec.Prompt), model.Requests(late.Spec.Prompt)...)).To(BeEmpty())
		restart("--drain-timeout=1s")
		Expect([]*v1alpha1.Turn{c.finished(next.Name), c.finished(late.Name)}).To(HaveEach(have.Succeeded()))

		By("interrupting what outlasts the drain timeout")
		running, _ = c.sendAndHold(session)
		Expect(node.Stop()).To(Succeed())
		Expect(c.current(running)()).To(have.Ended(v1alpha1.TurnFailed, reason.Interrupted))
	})
})

// These specs disturb the whole cluster, and the last one removes piloop from it.
var _ = Describe("in a cluster of its own,", Ordered, ContinueOnFailure, SpecPriority(1), Label("cluster"), func() {
	var c *cluster
	BeforeAll(func() { c = newCluster(1) })

	It("a Turn survives a change of leader, and so does the command that follows it", func() {
		Eventually(c.real.Controller.Output).Should(ContainSubstring("leads"))
		successor := c.real.NewController()
		Expect(successor.Start()).To(Succeed())
		Expect(sample(scrape(successor), "piloop_sessions_busy")).To(BeEmpty(), "only the leader counts")
		session := c.newSession()
		hold := make(chan struct{})
		prompt := script(scripted.Bash("echo before"), scripted.Reply{Chunks: []string{"After."}, Hold: hold})
		run := start(c.Command("run", "-o", "text", "--session", session.Name, prompt))
		Eventually(run.Out.Contents).Should(ContainSubstring("│ before"))

		Expect(c.real.Route(successor)).To(Succeed())
		Expect(c.real.Controller.Signal(syscall.SIGKILL)).NotTo(Succeed())
		c.real.Controller = successor
		next := c.send(session, script())
		close(hold)
		Expect(finish(run)).To(gexec.Exit(0))
		Expect(stdout(run)).To(MatchRegexp(`(?s)^[^│]*│ before[^│]*After\.`))
		Expect(c.finished(next.Name)).To(have.Succeeded())
		Expect(model.Requests(prompt)).To(HaveLen(2))
	})

	It("a Turn survives an outage of the API server, and its status catches up", func() {
		session := c.newSession()
		node := c.real.Nodes[0]
		running, release := c.sendAndHold(session)
		next := c.send(session, script())
		c.await(next, have.Waiting(reason.SessionBusy))
		Expect(c.real.APIServer.Signal(syscall.SIGKILL)).NotTo(Succeed())
		release()
		Eventually(node.Output).Should(MatchRegexp("Turn finished.*" + running.Name))
		Expect(node.Answers("/healthz")).To(BeTrue())

		By("lasting until the controller has lost its lead, and is restarted")
		Eventually(c.real.Controller.Exited()).Should(BeClosed())
		// An API server that is not ready has no roles yet, and forbids everything. A cluster would send it no requests.
		Expect(node.Process.Signal(syscall.SIGSTOP)).To(Succeed())
		Expect(c.real.StartAPIServer("--request-timeout=4s")).To(Succeed())
		Expect(node.Process.Signal(syscall.SIGCONT)).To(Succeed())
		Expect(c.real.Controller.Start()).To(Succeed())
		Expect(c.real.Route(c.real.Controller)).To(Succeed())
		for _, turn := range []*v1alpha1.Turn{running, next} {
			Eventually(c.current(turn)).WithTimeout(2 * time.Minute).Should(have.Succeeded())
			Expect(model.Requests(turn.Spec.Prompt)).To(HaveLen(1))
		}
		Expect(running.Status.Output).To(Equal("Released."))
		Eventually(c.current(session)).Should(And(have.KStatus(kstatus.CurrentStatus), HaveField("Status.Usage.Requests", int64(2))))
	})

	It("a log is followed, and files are fetched, for longer than the API server's request timeout", func(ctx context.Context) {
		session := c.sessionOn(c.real.Nodes[0])
		c.output(session, "head -c 60000000 /dev/zero >large")
		stream := ssestream.NewDecoder(request(ctx, c.Config, logPath(session.Name, "?follow=true"), "10"))
		files := c.Kubectl("get", "--raw", v1alpha1.SubresourcePath("default", session.Name, "proxy/files")+"?path=large")
		slowly := start(shell(c.Home, shellescape.QuoteCommand(files.Args)+" | (sleep 6; tar -xO | wc -c)"))
		Expect(stdout(finish(slowly))).To(Equal("60000000\n"))

		c.send(session, script())
		event, _ := nextEvent(stream)
		Expect(event.Type).To(Equal("user.message"))
	}, SpecTimeout(3*time.Minute))

	It("the manual can be followed", func() { followOperationsPage(c) })

	It("piloop is uninstalled as documented, with no finalizer left", func() {
		_, release := c.sendAndHold(c.sessionOn(c.real.Nodes[0]))
		defer release()
		for _, line := range rig.Lines(between(read(rig.Root(), "docs", "operations.md"), "## Uninstall\n\n```sh\n", "```")) {
			// With no controller manager here, a namespace never finishes deleting.
			args := strings.Fields(strings.Replace(line, "-k config/default", "--wait=false -k "+rig.Root()+"/config/default", 1))
			if strings.Contains(line, "-k") {
				for _, dir := range c.dataDirs() {
					Expect(sh(dir, "ls workspaces")).To(BeEmpty())
				}
				for _, pod := range append(c.real.Nodes, c.real.Controller) { // As their deletion would.
					Expect(pod.Stop()).To(Succeed())
				}
			}
			c.kubectl(args[1:]...)
		}
		Eventually(c.kubectl).WithArguments("get", "crd,apiservice,clusterrole,clusterrolebinding", "-o", "name").
			ShouldNot(ContainSubstring("piloop"))
	})
})
