package turn

import (
	"context"
	"slices"
	"time"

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

// toolTimes are when a tool has really run. endedAt stays zero if the Turn's end has cut the tool short.
type toolTimes struct{ startedAt, endedAt time.Time }

// ToolStarted implements engine.Sink.
func (r *recorder) ToolStarted(useID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.toolTimes[useID] = toolTimes{startedAt: time.Now().UTC()}
}

// ToolEnded implements engine.Sink.
func (r *recorder) ToolEnded(useID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if times, started := r.toolTimes[useID]; started && r.running.Err() == nil {
		times.endedAt = time.Now().UTC()
		r.toolTimes[useID] = times
	}
}

// addToolTimes completes the results. It tells a tool that has failed from one that was ended with its Turn.
func (r *recorder) addToolTimes(batch []events.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range batch {
		result := &batch[i]
		if result.Type != events.ToolResult {
			continue
		}
		times := r.toolTimes[result.ToolUseID]
		delete(r.toolTimes, result.ToolUseID)
		result.StartedAt, result.EndedAt = times.startedAt, times.endedAt
		if result.StoppedBy == "" && result.Failed() && result.EndedAt.IsZero() {
			result.StoppedBy = stopReason(r.running)
		}
	}
}

// stopReason is empty until the Turn has to stop.
func stopReason(running context.Context) string {
	if running.Err() == nil {
		return ""
	}
	return outcome.Of(context.Cause(running)).Reason
}
