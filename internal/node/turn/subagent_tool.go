package turn

import (
	"context"
	"sync"

	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/pkg/engine"
)

// subagentTool serves the subagent tool for one Turn.
type subagentTool struct {
	parent *Run
	// ctx ends when the parent's engine has ended. No call outlasts it.
	ctx    context.Context
	cancel context.CancelFunc

	// oneCall is held for the whole of a posted call, because two calls at once would share the files.
	oneCall sync.Mutex
	// results are by the number of the posted call, so that a repeated call starts nothing.
	results map[int]engine.ToolResult
	// served has the ids of the agent.tool_use events that have had their call.
	served map[string]bool
}

func newSubagentTool(ctx context.Context, parent *Run) *subagentTool {
	t := &subagentTool{parent: parent, results: map[int]engine.ToolResult{}, served: map[string]bool{}}
	t.ctx, t.cancel = context.WithCancel(ctx)
	return t
}

// close stops the children, and returns when they have ended.
func (t *subagentTool) close() {
	t.cancel()
	t.oneCall.Lock()
	defer t.oneCall.Unlock()
	clear(t.results)
}

// call runs the tasks that the agent.tool_use with this id asks for.
func (t *subagentTool) call(toolUseID string, input []byte) (result engine.ToolResult) {
	call, err := subagent.Parse(input, t.parent.Plan.Subagents)
	if err != nil {
		return engine.ToolResult{Text: err.Error(), Failed: true}
	}
	runChild := func(ctx context.Context, task subagent.Task) subagent.Result {
		return t.parent.runChild(ctx, toolUseID, task)
	}
	t.parent.withoutSlot(t.ctx, func() { result.Text, result.Failed = call.Run(t.ctx, runChild) })
	return result
}

// callPosted is call for an engine in another process, which does not know the ids of its events.
func (t *subagentTool) callPosted(posted engine.NodeToolCall) engine.ToolResult {
	t.oneCall.Lock()
	defer t.oneCall.Unlock()
	if result, repeated := t.results[posted.Number]; repeated {
		return result
	}
	toolUseID, found := t.nextUse()
	if !found {
		return engine.ToolResult{Text: "the model has made no such call", Failed: true}
	}
	t.served[toolUseID] = true
	t.results[posted.Number] = t.call(toolUseID, posted.Input)
	return t.results[posted.Number]
}

// nextUse returns the id of the oldest agent.tool_use that has had no call. The model's own ids are no help, since models reuse them.
func (t *subagentTool) nextUse() (toolUseID string, found bool) {
	found = t.ctx.Err() == nil && t.parent.recorder.awaitEvent(t.ctx, func() bool {
		for _, toolUseID = range t.parent.recorder.openUses(subagent.Name) {
			if !t.served[toolUseID] {
				return true
			}
		}
		return false
	})
	return toolUseID, found
}
