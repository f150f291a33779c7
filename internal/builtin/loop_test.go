package builtin

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/test/scripted"
)

// fakeNode keeps a Session in memory. It has one tool of its own, and gives the same decision on every call.
type fakeNode struct {
	tool     engine.NodeTool
	decision engine.Decision

	history []events.HistoryEntry
	events  []events.Event
	asked   int
}

func (n *fakeNode) Append(batch ...events.Event) error  { return n.AppendHistory(nil, batch...) }
func (*fakeNode) ToolStarted(string)                    {}
func (*fakeNode) ToolEnded(string)                      {}
func (*fakeNode) Preview(string, string)                {}
func (*fakeNode) Explain(string) *engine.RequestFailure { return nil }
func (*fakeNode) Steering() ([]string, error)           { return nil, nil }

func (n *fakeNode) History(context.Context) ([]events.HistoryEntry, error) { return n.history, nil }

func (n *fakeNode) Tools(context.Context) (engine.NodeTools, error) {
	return engine.NodeTools{Tools: []engine.NodeTool{n.tool}}, nil
}

func (n *fakeNode) AppendHistory(entries []events.HistoryEntry, batch ...events.Event) error {
	n.history = append(n.history, entries...)
	n.events = append(n.events, batch...)
	return nil
}

func (*fakeNode) Call(context.Context, string, string, []byte) engine.ToolResult {
	return engine.ToolResult{Text: "called"}
}

func (n *fakeNode) Ask(context.Context, string) (engine.Decision, error) {
	n.asked++
	return n.decision, nil
}

func (n *fakeNode) last(kind events.Type) *events.Event {
	var last *events.Event
	for _, event := range n.events {
		if event.Type == kind {
			last = &event
		}
	}
	return last
}

var _ = Describe("a Turn", func() {
	var model *scripted.Model
	var node *fakeNode
	var turn engine.Turn
	BeforeEach(func() {
		model = scripted.Start()
		DeferCleanup(model.Close)
		node = &fakeNode{tool: engine.NodeTool{Name: "remote", Schema: []byte(`{"type":"object"}`)}}
		dir := GinkgoT().TempDir()
		turn = engine.Turn{
			Session: "sess_1", WorkDir: dir, Node: node, Sandbox: sandbox.Spec{Own: confine.Paths{Write: []string{dir}}},
			Model: engine.Model{ID: "m1", API: engine.OpenAICompletions, BaseURL: model.URL(), ContextWindow: 128000, MaxTokens: 4096},
		}
	})
	run := func(ctx context.Context, prompt string, replies ...scripted.Reply) error {
		turn.Prompt = model.On(prompt, replies...)
		return New(nil, "").Run(ctx, turn, node)
	}
	write := scripted.Use("write", map[string]any{"path": "note", "content": "kept"})
	done := scripted.Say("Done.")

	DescribeTable("asks before a call only if its tool says so", func(ctx context.Context, ask string, call scripted.Reply, asks bool) {
		turn.Ask = []string{ask}
		node.tool.Ask = ask == node.tool.Name
		node.decision = engine.Decision{Message: "Not now."}
		Expect(run(ctx, "Go.", call, done)).To(Succeed())
		if asks {
			Expect(node.asked).To(Equal(1))
			Expect(node.last(events.ToolUse).Permission).To(Equal(events.Ask))
		} else {
			Expect(node.asked).To(BeZero())
			Expect(node.last(events.ToolUse).Permission).NotTo(Equal(events.Ask))
		}
		Expect(node.last(events.ToolResult).Failed()).To(Equal(asks))
	},
		Entry("its own tool that asks", "write", write, true),
		Entry("its own tool that does not", "bash", write, false),
		Entry("the node's tool that asks", "remote", scripted.Use("remote", map[string]any{}), true),
		Entry("the node's tool that does not", "write", scripted.Use("remote", map[string]any{}), false),
	)

	It("runs a call that is allowed, and does not ask about an invalid one", func(ctx context.Context) {
		turn.Ask = []string{"write"}
		node.decision = engine.Decision{Allowed: true}
		Expect(run(ctx, "Go.", scripted.Use("write", map[string]any{}), write, done)).To(Succeed())
		Expect(node.asked).To(Equal(1))
		Expect(os.ReadFile(filepath.Join(turn.WorkDir, "note"))).To(BeEquivalentTo("kept"))
	})

	It("goes on from the stored history, and refuses one with a gap", func(ctx context.Context) {
		Expect(run(ctx, "First.", scripted.Say("Remember this."))).To(Succeed())
		Expect(run(ctx, "Second.", done)).To(Succeed())
		Expect(model.Requests("Second.")).To(HaveExactElements(HaveField("Body", ContainSubstring("Remember this."))))
		node.history = append(node.history[:1], node.history[2:]...)
		Expect(run(ctx, "Third.", done)).To(HaveField("Reason", reason.ResumeRefused))
	})

	DescribeTable("ends with a problem", func(ctx context.Context, reply scripted.Reply, code string) {
		Expect(run(ctx, "Go.", reply)).To(HaveField("Reason", code))
	},
		Entry("when the answer is cut off", scripted.Reply{Chunks: []string{"half"}, CutOff: true}, reason.MaxTokensReached),
		Entry("when the request is refused", scripted.Refuse(401, "bad key"), reason.ModelRequestFailed),
	)
})
