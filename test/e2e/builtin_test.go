package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/have"
	"github.com/piloop/piloop/test/rig"
	"github.com/piloop/piloop/test/scripted"
)

// completionsRequest is a request of openai-completions.
type completionsRequest struct {
	Tools    json.RawMessage
	Messages []struct {
		Role    string
		Content content
		CallID  string                `json:"tool_call_id"`
		Calls   []struct{ ID string } `json:"tool_calls"`
	}
}

// content is a message's text, with a line feed between its parts if it has several.
type content string

func (c *content) UnmarshalJSON(text []byte) error {
	var parts []string
	for _, part := range gjson.ParseBytes(text).Array() {
		if part.IsObject() {
			part = part.Get("text")
		}
		parts = append(parts, part.Str)
	}
	*c = content(strings.Join(parts, "\n"))
	return nil
}

func (c content) String() string { return string(c) }

// decodeRequest decodes a request, in which each call must have an id of its own and be followed by its result.
func decodeRequest(body string) (request completionsRequest) {
	GinkgoHelper()
	Expect(json.Unmarshal([]byte(body), &request)).To(Succeed())
	var open []string
	seen := map[string]bool{}
	for _, message := range request.Messages {
		if message.Role == "tool" {
			Expect(open).To(HaveEach(Not(BeEmpty())))
			Expect(message.CallID).To(Equal(open[0]))
			open = open[1:]
			continue
		}
		Expect(open).To(BeEmpty())
		for _, call := range message.Calls {
			Expect(seen).NotTo(HaveKey(call.ID))
			open = append(open, call.ID)
			seen[call.ID] = true
		}
	}
	Expect(open).To(BeEmpty())
	return request
}

var _ = onBuiltin("calls in one message", func() {
	It("run side by side, with their results in order, and in sequence for one file by whatever name", func() {
		edit := func(path string, n int) scripted.Reply {
			return scripted.Use("edit", object{"path": path, "edits": []object{{"oldText": "end", "newText": fmt.Sprint(n, " end")}}})
		}
		turn := shared.run(shared.newSession(), calling(scripted.Bash("mkfifo pipe; touch file; ln -s file link"), together(
			scripted.Bash("cat pipe"), scripted.Use("write", object{"path": "file", "content": "end"}),
			edit("link", 1), edit("./file", 2), edit("link", 3),
			scripted.Use("read", object{"path": "file"}), scripted.Bash("echo met >pipe"))))
		Expect(shared.results(turn)[1:]).To(HaveExactElements("met\n", HavePrefix("Wrote"), HavePrefix("Made"),
			HavePrefix("Made"), HavePrefix("Made"), "1 2 3 end", "(no output)"))
		decodeRequest(model.Requests(turn.Spec.Prompt)[2].Body)
	})

	It("can end a job that an earlier one has left running, and outlive the end of their shell", func() {
		children := newSleepers()
		turn := shared.run(shared.newSession(), calling(
			scripted.Bash("sleep "+string(children)+" & echo $! >pid; echo started"), scripted.Bash("kill $(cat pid) && echo ended"),
			scripted.Use("bash", object{"command": "echo before; sleep " + string(children), "timeout": 0.3}),
			scripted.Bash("kill -9 $PPID; sleep "+string(children)), scripted.Bash("echo again")))
		Expect(shared.results(turn)).To(HaveExactElements("started\n", "ended\n", have.Words("ERROR before", "timeout of 300ms"),
			have.Words("ERROR", "parent process"), "again\n"))
		Expect(children.alive()).To(BeEmpty())
	})

	It("keep the file tools within the Session, and a reader's from writing", func() {
		session := shared.newSession()
		outside := tempDir()
		links := "ln -s " + shared.Kubeconfig() + " soft; ln -s " + outside + " dir; ln -s " + outside + "/new dangling"
		turn := shared.run(session, calling(scripted.Bash(links+"; seq 5000"), together(
			scripted.Use("read", object{"path": "soft"}),
			scripted.Use("read", object{"path": "../../kubeconfig"}),
			scripted.Use("read", object{"path": "/proc/self/environ"}),
			scripted.Use("write", object{"path": "dir/new", "content": ""}),
			scripted.Use("write", object{"path": "dangling", "content": ""}),
			scripted.Use("write", object{"path": "~/../layout.json", "content": ""}),
		)))
		results := shared.results(turn)
		Expect(results[1:]).To(HaveEach(MatchRegexp("^ERROR .*(out of this tool's reach|leads nowhere)")))
		Expect(os.ReadDir(outside)).To(BeEmpty())

		_, whole, _ := strings.Cut(strings.TrimSuffix(results[0], "]"), "All are in ")
		Expect(shared.results(shared.run(session, calling(scripted.Use("read", object{"path": whole, "limit": 2}))))).
			To(HaveExactElements(HavePrefix("1\n2\n\n[These are lines 1 to 2")))
	})

	It("fail the Turn for an MCP server that does not answer, with its last words", func() {
		agent := shared.agent(v1alpha1.AgentSpec{
			MCPServers: []v1alpha1.MCPServer{{Name: "broken", Command: "sh", Args: []string{"-c", "echo no licence >&2"}}},
		})
		session := shared.sessionWith(v1alpha1.SessionSpec{AgentName: agent})
		turn := shared.run(session, script())
		Expect(turn).To(have.Ended(v1alpha1.TurnFailed, reason.InvalidConfiguration, `"broken"`, "no licence"))
		shared.kubectl("patch", "agent", string(agent), "--type=merge", "-p", `{"spec":{"mcpServers":null}}`)
		Expect(shared.nextRequestBody(session)).To(ContainSubstring(turn.Spec.Prompt))
	})
}, "concurrent")

