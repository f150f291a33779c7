package turn

import (
	"slices"

	"github.com/piloop/piloop/pkg/events"
)

// tally is what a Turn's events add up to. After a crash it is rebuilt from them.
type tally struct {
	totals events.Totals
	answer events.Answer
	// mayHaveChangedFiles says that a tool or verify has run.
	mayHaveChangedFiles bool
	// openRequests has the ids of the model requests that have not ended, and openTools the calls that have no result.
	openRequests []string
	openTools    []events.Event
	repeats      repeats
	// children are by name. Each has a Code once it has finished.
	children map[string]events.Subagent
}

func (t *tally) add(event events.Event) {
	t.answer.Add(event)
	switch event.Type {
	case events.ModelRequestStart:
		t.openRequests = append(t.openRequests, event.ID)
	case events.ModelRequestEnd:
		t.openRequests = slices.DeleteFunc(t.openRequests, func(id string) bool { return id == event.ModelRequestStartID })
		t.totals = t.totals.Plus(event.Spent())
	case events.ToolUse:
		t.openTools = append(t.openTools, event)
		t.mayHaveChangedFiles = true
	case events.ToolResult:
		if i := slices.IndexFunc(t.openTools, func(use events.Event) bool { return use.ID == event.ToolUseID }); i >= 0 {
			t.repeats.add(t.openTools[i], event)
			t.openTools = slices.Delete(t.openTools, i, i+1)
		}
	case events.Verification:
		t.mayHaveChangedFiles = true
	case events.SubagentStarted, events.SubagentFinished:
		if t.children == nil {
			t.children = map[string]events.Subagent{}
		}
		t.children[event.Subagent.Session] = *event.Subagent
		t.totals = t.totals.Plus(event.Spent())
	}
}

// closingEvents returns the events that close every open request and call as failed, for a Turn that ends with this reason.
func (t *tally) closingEvents(code string) (closing []events.Event) {
	for _, id := range t.openRequests {
		closing = append(closing, events.NewRequestEnd(id, events.Usage{}, true))
	}
	for _, use := range t.openTools {
		result := events.NewToolResult(use.ID, "The Turn ended ("+code+") before this result was reported.", true)
		result.StoppedBy = code
		closing = append(closing, result)
	}
	return closing
}
