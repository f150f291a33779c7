package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/pkg/engine"
)

// delegation serves the subagent tool of one run, one call at a time: two would share the files.
type delegation struct {
	runner *Runner
	parent *run
	// running ends when the parent's engine has. No call outlasts it.
	running context.Context
	stop    context.CancelFunc

	mu sync.Mutex
	// answers are by the number of the call, so that one which is repeated starts nothing.
	answers map[int]engine.ToolResult
	// served are the ids of the agent.tool_use events that have had their call.
	served map[string]bool
}

func (r *Runner) delegate(ctx context.Context, parent *run) *delegation {
	d := &delegation{runner: r, parent: parent, answers: map[int]engine.ToolResult{}, served: map[string]bool{}}
	d.running, d.stop = context.WithCancel(ctx)
	return d
}

// end returns when the children have ended.
func (d *delegation) end() {
	d.stop()
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.answers)
}

// serveOnce finds the event that a call is for. A call that is repeated gets the same result.
func (d *delegation) serveOnce(call engine.NodeToolCall) engine.ToolResult {
	d.mu.Lock()
	defer d.mu.Unlock()
	if answer, repeated := d.answers[call.Number]; repeated {
		return answer
	}
	useID, err := d.nextUse()
	if err != nil {
		return engine.ToolResult{Text: err.Error(), Failed: true}
	}
	d.answers[call.Number] = d.serve(useID, call.Input)
	return d.answers[call.Number]
}

func (d *delegation) serve(useID string, input []byte) (answer engine.ToolResult) {
	parsed, err := subagent.Parse(input, d.parent.Subagents)
	if err != nil {
		return engine.ToolResult{Text: err.Error(), Failed: true}
	}
	defer d.runner.lendSlot(d.parent)(d.running)
	answer.Text, answer.Failed = parsed.Run(d.running, func(ctx context.Context, task subagent.Task) subagent.Result {
		return d.runner.runChild(ctx, d.parent, useID, task)
	})
	return answer
}

// nextUse returns the event that a call is for, by our id, since models reuse their own. The engine's
// output and its calls travel separately, and either may be first.
func (d *delegation) nextUse() (string, error) {
	for deadline := time.Now().Add(announcementPatience); d.running.Err() == nil && time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		for _, id := range d.parent.recorder.openUses(subagent.Name) {
			if !d.served[id] {
				d.served[id] = true
				return id, nil
			}
		}
	}
	return "", errors.New("the model has made no such call")
}
