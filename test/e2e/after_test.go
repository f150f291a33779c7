package e2e

import (
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// sendAfter creates a Turn with this name. A dependency that ends in ? needs only to finish.
func (c *cluster) sendAfter(name string, session *v1alpha1.Session, prompt string, dependencies ...string) *v1alpha1.Turn {
	GinkgoHelper()
	turn := rig.NewTurn(session, prompt)
	turn.Name = name
	for _, each := range dependencies {
		name, anyOutcome := strings.CutSuffix(each, "?")
		dependency := v1alpha1.Dependency{Name: v1alpha1.ObjectName(name)}
		if anyOutcome {
			dependency.Condition = "Finished"
		}
		turn.Spec.After = append(turn.Spec.After, dependency)
	}
	Expect(c.Create(ctx, turn)).To(Succeed())
	return turn
}

var _ = inCluster("spec.after", func() {
	It("joins the reviews of the sample, from any node", func() {
		model.On("Review clean.sh for the harm that it can do.", scripted.Use("read", object{"path": "clean.sh"}),
			scripted.Say("It can empty /."))
		model.On("Review clean.sh for how clear it is to its user.", scripted.Say("It has no usage."))
		model.On("Join these reviews into one list.\nOn safety: It can empty /.\nOn clarity: It has no usage.", scripted.Say("Two faults."))
		shared.kubectl("apply", "-f", filepath.Join(rig.Root(), "config", "samples", "teams", "review.yaml"))
		Expect(shared.finished("verdict")).To(And(have.Succeeded(), HaveField("Status.Output", "Two faults.")))
	})
})

var _ = onBuiltin("a Turn with spec.after", func() {
	It("waits visibly, holds back the Session's later Turns, and keeps what it will read", func() {
		own, other := shared.newSession(), shared.newSession()
		first, second, mark := unique("first"), unique("second"), unique("joined")
		waiting := shared.sendAfter(unique("join"), own, mark+" {previous} | {previous."+first+"} | {{previous}}", second, first)
		later := shared.send(own, mark+" {previous}")
		shared.await(waiting, have.Waiting(reason.DependencyPending, second, "does not exist"))
		shared.await(later, have.Waiting(reason.SessionBusy, waiting.Name))

		shortLived := rig.NewTurn(other, script(scripted.Say("One {previous}")))
		shortLived.Name = first
		shortLived.Spec.TTLSecondsAfterFinished = new(int32(0))
		Expect(shared.RunTurn(withinAMinute(), shortLived)).To(Succeed())
		shared.sendAfter(second, other, script(scripted.Say("Two")))
		Expect(shared.finished(later.Name)).To(have.Succeeded())
		Expect(model.Requests(mark + " {previous}")).
			To(HaveExactElements(HaveField("Body", ContainSubstring(mark+` Two\n\nOne {previous} | One {previous} | {previous}`))))
		shared.awaitGone(shortLived)
	})
})

var _ = onBuiltin("spec.after", func() {
	failed := func(parts ...string) OmegaMatcher {
		return have.Ended(v1alpha1.TurnFailed, reason.DependencyFailed, parts...)
	}

	It("fails down a chain, unless any outcome will do", func() {
		session := shared.newSession()
		root := unique("root")
		next := shared.sendAfter(unique("next"), shared.newSession(), script(), root)
		last := shared.sendAfter(unique("last"), shared.newSession(), script(), "absent", next.Name)
		shared.sendAfter(root, session, script(scripted.Refuse(401, "bad key")))
		anyway := shared.sendAfter(unique("anyway"), session, script(), root+"?", last.Name+"?")
		Expect([]*v1alpha1.Turn{shared.finished(next.Name), shared.finished(last.Name), shared.finished(anyway.Name)}).To(HaveExactElements(
			failed(root, reason.ModelRequestFailed), failed(next.Name), have.Succeeded()))
		Expect(model.Requests(next.Spec.Prompt)).To(BeEmpty())
	})

	It("refuses to put in an output that was cut, or one that it does not name", func() {
		session := shared.newSession()
		long := shared.send(session, script(scripted.Say(strings.Repeat("long ", 4000))))
		for prompt, outcome := range map[string]OmegaMatcher{
			"Use {previous}": failed(long.Name, "was cut"), "Use nothing.": have.Succeeded(),
		} {
			Expect(shared.finished(shared.sendAfter(unique("use"), session, prompt, long.Name).Name)).To(outcome)
		}
		half := shared.send(session, script(scripted.Reply{Chunks: []string{"Half an ans"}, CutOff: true}))
		Expect(shared.finished(shared.sendAfter(unique("use"), session, "{previous}", half.Name+"?").Name)).To(failed("was cut"))
		Expect(shared.finished(shared.sendAfter(unique("use"), session, "{previous.typo}", "absent").Name)).To(
			have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, "{previous.typo}"))
		Expect(fails(shared.Kubectl("patch", "turn", long.Name, "--type=merge", "-p", `{"spec":{"after":[{"name":"a"}]}}`))).
			To(ContainSubstring("cannot change"))
	})

	It("reports a cycle, and lets the rest go on", func() {
		session := shared.newSession()
		a := unique("a")
		b := unique("b")
		shared.sendAfter(a, session, script(), b)
		shared.sendAfter(b, shared.newSession(), script(), a)
		later := shared.send(session, script())
		Expect([]*v1alpha1.Turn{shared.finished(a), shared.finished(b)}).
			To(And(HaveEach(failed()), ContainElement(failed("waits for itself", " → "))))
		Expect(shared.finished(later.Name)).To(have.Succeeded())
	})
})
