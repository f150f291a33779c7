package dashboard

import (
	"fmt"
	"slices"
	"time"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/events"
)

// The states of a span that has not ended. calls.js uses the same words for a call.
const (
	queued        = "queued"
	needsApproval = "needs approval"
	running       = "running"
	// started is for one of several calls at once. It may have ended, since results are stored in the order of the calls.
	started = "started"
)

// ended is the outcome of a tool that has run to its end, in a Turn that was stopped before the result was stored.
const ended = "ended"

// span is a model request, a call of a tool, the wait for its approval, a subagent or verify.
type span struct {
	Kind, Name, Detail string
	// Session names a subagent's Session.
	Session string
	// State is empty once the span has ended. Outcome is then empty for a success.
	State, Outcome string
	// AtMost says that the log has no real end, but only the time of a later event.
	AtMost bool
	// X and Width are in percent of the whole.
	X, Width float64

	// start is zero for a call that has not run.
	start, end time.Time

	// The rest is for a call. next is the call that waits for it.
	asks           bool
	approval, next *span
	children       []*span
}

// Took is zero for a span that has not run.
func (s *span) Took() time.Duration {
	if !s.Ran() {
		return 0
	}
	return s.end.Sub(s.start)
}

func (s *span) Ran() bool { return !s.start.IsZero() }

// Failed is false for a span that the user has denied or cancelled.
func (s *span) Failed() bool {
	return !slices.Contains([]string{"", "denied", ended, reason.Cancelled}, s.Outcome)
}

// release lets a call run, or ask for approval.
func (s *span) release(at time.Time) {
	if s.asks {
		s.State = queued
		s.approval = &span{Kind: "approval", Name: "approval", Detail: "of " + s.Name, State: needsApproval, start: at}
		return
	}
	s.State = running
	s.start = at
}

func (s *span) finish(e entry, outcome string) {
	s.State = ""
	s.Outcome = outcome
	s.end = e.ProcessedAt
	if !e.StartedAt.IsZero() {
		s.start = e.StartedAt
	}
	if !e.EndedAt.IsZero() {
		s.end = e.EndedAt
	}
}

// spanReader turns a Turn's events into spans.
type spanReader struct {
	spans []*span
	byID  map[string]*span
}

// spansOf returns the spans in the order of their rows: a call has its approval above it, and its children below.
func spansOf(turn *v1alpha1.Turn, entries []entry) (rows []*span) {
	r := spanReader{byID: map[string]*span{}}
	for _, e := range entries {
		r.read(e)
	}
	r.markParallelCalls()
	if last := len(entries) - 1; last >= 0 && isVerifying(turn, entries[last]) {
		r.add("", &span{Kind: "verify", Name: "verify", Detail: turn.Spec.Verify, State: running, start: entries[last].ProcessedAt})
	}
	for _, s := range r.spans {
		if s.approval != nil {
			rows = append(rows, s.approval)
		}
		rows = append(append(rows, s), s.children...)
	}
	return rows
}

// isVerifying relies on an answer's calls being stored with it. So an answer that is the last event is the final one.
func isVerifying(turn *v1alpha1.Turn, last entry) bool {
	return !turn.Finished() && turn.Spec.Verify != "" && last.Type == events.ModelRequestEnd && !last.Failed()
}

func (r *spanReader) add(id string, s *span) {
	r.spans = append(r.spans, s)
	r.byID[id] = s
}

// find returns a span that no row shows, for an id from before the window.
func (r *spanReader) find(id string) *span {
	if s := r.byID[id]; s != nil {
		return s
	}
	return &span{}
}

func (r *spanReader) read(e entry) {
	switch e.Type { // The other events take no time.
	case events.ModelRequestStart:
		r.add(e.ID, &span{Kind: "model", Name: "model", State: running, start: e.ProcessedAt})
	case events.ModelRequestEnd:
		request := r.find(e.ModelRequestStartID)
		request.finish(e, e.Outcome())
		request.Detail = fmt.Sprintf("%s in, %s out", count(e.ModelUsage.TotalInput()), count(e.ModelUsage.OutputTokens))
	case events.ToolUse:
		r.readCall(e)
	case events.ToolConfirmation:
		r.readDecision(e)
	case events.ToolResult:
		r.readResult(e)
	case events.SubagentStarted:
		r.readChild(e)
	case events.SubagentFinished:
		r.find(e.Subagent.Session).finish(e, e.Outcome())
	case events.Verification:
		verify := &span{Kind: "verify", Name: "verify", Detail: e.Subject()}
		verify.finish(e, e.Outcome())
		r.add(e.ID, verify)
	}
}

func (r *spanReader) readCall(e entry) {
	call := &span{Kind: "tool", Name: e.Name, Detail: e.Subject(), State: queued, asks: e.Permission == events.Ask}
	if earlier := r.byID[e.WaitsFor]; e.WaitsFor != "" && earlier != nil {
		earlier.next = call
	} else {
		call.release(e.ProcessedAt)
	}
	r.add(e.ID, call)
}

func (r *spanReader) readDecision(e entry) {
	call := r.find(e.ToolUseID)
	if call.approval != nil {
		call.approval.finish(e, "")
	}
	if e.Result == v1alpha1.Allow {
		call.State = running
		call.start = e.ProcessedAt
	} else {
		call.finish(e, "denied")
	}
}

func (r *spanReader) readResult(e entry) {
	call := r.find(e.ToolUseID)
	if call.approval != nil && call.approval.State != "" {
		call.approval.finish(entry{Event: events.Event{ProcessedAt: e.ProcessedAt}}, e.StoppedBy)
	}
	if call.Outcome == "" {
		call.finish(e, e.Outcome())
		call.AtMost = e.EndedAt.IsZero()
	}
	if call.next != nil && e.StoppedBy == "" {
		call.next.release(e.ProcessedAt)
	}
}

func (r *spanReader) readChild(e entry) {
	about := e.Subagent
	child := &span{Kind: "subagent", Name: about.Agent, Detail: about.Task, Session: about.Session, State: running, start: e.ProcessedAt}
	call := r.byID[about.ToolUseID]
	if call == nil {
		r.add(about.Session, child)
		return
	}
	call.children = append(call.children, child)
	r.byID[about.Session] = child
}

func (r *spanReader) markParallelCalls() {
	calls := slices.DeleteFunc(slices.Clone(r.spans), func(s *span) bool { return s.Kind != "tool" || s.State != running })
	if len(calls) > 1 {
		for _, call := range calls {
			call.State = started
		}
	}
}
