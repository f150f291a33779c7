package e2e

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func (c *cluster) steer(session *v1alpha1.Session, prompt string) *v1alpha1.Turn {
	GinkgoHelper()
	turn := rig.NewTurn(session, prompt)
	turn.Spec.Steer = true
	Expect(c.Create(ctx, turn)).To(Succeed())
	return turn
}

// sendWithHeldReply starts a Turn whose first reply waits for release.
func (c *cluster) sendWithHeldReply(session *v1alpha1.Session, first scripted.Reply) (turn *v1alpha1.Turn, release func()) {
	GinkgoHelper()
	hold := make(chan struct{})
	first.Hold = hold
	turn = c.send(session, script(first, scripted.Say("Unsteered.")))
	c.awaitRequest(turn)
	return turn, func() { close(hold) }
}

func ordinary(why string) OmegaMatcher {
	return And(have.Succeeded(), have.Condition(v1alpha1.ConditionSteered, "False", reason.NotSteered, why, "ordinary Turn"))
}

var _ = onBuiltin("a Turn with steer", func() {
	var session *v1alpha1.Session
	BeforeEach(func() { session = shared.newSession() })
	offered := have.Waiting(reason.SteerPending, "goes into Turn")

	It("goes into the running Turn after its request and tools, past queued Turns, and shares its outcome", func() {
		host, release := shared.sendWithHeldReply(session, scripted.Bash("echo $((6 * 7)) done"))
		queued := shared.send(session, script())
		first, withdrawn := shared.steer(session, script()), shared.steer(session, script())
		last := script(scripted.Say("Steered."))
		run := start(shared.Command("run", "-o", "text", "--steer", "--session", session.Name, last))
		Eventually(shared.turnsOf).WithArguments(session).Should(ContainElement(
			And(HaveField("Spec.Prompt", last), WithTransform(func(t v1alpha1.Turn) *v1alpha1.Turn { return &t }, offered))))
		Expect(succeeds(shared.Command("cancel", "turn/"+withdrawn.Name))).To(ContainSubstring("Cancelled"))
		release()

		Expect(finish(run)).To(gexec.Exit(0))
		Expect(stdout(run)).To(have.Words("> "+last, "Steered."))
		host, first = shared.finished(host.Name), shared.finished(first.Name)
		Expect(first).To(And(have.Succeeded(), have.Condition(v1alpha1.ConditionSteered, "True", reason.Steered, host.Name),
			HaveField("Status.Steered", host.Name)))
		Expect([]any{host.Status.Output, first.Status.Output, first.Status.Usage.Requests, host.Status.Usage.Requests}).
			To(Equal([]any{"Steered.", "Steered.", int64(0), int64(2)}))
		Expect(decodeRequest(model.Requests(last)[0].Body).Messages[3:]).To(HaveExactElements(
			HaveField("Content", content("42 done\n")), HaveField("Role", "assistant"),
			HaveField("Content", content(first.Spec.Prompt+"\n"+last))))
		Expect(shared.eventsOf(host)[first.Status.FirstSeq-1]).
			To(And(HaveField("Type", events.UserMessage), HaveField("SteeredBy", first.Name)))

		Expect(shared.finished(queued.Name)).To(have.Succeeded())
		body := shared.nextRequestBody(session)
		Expect([]int{strings.Count(body, last), strings.Count(body, withdrawn.Spec.Prompt)}).To(Equal([]int{1, 0}))
	})

	It("keeps a Turn going that was about to end, and cancels it with itself, but not by being deleted", func() {
		children := newSleepers()
		host, release := shared.sendWithHeldReply(session, scripted.Say("Finished."))
		deleted := shared.steer(session, script())
		steer := shared.steer(session, script(children.block()))
		shared.await(steer, offered)
		release()
		Eventually(children.alive).Should(HaveLen(1))
		shared.await(deleted, have.Running())
		shared.kubectl("delete", "turn", deleted.Name)
		Expect(shared.current(host)()).To(have.Running())

		succeeds(shared.Command("cancel", "turn/"+steer.Name))
		Expect(children.alive()).To(BeEmpty())
		Expect([]*v1alpha1.Turn{shared.finished(host.Name), shared.finished(steer.Name)}).
			To(HaveEach(have.Ended(v1alpha1.TurnCancelled, reason.Cancelled)))
	})

	It("is an ordinary Turn with nothing running, or if the running Turn ends without it", func() {
		Expect(shared.finished(shared.steer(session, script()).Name)).To(ordinary("No running Turn"))
		host, _ := shared.sendWithHeldReply(session, scripted.Say("Never."))
		steer := shared.steer(session, script())
		shared.await(steer, offered)
		succeeds(shared.Command("cancel", "turn/"+host.Name))
		Expect(shared.finished(steer.Name)).To(ordinary("No running Turn"))
		both := manifest("Turn", "both", v1alpha1.TurnSpec{SessionName: "s", Prompt: "Go.", Steer: true, Verify: "true"})
		Expect(fails(kubectl(shared.Host, both, "apply", "-f", "-"))).To(ContainSubstring("cannot go with steer"))
	})

	It("is delivered exactly once and in order, however it races with the ends of Turns", func() {
		var turns []*v1alpha1.Turn
		for range 16 {
			turns = append(turns, shared.steer(session, does("true")))
		}
		var prompts, said []string
		for _, turn := range turns {
			shared.await(turn, have.Succeeded())
			prompts = append(prompts, turn.Spec.Prompt)
		}
		for _, message := range decodeRequest(shared.nextRequestBody(session)).Messages {
			if message.Role == "user" {
				said = append(said, strings.Split(string(message.Content), "\n")...)
			}
		}
		Expect(said[:len(said)-1]).To(Equal(prompts))
	})
}, "concurrent")

var _ = It("a Turn with steer is an ordinary one in a Pi Session, and says so while it waits", func() {
	session := shared.newSession()
	host, release := shared.sendWithHeldReply(session, scripted.Say("Finished."))
	steer := shared.steer(session, script())
	shared.await(steer, And(have.Waiting(reason.SessionBusy), have.Condition(v1alpha1.ConditionSteered, "False", reason.NotSteered)))
	release()
	Expect([]*v1alpha1.Turn{shared.finished(host.Name), shared.finished(steer.Name)}).
		To(HaveExactElements(HaveField("Status.Output", "Finished."), ordinary("Pi takes no message")))
})

var _ = inCluster("the builtin engine", func() {
	It("takes a decision and a message under the shipped roles", func() {
		shared.useEngine(v1alpha1.EngineBuiltin)
		defer shared.useEngine(v1alpha1.EnginePi)
		session := shared.sessionWith(v1alpha1.SessionSpec{AgentName: shared.cautiousAgent()})
		host := shared.send(session, does("echo ran"))
		id := shared.awaitApproval(host, "echo ran")
		steer := shared.steer(session, script(scripted.Say("Steered.")))
		shared.await(steer, have.Waiting(reason.SteerPending))
		succeeds(shared.Command("approve", "turn/"+host.Name, id))
		Expect(shared.finished(steer.Name).Status.Output).To(Equal("Steered."))
		Expect(shared.results(shared.finished(host.Name))).To(Equal([]string{"ran\n"}))
	})
})
