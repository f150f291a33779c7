package runner

import (
	"slices"

	"github.com/piloop/piloop/pkg/events"
)

// tally is what a Turn's events add up to. After a crash it is rebuilt from them.
type tally struct {
	totals events.Totals
	// answer is the last message that no tool call followed.
	answer string
	// acted says that something has run which can change files.
	acted        bool
	openRequests []string
	openTools    []events.Event
	// children are by name, and have a Code once they have finished.
	children map[string]events.Subagent
}

func (t *tally) count(event events.Event) {
	switch event.Type { // The other events change nothing.
	case events.AgentMessage:
		t.answer = event.Text()
	case events.ModelRequestStart:
		t.openRequests = append(t.openRequests, event.ID)
	case events.ModelRequestEnd:
		t.openRequests = slices.DeleteFunc(t.openRequests, func(open string) bool { return open == event.ModelRequestStartID })
		t.totals = t.totals.Plus(event.Spent())
	case events.ToolUse:
		t.openTools, t.answer, t.acted = append(t.openTools, event), "", true
	case events.Verification:
		t.acted = true
	case events.ToolResult:
		t.openTools = slices.DeleteFunc(t.openTools, func(open events.Event) bool { return open.ID == event.ToolUseID })
	case events.SubagentStarted, events.SubagentFinished:
		if t.children == nil {
			t.children = map[string]events.Subagent{}
		}
		t.children[event.Subagent.Session], t.totals = *event.Subagent, t.totals.Plus(event.Spent())
	}
}

// closers returns the events that close whatever is still open.
func (t *tally) closers(code string) []events.Event {
	var closers []events.Event
	for _, id := range t.openRequests {
		closers = append(closers, events.NewRequestEnd(id, events.Usage{}, true))
	}
	for _, open := range t.openTools {
		closers = append(closers, events.NewToolResult(open.ID, "The Turn ended ("+code+") before this result was reported.", true))
	}
	return closers
}
