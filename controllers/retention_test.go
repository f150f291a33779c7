package controllers_test

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
)

var _ = Describe("a time to live", func() {
	counting := HaveField("Status.IdleSince", Not(BeNil()))
	BeforeEach(func() {
		create(aSettings())
		startAll()
	})

	It("counts for a Session only while nothing needs it, and then deletes it", func() {
		session := create(aSession("s"), func(session *v1alpha1.Session) { session.Spec.TTLSecondsAfterIdle = new(int32(3600)) })
		Eventually(current(session)).Should(counting)
		for _, step := range []struct {
			name string
			use  func() (end func())
		}{
			{"a Turn runs", func() func() {
				_, release := heldTurn(session, "running")
				return release
			}},
			{"a Turn is held back", func() func() {
				Expect(patch(session, `{"spec":{"stopped":true}}`)).To(Succeed())
				held := send(session, "held")
				return func() { Expect(api.Delete(ctx, held)).To(Succeed()) }
			}},
			{"a fork waits", func() func() {
				fork := create(aSession("fork"), forkedFrom("s", "never"))
				return func() { Expect(api.Delete(ctx, fork)).To(Succeed()) }
			}},
			{"it has none", func() func() {
				Expect(patch(session, `{"spec":{"ttlSecondsAfterIdle":null}}`)).To(Succeed())
				return func() { Expect(patch(session, `{"spec":{"ttlSecondsAfterIdle":3600}}`)).To(Succeed()) }
			}},
		} {
			By("not while " + step.name)
			end := step.use()
			Eventually(current(session)).ShouldNot(counting)
			end()
			Eventually(current(session)).Should(counting)
		}
		after(2*time.Hour, session)
		Eventually(gone(session)).Should(BeTrue())
	})

	It("lets a new Session have its first Turn, however short it is", func() {
		session := create(aSession("s"), func(session *v1alpha1.Session) { session.Spec.TTLSecondsAfterIdle = new(int32(0)) })
		Eventually(current(session)).Should(counting)
		Expect(session.Status.IdleSince.Time).To(Equal(session.CreationTimestamp.Add(time.Minute)))
	})

	DescribeTable("keeps a finished Turn", func(need func() (end func())) {
		turn := send(create(aSession("s")), "t", func(turn *v1alpha1.Turn) { turn.Spec.TTLSecondsAfterFinished = new(int32(3600)) })
		Eventually(current(turn)).Should(And(have.Succeeded(), counting))
		end := need()
		Eventually(current(turn)).ShouldNot(counting)
		end()
		Eventually(current(turn)).Should(counting)
		after(2*time.Hour, turn)
		Eventually(gone(turn)).Should(BeTrue())
	},
		Entry("for a waiting Turn that names it", func() func() {
			waiting := send(aSession("missing"), "waiting", func(turn *v1alpha1.Turn) {
				turn.Spec.After = []v1alpha1.Dependency{{Name: "t"}}
			})
			Eventually(current(waiting)).Should(have.Waiting(reason.SessionNotFound))
			return func() { Expect(api.Delete(ctx, waiting)).To(Succeed()) }
		}),
		Entry("for a waiting fork that names it", func() func() {
			_, release := heldTurn(aSession("s"), "busy")
			create(aSession("fork"), forkedFrom("s", "t"))
			return release
		}),
	)
})
