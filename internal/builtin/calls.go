package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/builtin/tools"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// offered adds the node's tools to the engine's own. Nothing runs beside a call that waits for the user.
func offered(turn engine.Turn, own []tools.Tool, ofNode []engine.NodeTool) []tools.Tool {
	all := slices.Clone(own)
	for i := range all {
		all[i].Ask = slices.Contains(turn.Ask, all[i].Name)
	}
	for _, each := range ofNode {
		declared := llm.Tool{Name: each.Name, Description: each.Description, Schema: string(each.Schema)}
		tool := tools.Foreign(declared, func(ctx context.Context, useID string, input []byte) engine.ToolResult {
			return turn.Node.Call(ctx, each.Name, useID, input)
		})
		tool.Sequential, tool.Ask = each.Sequential, each.Ask
		all = append(all, tool)
	}
	return all
}

// asking lists the tools whose calls wait for the user.
func asking(all []tools.Tool) (names []string) {
	for _, tool := range all {
		if tool.Ask {
			names = append(names, tool.Name)
		}
	}
	return names
}

func approval(turn engine.Turn) func(context.Context, *llm.Call) (string, error) {
	return func(ctx context.Context, call *llm.Call) (string, error) {
		if !slices.Contains(turn.Ask, call.Name) {
			return "", nil
		}
		decision, err := turn.Node.Ask(ctx, call.UseID)
		if decision.Allowed {
			return "", err
		}
		return strings.TrimSpace("The user has denied this call, and it was not run. " + decision.Message), err
	}
}

// job is a call on its way to a result.
type job struct {
	call   *llm.Call
	tool   tools.Tool
	action tools.Action
	// after is the call that has to end first, if there is one.
	after *job

	// done is closed when result is set, or err, which ends the Turn.
	done   chan struct{}
	result llm.Message
	err    error
}

// execute runs the calls side by side, but for those that must not, and stores the results in their order.
func (l *loop) execute(ctx context.Context, calls []*llm.Call) (err error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	jobs := l.plan(calls)
	sequential := slices.ContainsFunc(jobs, func(j *job) bool { return j.tool.Sequential || j.tool.Ask })
	if !sequential {
		for _, j := range jobs {
			go l.perform(ctx, j)
		}
	}
	for _, j := range jobs {
		if sequential {
			l.perform(ctx, j)
		}
		<-j.done
		l.history.add(j.result)
		// Once the Turn is ending, the node closes the tool uses as it does for any engine.
		if err = cmp.Or(err, j.err, context.Cause(ctx)); err == nil {
			result := engine.ToolResult{Text: j.result.Text, Images: j.result.Images, Failed: j.result.Failed}
			err = l.history.commit(result.Event(j.call.UseID, l.turn.Model))
		}
		if err != nil {
			stop(err)
		}
	}
	return err
}

// plan checks each call, and puts those for one file in sequence.
func (l *loop) plan(calls []*llm.Call) []*job {
	jobs, lastAt := make([]*job, len(calls)), map[string]*job{}
	for i, call := range calls {
		j := &job{call: call, done: make(chan struct{}), result: llm.Message{Role: llm.ToolResult, UseID: call.UseID}}
		var mistake error
		if j.tool, mistake = l.toolNamed(call.Name); mistake == nil {
			j.action, mistake = j.tool.Bind(call)
		}
		if mistake != nil {
			j.action, j.result.Text = tools.Action{}, mistake.Error()
		} else if j.action.File != "" {
			j.after, lastAt[j.action.File] = lastAt[j.action.File], j
		}
		jobs[i] = j
	}
	return jobs
}

func (l *loop) toolNamed(name string) (tools.Tool, error) {
	var names []string
	for _, tool := range l.tools {
		if names = append(names, tool.Name); tool.Name == name {
			return tool, nil
		}
	}
	return tools.Tool{}, fmt.Errorf("there is no tool %q; you have: %s", name, cmp.Or(strings.Join(names, ", "), "none"))
}

func (l *loop) perform(ctx context.Context, j *job) {
	defer close(j.done)
	defer survive(&j.err)
	if j.after != nil {
		<-j.after.done
	}
	refusal := j.result.Text
	j.result.Text, j.result.Failed = "The call has met a fault in piloop.", true
	if refusal == "" && ctx.Err() == nil {
		refusal, j.err = l.beforeTool(ctx, j.call)
	}
	if j.err != nil || ctx.Err() != nil {
		refusal = "This call was not run, since the Turn has ended."
	}
	result, failure := engine.ToolResult{}, errors.New(refusal)
	if refusal == "" {
		result, failure = j.action.Run(ctx)
	}
	if failure != nil {
		result = engine.ToolResult{Text: failure.Error(), Failed: true}
	}
	j.result.Text, j.result.Failed = l.afterTool(j.tool, result.Text), result.Failed
	if !result.Failed { // Anthropic refuses an error with images.
		j.result.Images = result.Images
	}
}

func (l *loop) refuse(calls []*llm.Call, why string) error {
	var results []events.Event
	for _, call := range calls {
		l.history.add(llm.Message{Role: llm.ToolResult, UseID: call.UseID, Text: why, Failed: true})
		results = append(results, events.NewToolResult(call.UseID, why, true))
	}
	return l.history.commit(results...)
}
