package turn

import (
	"context"
	"slices"

	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/pkg/events"
)

// chainCalls notes what each call of a message waits for. Both engines run a message's calls one by one if any of them delegates or
// needs approval, and otherwise all at once.
func chainCalls(batch []events.Event) {
	runsAlone := func(e events.Event) bool {
		return e.Type == events.ToolUse && (e.Name == subagent.Name || e.Permission == events.Ask)
	}
	if !slices.ContainsFunc(batch, runsAlone) {
		return
	}
	previous := ""
	for i := range batch {
		if batch[i].Type == events.ToolUse {
			batch[i].WaitsFor = previous
			previous = batch[i].ID
		}
	}
}

// markStopped tells a tool that has failed from one that was ended with its Turn.
func (r *recorder) markStopped(batch []events.Event) {
	cause := context.Cause(r.running)
	if cause == nil {
		return
	}
	for i := range batch {
		if event := &batch[i]; event.Failed() && (event.Type == events.ToolResult || event.Type == events.Verification) {
			event.StoppedBy = outcome.Of(cause).Reason
		}
	}
}
