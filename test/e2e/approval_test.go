package e2e

import (
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/anthropics/anthropic-sdk-go/v2"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

func (c *cluster) cautiousAgent() v1alpha1.ObjectName {
	return c.agent(v1alpha1.AgentSpec{Tools: []v1alpha1.Tool{{Name: "bash", PermissionPolicy: v1alpha1.PolicyAlwaysAsk}, {Name: "write"}}})
}

// awaitApproval waits until the Turn asks about a call with this text, and returns its id.
func (c *cluster) awaitApproval(turn *v1alpha1.Turn, text string) string {
	GinkgoHelper()
	c.await(turn,
		And(have.Running(), have.Condition(v1alpha1.ConditionApprovalPending, "True", reason.ApprovalPending, text, "piloop approve")))
	return turn.Status.Approval.ToolUseID
}

func decision(id, result string) string {
	return fmt.Sprintf(`{"spec":{"decision":{"toolUseID":%q,"result":%q}}}`, id, result)
}

var _ = onBuiltin("a tool with always_ask", func() {
	var session *v1alpha1.Session
	BeforeEach(func() { session = shared.sessionWith(v1alpha1.SessionSpec{AgentName: shared.cautiousAgent()}) })

	It("pauses the Turn at each call, for a decision that names that call and is used once", func() {
		same := scripted.Bash("echo ran >>ledger && cat ledger")
		turn := shared.send(session, calling(together(same, scripted.Use("write", object{"path": "after", "content": ""})),
			scripted.Use("bash", object{"Command": "touch other", "command": "true"}), same, same))
		first := shared.awaitApproval(turn, `{"command":"echo ran >>ledger && cat ledger"}`)
		name := "turn/" + turn.Name
		Expect(fails(shared.Command("approve", name))).To(have.Words(first, "echo ran"))
		Expect(fails(shared.Command("approve", name, "sevt_OTHER"))).To(ContainSubstring(first))
		shared.kubectl("patch", name, "--type=merge", "-p", decision("sevt_OTHER", v1alpha1.Allow))

		succeeds(shared.Command("approve", name, first)) // This fails if the decision for another call has been used.
		shared.kubectl("patch", name, "--type=merge", "-p", decision(shared.awaitApproval(turn, `"true"`), v1alpha1.Allow))
		third := shared.awaitApproval(turn, "ledger")
		Expect(fails(shared.Command("approve", name, first))).To(ContainSubstring(third))
		succeeds(shared.Command("deny", name, third, "--message", "Once is enough."))
		Expect(fails(shared.Kubectl("patch", name, "--type=merge", "-p", decision(third, v1alpha1.Allow)))).
			To(ContainSubstring("has been decided"))
		Eventually(shared.current(turn)).Should(HaveField("Status.Approval", And(Not(BeNil()), HaveField("ToolUseID", Not(Equal(third))))))
		succeeds(shared.Command("deny", name, turn.Status.Approval.ToolUseID))

		turn = shared.finished(turn.Name)
		Expect(shared.results(turn)).To(
			HaveExactElements("ran\n", HavePrefix("Wrote"), "(no output)", HaveSuffix("not run. Once is enough."), HaveSuffix("not run.")))
		Expect(turn).To(And(have.NoCondition(v1alpha1.ConditionApprovalPending), HaveField("Status.Approval", BeNil())))
		Expect(sh(shared.dataDirOf(session), "ls workspaces/"+session.ID())).To(Equal("after\nledger"))

		all := readPage[anthropic.BetaManagedAgentsSessionEventUnion](session.Name, "").Data
		Expect(all[4].AsAgentToolUse().EvaluatedPermission).To(BeEquivalentTo("ask"))
		Expect(all[6].AsUserToolConfirmation()).To(And(HaveField("ToolUseID", first), HaveField("Result", BeEquivalentTo("allow"))))
	})

	It("asks nothing about a call that could not run", func() {
		Expect(shared.results(shared.run(session, calling(scripted.Use("bash", object{"command": object{}}))))).
			To(HaveExactElements(have.Words("ERROR", "schema", "command")))
	})

	It("can be cancelled while it waits", func() {
		turn := shared.send(session, does("touch ran"))
		id := shared.awaitApproval(turn, "touch")
		succeeds(shared.Command("cancel", "turn/"+turn.Name))
		Expect(fails(shared.Command("approve", "turn/"+turn.Name, id))).To(ContainSubstring("waits for no decision"))
		expectClosed(shared.eventsOf(turn), reason.Cancelled)
		Expect(rig.OfType(shared.eventsOf(turn), events.ToolConfirmation)).To(BeEmpty())
		Expect(filepath.Join(shared.dataDirOf(session), "workspaces", session.ID(), "ran")).NotTo(BeAnExistingFile())
	})

	It("holds no slot while it waits, and is shown by piloop run, also in a subagent", func() {
		c := up(newHost(), append(modelFlags(), "--max-turns=1")...)
		child := c.cautiousAgent()
		lead := c.agent(v1alpha1.AgentSpec{Subagents: []v1alpha1.ObjectName{child}})
		run := start(c.Command("run", "-o", "text", "--agent", string(lead),
			calling(single(object{"agent": child, "task": does("echo $((6 * 7)) in all")}))))
		Eventually(run.Out).Should(gbytes.Say(`\(or deny\)`))
		Expect(c.run(c.newSession(), script())).To(have.Succeeded())
		advice := regexp.MustCompile(`piloop (approve) (\S+) (\S+)`).FindStringSubmatch(stdout(run))
		succeeds(c.Command(advice[1:]...))
		Expect(finish(run)).To(gexec.Exit(0))
		Expect(stdout(run)).To(have.Words("Decided: allow", "42 in all"))
	})
}, "concurrent")
