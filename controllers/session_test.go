package controllers_test

import (
	"net/http"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/fake"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
)

var _ = Describe("a Session", func() {
	It("gets its engine from Settings once, and keeps it", func() {
		startAll()
		session := create(aSession("s"))
		Eventually(current(session)).Should(And(have.Condition(v1alpha1.ConditionReady, "False", reason.SettingsNotFound),
			HaveField("Status.Engine", ""), have.KStatus(kstatus.InProgressStatus)))
		settings := create(aSettings())
		Eventually(current(session)).Should(And(have.Ready(), HaveField("Status.Engine", "pi"), HaveField("Status.NodeName", "node-a")))
		Expect(session.Status.WorkDir).To(And(BeADirectory(), Equal(filepath.Join(dataDir, "node-a", "workspaces", session.Status.ID))))

		Expect(api.Delete(ctx, settings)).To(Succeed())
		Eventually(current(session)).
			Should(And(have.Condition(v1alpha1.ConditionReady, "False", reason.SettingsNotFound), HaveField("Status.Engine", "pi")))
		session.Status.Engine = "other"
		Expect(api.Status().Update(ctx, session)).To(MatchError(ContainSubstring("keeps its engine")))
	})

	It("is not given the engine of Settings if it has one", func() {
		session := create(aSession("s"))
		session.Status.Engine = "earlier"
		Expect(api.Status().Update(ctx, session)).To(Succeed())
		create(aSettings())
		startAll()
		Eventually(current(create(rig.NewTurn(session, "Hello.")))).
			Should(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, `engine "earlier"`))
	})

	DescribeTable("is not Ready with a tool policy, and its Turns fail without a launch", func(tool v1alpha1.Tool, words string) {
		spy := GinkgoT().TempDir()
		path, err := rig.WritePi(spy, rig.SpyScript)
		Expect(err).NotTo(HaveOccurred())
		GinkgoT().Setenv("PATH", path)
		create(aSettings(), func(s *v1alpha1.Settings) {
			s.Spec.Sandbox.WritePaths = []v1alpha1.AbsolutePath{v1alpha1.AbsolutePath(spy)}
		})
		startController()
		startPiNode("node-a", 1)
		agent, session := create(anAgent("strict", v1alpha1.Tool{Name: "read"}, tool)), create(aSession("s"), withAgent("strict"))
		Eventually(current(session)).Should(have.Stalled(reason.ToolPolicyNotSupported, "spec.tools[1] (bash)", words))
		Eventually(current(create(rig.NewTurn(session, "Refused.")))).Should(have.Ended(v1alpha1.TurnFailed, reason.ToolPolicyNotSupported))

		Expect(patch(agent, `{"spec":{"tools":[{"name":"read"}]}}`)).To(Succeed())
		Eventually(current(create(rig.NewTurn(session, "Allowed.")))).Should(have.Succeeded())
		Eventually(current(session)).Should(have.Ready())
		Expect(rig.LastLaunch(spy)).To(HaveField("Count", 1))
	},
		Entry("always_ask", v1alpha1.Tool{Name: "bash", PermissionPolicy: v1alpha1.PolicyAlwaysAsk}, "always_ask"),
		Entry("never_allow", v1alpha1.Tool{Name: "bash", PermissionPolicy: v1alpha1.PolicyNeverAllow}, "never_allow"),
		Entry("a disabled tool", v1alpha1.Tool{Name: "bash", Enabled: new(false)}, "disabled"),
	)

	It("when stopped, cancels the running Turn and holds back the others", func() {
		create(aSettings())
		startAll()
		session := create(aSession("s"))
		running, _ := heldTurn(session, "first")
		next := create(rig.NewTurn(session, "Second."))
		Expect(patch(session, `{"spec":{"stopped":true}}`)).To(Succeed())
		Eventually(current(running)).Should(have.Ended(v1alpha1.TurnCancelled, reason.Cancelled, "stopped"))
		Eventually(current(next)).Should(have.Waiting(reason.SessionStopped))
		Eventually(current(session)).Should(And(HaveField("Status.Phase", v1alpha1.SessionStopped),
			have.NoCondition(v1alpha1.ConditionReady), have.KStatus(kstatus.CurrentStatus)))

		Expect(session.Status.WorkDir).To(BeADirectory())

		Expect(patch(session, `{"spec":{"stopped":false}}`)).To(Succeed())
		Eventually(current(next)).Should(have.Succeeded())
	})

	It("takes its Turns and files with it, and one of the same name starts empty", func() {
		create(aSettings())
		startAll()
		session, bystander := create(aSession("s")), create(rig.NewTurn(create(aSession("other")), "Other."))
		running, _ := heldTurn(session, "running")
		queued, id := create(rig.NewTurn(session, "Never.")), session.ID()
		Expect(api.Delete(ctx, session)).To(Succeed())
		Eventually(gone(session)).Should(BeTrue())
		for _, turn := range []*v1alpha1.Turn{running, queued} {
			Expect(gone(turn)()).To(BeTrue())
		}
		Expect(filepath.Glob(filepath.Join(dataDir, "node-a", "*", id+"*"))).To(BeEmpty())

		Eventually(current(create(rig.NewTurn(create(aSession("s")), "Again.")))).
			Should(And(have.Succeeded(), HaveField("Status.FirstSeq", int64(1))))
		Expect(fakeEngine.Prompts()).NotTo(ContainElement("Never."))
		Eventually(current(bystander)).Should(have.Succeeded())
	})

	Describe("with a Secret", func() {
		var secret *corev1.Secret
		usingSecret := func(session *v1alpha1.Session) {
			from := &v1alpha1.ValueSource{SecretKeyRef: v1alpha1.SecretKeyRef{Name: "token", Key: "value"}}
			session.Spec.Env = []v1alpha1.NamedValue{{Name: "TOKEN", ValueFrom: from}}
		}
		BeforeEach(func() {
			secret = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "token"},
				StringData: map[string]string{"value": "x"}}
			create(aSettings())
			startAll()
		})

		It("becomes Ready once the Secret exists", func() {
			session := create(aSession("s"), usingSecret)
			Eventually(current(session)).Should(have.Condition(v1alpha1.ConditionReady, "False", reason.SecretNotFound))
			create(secret)
			Eventually(current(session)).Should(have.Ready())
		})

		DescribeTable("is provisioned once the Secret is corrected", func(wrong, code string) {
			secret.StringData["value"] = wrong
			create(secret)
			session := create(aSession("s"), usingSecret, func(session *v1alpha1.Session) {
				session.Spec.Workspace.Setup = `test "$TOKEN" = right`
			})
			Eventually(current(session)).Should(have.Condition(v1alpha1.ConditionReady, "False", code))
			after(-time.Hour, session) // The next retry is now an hour away.
			awaitQuiet()
			Expect(patch(secret, `{"stringData":{"value":"right"}}`)).To(Succeed())
			Eventually(current(session)).Should(have.Ready())
		},
			Entry("after a value that cannot be used", "\x00", reason.InvalidConfiguration),
			Entry("after a failure, without waiting for the retry", "wrong", reason.WorkspaceFailed),
		)

		It("does not read it again while it is refused, and still notices a restore", func() {
			create(secret)
			session := create(aSession("s"), usingSecret)
			Eventually(current(session)).Should(have.Ready())
			repair := fakeEngine.Break(session.ID(), fake.DamagedConversation)
			after(0, session)
			Eventually(current(session)).Should(have.Stalled(reason.ResumeRefused))

			reads := func() int { return nodeRequests.count(http.MethodGet, "/secrets/token") }
			const ownStatusWrite = 1
			Consistently(reads, 2500*time.Millisecond).Should(BeNumerically("<=", reads()+ownStatusWrite))
			repair()
			Eventually(current(session)).Should(have.Ready())
		})
	})

	It("fails when its upload is overdue, and its time to live then counts", func() {
		create(aSettings())
		startAll()
		session := create(aSession("s"), func(session *v1alpha1.Session) {
			session.Spec.Workspace.Repositories = []v1alpha1.Repository{{Name: "app", Upload: true}}
			session.Spec.TTLSecondsAfterIdle = new(int32(3600))
		})
		Eventually(current(session)).Should(And(
			have.Condition(v1alpha1.ConditionReady, "False", reason.WorkspacePending, "uploaded"), HaveField("Status.IdleSince", BeNil())))
		after(11*time.Minute, session)
		Eventually(current(session)).Should(And(
			have.Condition(v1alpha1.ConditionReady, "False", reason.WorkspaceFailed), HaveField("Status.IdleSince", Not(BeNil()))))
	})

	It("has a standby that follows its Agent, until it is stopped", func() {
		create(aSettings())
		startAll()
		agent, session := create(anAgent("a")), create(aSession("s"), withAgent("a"))
		Eventually(fakeEngine.Standbys).Should(ConsistOf(session.ID()))
		launches := fakeEngine.StandbyLaunches()
		Expect(patch(agent, `{"spec":{"system":"Changed."}}`)).To(Succeed())
		Eventually(fakeEngine.StandbyLaunches).Should(BeNumerically(">", launches))
		Expect(patch(session, `{"spec":{"stopped":true}}`)).To(Succeed())
		Eventually(fakeEngine.Standbys).Should(BeEmpty())
	})

	It("can be deleted before it has a node", func() {
		startController()
		session := create(aSession("s"))
		Eventually(current(session)).Should(HaveField("Finalizers", HaveLen(2)))
		Expect(api.Delete(ctx, session)).To(Succeed())
		Eventually(gone(session)).Should(BeTrue())
	})
})
