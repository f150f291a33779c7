package fake

import (
	"context"
	"encoding/json"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// RequestUsage is what each model request of a Run uses.
var RequestUsage = events.Usage{InputTokens: 100, OutputTokens: 10}

// Script takes the place of Engine.Run for one prompt.
type Script func(ctx context.Context, run *Run) error

// Run is a Turn that the Engine is running.
type Run struct {
	engine.Turn
	Sink engine.Sink
}

// On sets the script for a prompt, and returns the prompt.
func (e *Engine) On(prompt string, script Script) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.scripts[prompt] = script
	return prompt
}

// Hold makes the Turn with this prompt wait in its first model request until release is called, or until it is stopped.
func (e *Engine) Hold(prompt string) (release func()) {
	released := make(chan struct{})
	e.On(prompt, func(ctx context.Context, run *Run) error {
		start := events.New(events.ModelRequestStart)
		if err := run.Sink.Append(start); err != nil {
			return err
		}
		select {
		case <-released:
			return run.Sink.Append(events.NewText(events.AgentMessage, "ok"), events.NewRequestEnd(start.ID, RequestUsage, false))
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	return func() { close(released) }
}

// Request records one model request, which has returned these events.
func (r *Run) Request(returned ...events.Event) error {
	start := events.New(events.ModelRequestStart)
	if err := r.Sink.Append(start); err != nil {
		return err
	}
	return r.Sink.Append(append(returned, events.NewRequestEnd(start.ID, RequestUsage, false))...)
}

// Answer records a model request that returns the final answer.
func (r *Run) Answer(text string) error { return r.Request(events.NewText(events.AgentMessage, text)) }

// Use records a model request that returns a call, and returns the id of the call.
func (r *Run) Use(tool, input string) (toolUseID string, err error) {
	use := events.NewToolUse(tool, json.RawMessage(input))
	return use.ID, r.Request(use)
}

// CallAndAnswer calls one of the node's tools, and gives the result as the final answer.
func CallAndAnswer(tool, input string) Script {
	return func(ctx context.Context, run *Run) error {
		toolUseID, err := run.Use(tool, input)
		if err != nil {
			return err
		}
		result := run.Node.Call(ctx, tool, toolUseID, []byte(input))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := run.Sink.Append(result.Event(toolUseID, run.Model)); err != nil {
			return err
		}
		return run.Answer(result.Text)
	}
}
