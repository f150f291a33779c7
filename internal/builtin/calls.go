package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/builtin/tools"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// offeredTools adds the node's tools to the engine's own. From here on, only Tool.Ask says which calls need approval.
func offeredTools(turn engine.Turn, own []tools.Tool, nodeTools []engine.NodeTool) []tools.Tool {
	all := slices.Clone(own)
	for i := range all {
		all[i].Ask = slices.Contains(turn.Ask, all[i].Name)
	}
	for _, nodeTool := range nodeTools {
		all = append(all, tools.FromNode(nodeTool, turn.Node))
	}
	return all
}

func (l *loop) toolNamed(name string) (tools.Tool, error) {
	var names []string
	for _, tool := range l.tools {
		if tool.Name == name {
			return tool, nil
		}
		names = append(names, tool.Name)
	}
	return tools.Tool{}, fmt.Errorf("there is no tool %q; you have: %s", name, cmp.Or(strings.Join(names, ", "), "none"))
}

// job is one call of a reply.
type job struct {
	call   *llm.Call
	tool   tools.Tool
	action tools.Action
	// invalid says what the model has to correct. An invalid call has no action.
	invalid error
	// after is the earlier call for the same file, if there is one.
	after *job

	// done is closed once result and err are set. An err ends the Turn.
	done   chan struct{}
	result engine.ToolResult
	err    error
}

// runCalls runs the calls concurrently, unless one of them must run alone. It stores the results in the calls' order.
func (l *loop) runCalls(ctx context.Context, calls []*llm.Call) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	jobs := l.newJobs(calls)
	sequential := slices.ContainsFunc(jobs, func(j *job) bool { return j.tool.Sequential || j.tool.Ask })
	if !sequential {
		for _, j := range jobs {
			go l.runJob(ctx, j)
		}
	}

	var failure error
	for _, j := range jobs {
		if sequential {
			l.runJob(ctx, j)
		}
		<-j.done
		l.history.addResult(j.call, j.result)
		if failure == nil { // After a failure, the node closes the open tool uses as it does for any engine.
			failure = l.commitResult(ctx, j)
		}
		if failure != nil {
			cancel(failure)
		}
	}
	return failure
}

func (l *loop) commitResult(ctx context.Context, j *job) error {
	if j.err != nil {
		return j.err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return l.history.commit(j.result.Event(j.call.UseID, l.turn.Model))
}

// newJobs checks each call, and chains the calls for the same file.
func (l *loop) newJobs(calls []*llm.Call) []*job {
	var jobs []*job
	lastForFile := map[string]*job{}
	for _, call := range calls {
		j := &job{call: call, done: make(chan struct{})}
		j.tool, j.invalid = l.toolNamed(call.Name)
		if j.invalid == nil {
			j.action, j.invalid = j.tool.Bind(call)
		}
		if j.action.File != "" {
			j.after = lastForFile[j.action.File]
			lastForFile[j.action.File] = j
		}
		jobs = append(jobs, j)
	}
	return jobs
}

func (l *loop) runJob(ctx context.Context, j *job) {
	defer close(j.done)
	defer recoverPanic(&j.err)
	j.result = failedResult("The call has met a fault in piloop.") // This stays after a panic.
	if j.after != nil {
		<-j.after.done
	}
	result := l.runAction(ctx, j)
	if result.Failed {
		result.Images = nil // Anthropic refuses an error with images.
	}
	result.Text = j.tool.Fit(result.Text)
	j.result = result
}

// runAction waits for approval if the tool needs it, and runs the call.
func (l *loop) runAction(ctx context.Context, j *job) engine.ToolResult {
	decision := engine.Decision{Allowed: true}
	if j.tool.Ask && j.invalid == nil && ctx.Err() == nil {
		decision, j.err = l.turn.Node.Ask(ctx, j.call.UseID)
	}
	switch {
	case j.err != nil || ctx.Err() != nil:
		return failedResult("This call was not run, since the Turn has ended.")
	case j.invalid != nil:
		return failedResult(j.invalid.Error())
	case !decision.Allowed:
		return failedResult(strings.TrimSpace("The user has denied this call, and it was not run. " + decision.Message))
	}
	l.sink.ToolStarted(j.call.UseID)
	result, err := j.action.Run(ctx)
	l.sink.ToolEnded(j.call.UseID)
	if err != nil {
		return failedResult(err.Error())
	}
	return result
}

func failedResult(text string) engine.ToolResult { return engine.ToolResult{Text: text, Failed: true} }

// refuseCalls answers each call with an error, and runs none.
func (l *loop) refuseCalls(calls []*llm.Call, why string) error {
	var results []events.Event
	for _, call := range calls {
		l.history.addResult(call, failedResult(why))
		results = append(results, events.NewToolResult(call.UseID, why, true))
	}
	return l.history.commit(results...)
}
