package controllers_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

var _ = Describe("a Turn", func() {
	It("waits for its Session, Settings, node and Agent, and says for which", func() {
		startController()
		turn := create(rig.NewTurn(aSession("s"), "Hello."))
		Eventually(current(turn)).Should(have.Waiting(reason.SessionNotFound, `"s"`))
		session := create(aSession("s"), withAgent("scout"))
		Eventually(current(turn)).Should(have.Waiting(reason.SettingsNotFound))
		create(aSettings())
		Eventually(current(turn)).Should(have.Waiting(reason.WaitingForNode))
		startPiNode("node-a", 1)
		Eventually(current(turn)).Should(have.Waiting(reason.AgentNotFound, `"scout"`))
		Eventually(current(session)).Should(have.Condition(v1alpha1.ConditionReady, "False", reason.AgentNotFound))

		create(anAgent("scout", v1alpha1.Tool{Name: "read"}), func(agent *v1alpha1.Agent) { agent.Spec.System = "You are a scout." })
		Eventually(current(turn)).Should(And(have.Succeeded(), HaveField("Finalizers", BeEmpty())))
		Expect(turn.Status).To(And(HaveField("Output", "ok"), HaveField("Model", "main"), HaveField("SessionID", session.ID())))
		Expect(turn.OwnerReferences).To(HaveExactElements(HaveField("UID", session.UID)))
		Expect(model.AllRequests()).
			To(HaveExactElements(And(HaveField("Tools", []string{"read"}), HaveField("Body", ContainSubstring("You are a scout.")))))
	})

	It("gives up at its startTimeout, with or without a node, and then never runs", func() {
		create(aSettings())
		startAll()
		bound := create(aSession("bound"), withAgent("late"))
		Eventually(current(bound)).Should(HaveField("Status.WorkDir", Not(BeEmpty())))
		inAnHour := func(turn *v1alpha1.Turn) { turn.Spec.StartTimeout = &metav1.Duration{Duration: time.Hour} }
		noSession, noAgent := send(aSession("late"), "no-session", inAnHour), send(bound, "no-agent", inAnHour)
		Eventually(current(noSession)).Should(have.Waiting(reason.SessionNotFound))
		Eventually(current(noAgent)).Should(have.Waiting(reason.AgentNotFound))
		after(2*time.Hour, noSession)
		after(0, noAgent)
		Eventually(current(noSession)).Should(have.Ended(v1alpha1.TurnTimedOut, reason.StartTimedOut, reason.SessionNotFound))
		Eventually(current(noAgent)).Should(have.Ended(v1alpha1.TurnTimedOut, reason.StartTimedOut, reason.AgentNotFound))

		clock.step(-2 * time.Hour) // The API server's clock has not moved.
		create(anAgent("late"))
		for _, session := range []*v1alpha1.Session{create(aSession("late")), bound} {
			Eventually(current(create(rig.NewTurn(session, "In time.")))).Should(have.Succeeded())
		}
		Expect(fakeEngine.Prompts()).To(HaveEach("In time."))
	})

	DescribeTable("runs in the order of creation, whatever the names", func(beforeCreation, afterCreation func()) {
		create(aSettings())
		session := create(aSession("s"))
		beforeCreation()
		var turns []*v1alpha1.Turn
		for _, name := range []string{"m", "z", "a", "y", "b"} {
			turns = append(turns, send(session, name))
		}
		afterCreation()
		for i, turn := range turns {
			Eventually(current(turn)).Should(And(have.Succeeded(), HaveField("Status.Order", int64(i+1))))
		}
		Expect(fakeEngine.Prompts()).To(Equal([]string{"m", "z", "a", "y", "b"}))
	},
		Entry("when the controller sees each arrive", startAll, func() {}),
		Entry("when the controller finds them all at once", func() {}, startAll),
	)

	It("does not say that it waits for a node while its new Session is being bound", func() {
		create(aSettings())
		startAll()
		Eventually(current(&v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: "node-a"}})).Should(have.Ready())
		turn := send(create(aSession("s")), "t")
		watcher, err := kube.NewClient(config)
		Expect(err).NotTo(HaveOccurred())
		Expect(rig.Await(ctx, watcher, &v1alpha1.TurnList{}, turn, func() bool {
			Expect(turn.Status.Condition(v1alpha1.ConditionFinished).Message).NotTo(ContainSubstring("has no node yet"))
			return turn.Finished()
		})).To(Succeed())
	})

	It("shows SessionBusy while an earlier Turn runs", func() {
		create(aSettings())
		startAll()
		session := create(aSession("s"))
		first, release := heldTurn(session, "first")
		second, third := create(rig.NewTurn(session, "Second.")), create(rig.NewTurn(session, "Third."))
		busyWith := func(turn *v1alpha1.Turn) OmegaMatcher {
			return have.Condition(v1alpha1.ConditionSessionBusy, "True", reason.SessionBusy, turn.Name)
		}
		Eventually(current(first)).Should(have.Running())
		Eventually(current(second)).Should(And(have.Waiting(reason.SessionBusy), busyWith(first)))
		Eventually(current(third)).Should(busyWith(second))
		Eventually(current(session)).Should(And(busyWith(second), HaveField("Status.Phase", v1alpha1.SessionRunning)))

		Expect(patch(second, `{"spec":{"cancel":true}}`)).To(Succeed())
		Eventually(current(second)).
			Should(And(have.Ended(v1alpha1.TurnCancelled, reason.Cancelled), HaveField("Status.StartTime", BeNil())))
		Eventually(current(third)).Should(busyWith(first))

		release()
		Eventually(current(third)).Should(And(have.Succeeded(), have.NoCondition(v1alpha1.ConditionSessionBusy)))
		Eventually(current(session)).Should(And(have.Ready(), have.NoCondition(v1alpha1.ConditionSessionBusy),
			HaveField("Status.Phase", v1alpha1.SessionIdle), HaveField("Status.Usage",
				&v1alpha1.Usage{Requests: 2, InputTokens: 200, OutputTokens: 20})))
		Expect(fakeEngine.Prompts()).To(Equal([]string{"first", "Third."}))
	})

	It("runs beside other Sessions, up to the node's limit", func() {
		create(aSettings())
		startController()
		startNode(2)
		_, release := heldTurn(create(aSession("a")), "a")
		other, _ := heldTurn(create(aSession("b")), "b")
		var waiting []*v1alpha1.Turn
		for i := range 3 {
			waiting = append(waiting, create(rig.NewTurn(create(aSession(fmt.Sprint("w", i))), fmt.Sprint("W", i))))
			Eventually(current(waiting[i])).Should(have.Waiting(reason.NodeAtCapacity, "--max-turns"))
		}
		Expect(api.Delete(ctx, waiting[0])).To(Succeed())
		Eventually(gone(waiting[0])).Should(BeTrue())

		release()
		Eventually(current(waiting[2])).Should(have.Succeeded())
		Expect(fakeEngine.Prompts()).To(Equal([]string{"a", "b", "W1", "W2"}))
		Eventually(current(other)).Should(have.Running())
	})

	It("gets the model that Settings have when it starts", func() {
		settings, session := create(aSettings()), create(aSession("s"))
		startAll()
		_, release := heldTurn(session, "first")
		second := create(rig.NewTurn(session, "Second."))
		Expect(patch(settings, `{"spec":{"models":[{"name":"main","id":"newer","baseURL":"`+model.URL()+`"}]}}`)).To(Succeed())
		release()
		Eventually(current(second)).Should(And(have.Succeeded(), HaveField("Status.Model", "newer")))
	})

	Describe("runs at most once", func() {
		It("when its status is lost, which is then rebuilt from the log", func() {
			create(aSettings())
			startController()
			startPiNode("node-a", 1)
			turn := create(rig.NewTurn(create(aSession("s")), "Once."))
			Eventually(current(turn)).Should(And(have.Succeeded(), HaveField("Finalizers", BeEmpty())))
			before := turn.Status

			turn.Status = v1alpha1.TurnStatus{Phase: v1alpha1.TurnPending}
			Expect(api.Status().Update(ctx, turn)).To(Succeed())
			Eventually(current(turn)).Should(have.Succeeded())
			Expect(turn.Status).
				To(And(HaveField("Output", before.Output), HaveField("Usage", before.Usage), HaveField("LastSeq", before.LastSeq)))
			Expect(modelPrompts()).To(HaveLen(1))
		})

		It("when the log is lost", func() {
			create(aSettings())
			startController()
			stop := startNode(1)
			turn, _ := heldTurn(create(aSession("s")), "once")
			Eventually(current(turn)).Should(have.Running())
			stop()
			Expect(os.RemoveAll(filepath.Join(dataDir, "node-a"))).To(Succeed())
			startNode(1)
			Eventually(current(turn)).Should(have.Ended(v1alpha1.TurnFailed, reason.Interrupted, "no record"))
			Expect(fakeEngine.Prompts()).To(HaveLen(1))
		})
	})

	DescribeTable("stops when it is deleted, and the next Turn then runs", func(force bool) {
		create(aSettings())
		startAll()
		session := create(aSession("s"))
		running, _ := heldTurn(session, "running")
		next := send(session, "next")
		if force {
			Expect(patch(running, `{"metadata":{"finalizers":null}}`)).To(Succeed())
		}
		Expect(api.Delete(ctx, running)).To(Succeed())
		Eventually(gone(running)).Should(BeTrue())
		Eventually(current(next)).Should(have.Succeeded())
	},
		Entry("in order", false),
		Entry("by force", true),
	)

	Describe("that has not started", func() {
		BeforeEach(func() {
			create(aSettings())
			startController()
			startNode(1)
		})

		It("does not keep its slot while the API server fails it", func() {
			nodeRequests.fail(http.MethodPatch, "/turns/unlucky")
			unlucky := send(create(aSession("a")), "unlucky")
			Eventually(nodeRequests.count).WithArguments(http.MethodPatch, "/turns/unlucky").ShouldNot(BeZero())
			Eventually(current(send(create(aSession("b")), "other"))).Should(have.Succeeded())
			nodeRequests.fail("", "")
			Eventually(current(unlucky)).Should(have.Succeeded())
		})

		// Without the finalizer, the controller can end it while its node is silent.
		It("has no finalizer while it waits for another owner, even if an earlier attempt has left one", func() {
			session := create(aSession("s"))
			repair := fakeEngine.Break(session.ID(), fake.ForeignLease)
			turn := send(session, "t", func(turn *v1alpha1.Turn) { turn.Finalizers = []string{v1alpha1.FinalizerProcesses} })
			Eventually(current(turn)).Should(And(have.Waiting(reason.SessionBusy, "Another owner"), HaveField("Finalizers", BeEmpty())))
			awaitQuiet() // Its tries do not wake each other.
			repair()
			Eventually(current(turn)).Should(have.Succeeded())
		})
	})

	It("is an ordinary Turn if it steers, and no running Turn takes it", func() {
		create(aSettings(), func(settings *v1alpha1.Settings) { settings.Spec.LoopEngine.Provider = v1alpha1.EngineBuiltin })
		startAll()
		session := create(aSession("s"))
		steer := func(turn *v1alpha1.Turn) { turn.Spec.Steer = true }
		ordinary := And(have.Succeeded(), have.Condition(v1alpha1.ConditionSteered, "False", reason.NotSteered, "No running Turn"))
		Eventually(current(send(session, "alone", steer))).Should(ordinary)

		_, release := heldTurn(session, "host")
		late := send(session, "late", steer)
		Eventually(current(late)).Should(have.Waiting(reason.SteerPending, `"host"`))
		release()
		Eventually(current(late)).Should(ordinary)
	})

	It("goes on when its NodeAgent is deleted, which the node creates again", func() {
		create(aSettings())
		startAll()
		turn, release := heldTurn(create(aSession("s")), "t")
		agent := &v1alpha1.NodeAgent{ObjectMeta: metav1.ObjectMeta{Name: "node-a"}}
		Expect(api.Delete(ctx, agent)).To(Succeed())
		Eventually(current(agent)).Should(have.Ready())
		release()
		Eventually(current(turn)).Should(have.Succeeded())
	})

	DescribeTable("ends its child", func(end func(*v1alpha1.Session, *v1alpha1.Turn) error) {
		create(aSettings())
		startAll()
		create(anAgent("worker"))
		create(anAgent("lead"), func(agent *v1alpha1.Agent) { agent.Spec.Subagents = []v1alpha1.ObjectName{"worker"} })
		session := create(aSession("s"), withAgent("lead"))
		fakeEngine.Hold("Work.")
		parent := send(session, fakeEngine.On("parent", fake.CallAndAnswer("subagent", `{"agent":"worker","task":"Work."}`)))
		Eventually(fakeEngine.Prompts).Should(ContainElement("Work."))

		Expect(end(session, parent)).To(Succeed())
		Eventually(func() ([]v1alpha1.Turn, error) {
			var turns v1alpha1.TurnList
			err := api.List(ctx, &turns)
			return turns.Items, err
		}).Should(ContainElement(And(HaveField("Spec.Prompt", "Work."), HaveField("Status.Phase", v1alpha1.TurnCancelled))))
	},
		Entry("when it is deleted", func(_ *v1alpha1.Session, turn *v1alpha1.Turn) error { return api.Delete(ctx, turn) }),
		Entry("when its Session is stopped", func(session *v1alpha1.Session, _ *v1alpha1.Turn) error {
			return patch(session, `{"spec":{"stopped":true}}`)
		}),
	)

	It("keeps its outcome when it is cancelled too late", func() {
		create(aSettings())
		startAll()
		turn := create(rig.NewTurn(create(aSession("s")), "Hello."))
		Eventually(current(turn)).Should(have.Succeeded())
		Expect(patch(turn, `{"spec":{"cancel":true}}`)).To(Succeed())
		Eventually(current(turn)).Should(And(have.Succeeded(), HaveField("Status.ObservedGeneration", int64(2))))
	})
})