var _ = onBuiltin("a history", func() {
	It("keeps its prefix when the instructions change, and loses a tool at once", func() {
		agent := shared.agent(v1alpha1.AgentSpec{System: "Be brief."})
		session := shared.sessionWith(v1alpha1.SessionSpec{AgentName: agent})
		first := decodeRequest(shared.nextRequestBody(session))
		Expect(first.Messages[0].Content).To(MatchRegexp(`(?s)^<role>.*<instructions>\nBe brief\..*<project>.*<environment>.*<date>`))

		shared.kubectl("patch", "agent", string(agent), "--type=merge", "-p", `{"spec":{"system":"Be thorough."}}`)
		second := decodeRequest(shared.nextRequestBody(session))
		Expect([]any{second.Tools, second.Messages[:2]}).To(Equal([]any{first.Tools, first.Messages}))
		Expect(second.Messages[3].Content).
			To(And(HavePrefix("<setup-change>\n<instructions>\nBe thorough."), Not(ContainSubstring("<role>"))))

		shared.kubectl("patch", "agent", string(agent), "--type=merge", "-p",
			`{"spec":{"tools":[{"name":"read"},{"name":"bash","permissionPolicy":"never_allow"},{"name":"edit","enabled":false}]}}`)
		turn := shared.run(session, calling(scripted.Bash("touch ran")))
		Expect(shared.results(turn)).To(Equal([]string{`ERROR there is no tool "bash"; you have: read`}))
		third := model.Requests(turn.Spec.Prompt)[0]
		Expect([]any{third.Tools, decodeRequest(third.Body).Messages[:4]}).To(Equal([]any{[]string{"read"}, second.Messages}))
	})

	It("is compacted in the middle of a Turn, keeps what is recent, and can still be forked from before", func() {
		session := shared.sessionWith(v1alpha1.SessionSpec{Model: "small"})
		first := shared.run(session, script())
		step := func(name string, tokens int) scripted.Reply {
			reply := together(scripted.Bash("yes "+name+" | head -c 10000"), scripted.Bash("yes "+name+" | head -c 2000"))
			reply.InputTokens = tokens
			return reply
		}
		before := len(model.AllRequests())
		turn := shared.run(session,
			calling(step("first-step", 100), step("second-step", 100), step("third-step", 100), step("fourth-step", 22000)))
		Expect(rig.OfType(shared.eventsOf(turn), events.ContextCompacted)).To(HaveLen(1))

		requests := model.AllRequests()[before:]
		Expect(requests[4]).To(And(HaveField("Tools", BeEmpty()),
			HaveField("Prompt", And(have.Words(first.Spec.Prompt, "second-step"), Not(ContainSubstring("third-step"))))))
		for _, body := range []string{requests[5].Body, shared.nextRequestBody(session),
			shared.nextRequestBody(shared.fork(session.Name, ""))} {
			Expect(decodeRequest(body).Messages[1].Content).To(HavePrefix("<summary-of-earlier-conversation>\nok"))
			Expect(body).To(And(have.Words("third-step", "fourth-step"), Not(ContainSubstring("second-step"))))
		}
		Expect(shared.nextRequestBody(shared.fork(session.Name, first.Name))).
			To(And(ContainSubstring(first.Spec.Prompt), Not(ContainSubstring("summary-of"))))
	})

	It("recovers from an overflow, and says so if there is nothing to leave out", func() {
		overflow := scripted.Refuse(400, "prompt is too long: 9000 tokens > 8192 maximum")
		session := shared.newSession()
		Expect(shared.run(session, script(overflow))).
			To(have.Ended(v1alpha1.TurnFailed, reason.ContextOverflow, "prompt is too long", "contextWindow"))
		shared.run(session, script(scripted.Say(strings.Repeat("A long answer. ", 2000))))
		turn := shared.run(session, script(overflow, scripted.Say("It fits.")))
		Expect(turn.Status.Output).To(Equal("It fits."))
		Expect(rig.OfType(shared.eventsOf(turn), events.ContextCompacted)).To(HaveLen(1))
		Expect(model.Requests(turn.Spec.Prompt)[1].Body).NotTo(ContainSubstring("A long answer."))
	})

	It("survives a crash in the middle of its calls, and a change of provider", func() {
		c := up(newHost(), modelFlags()...)
		children := newSleepers()
		session := c.newSession()
		turn := c.send(session, script(children.detach(), together(scripted.Bash("echo $((6 * 7)) finished"), children.block())))
		c.awaitProcesses(turn, children, detachedCount+1)
		Eventually(func() []events.Event { return rig.OfType(c.eventsOf(turn), events.ToolResult) }).Should(HaveLen(2))
		Expect(c.Signal(syscall.SIGKILL)).NotTo(Succeed())

		c = up(c.Host)
		Expect(c.finished(turn.Name)).To(have.Ended(v1alpha1.TurnFailed, reason.Interrupted))
		Expect(children.alive()).To(BeEmpty())
		body := c.nextRequestBody(session)
		decodeRequest(body)
		Expect(body).To(have.Words(turn.Spec.Prompt, "42 finished", "may have run in part"))
		for _, api := range []string{"anthropic-messages", "openai-responses"} {
			c.kubectl("patch", "settings", "default", "--type=json", "-p", `[{"op":"add","path":"/spec/models/0/api","value":"`+api+`"}]`)
			Expect(c.nextRequestBody(session)).To(have.Words(turn.Spec.Prompt, "42 finished"))
		}

		Expect(os.RemoveAll(session.Status.WorkDir)).To(Succeed())
		Expect(c.run(session, script())).To(have.Ended(v1alpha1.TurnFailed, reason.ResumeRefused, "work directory"))
	})

	It("holds no secret on disk, yet gives the model back what it has seen", func() {
		hidden := unique(`dummy "quoted" secret`)
		session := shared.sessionWith(v1alpha1.SessionSpec{Env: []v1alpha1.NamedValue{
			fromSecret("TOKEN", shared.secret("default", unique("secret"), map[string]string{"token": hidden}), "token"),
		}})
		Expect(shared.output(session, `echo "is $TOKEN"`)).To(Equal("is [redacted]\n"))
		Expect(decodeRequest(shared.nextRequestBody(session)).Messages[3].Content).To(BeEquivalentTo("is " + hidden + "\n"))
		Expect(decodeRequest(shared.nextRequestBody(shared.fork(session.Name, ""))).Messages[3].Content).
			To(BeEquivalentTo("is [redacted]\n"))
		Expect(filesHolding(shared.DataDir(), `quoted\" secret`)).To(BeEmpty())
	})
})
