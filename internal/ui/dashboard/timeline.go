package dashboard

import (
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// timelineEvents is how many of a Turn's last events its timeline shows.
	timelineEvents = 2000
	// minSpanWidth, in percent, keeps the shortest span visible.
	minSpanWidth = 0.4
)

type timeline struct {
	Turn  string
	Spans []*span
	Total time.Duration
	// Partial says that the Turn began earlier.
	Partial bool
	Running bool
	Failure string
}

// span is a model request, a call of a tool or a subagent. X and Width are in percent of the whole.
type span struct {
	Kind, Name, Detail string
	// Session names a subagent's Session.
	Session      string
	Failed, Open bool
	Took         time.Duration
	X, Width     float64

	start time.Time
}

func (d *Dashboard) timeline(ctx context.Context, page *sessionPage) timeline {
	turns := page.Started.Rows
	if len(turns) == 0 {
		return timeline{}
	}
	turn := turns[0].Turn
	if page.Turn != "" {
		turn = &v1alpha1.Turn{}
		if err := d.resources.Get(ctx, client.ObjectKey{Namespace: page.Namespace, Name: page.Turn}, turn); err != nil {
			return timeline{Failure: err.Error()}
		}
	}
	query := piloopclient.Query{
		Session: page.key(),
		Turn:    turn.Name,
		After:   max(turn.Status.FirstSeq-1, turn.Status.LastSeq-timelineEvents),
	}
	if turn.Status.LastSeq == 0 {
		query.Tail = timelineEvents
	}
	return newTimeline(turn, d.readWindow(ctx, query, 0), time.Now())
}

func newTimeline(turn *v1alpha1.Turn, w window, now time.Time) timeline {
	t := timeline{
		Turn:    turn.Name,
		Spans:   spansOf(w.Entries),
		Partial: w.First > turn.Status.FirstSeq,
		Running: !turn.Finished(),
		Failure: w.Failure,
	}
	if len(t.Spans) == 0 {
		return t
	}
	start := w.Entries[0].ProcessedAt
	end := w.Entries[len(w.Entries)-1].ProcessedAt
	if t.Running && now.After(end) {
		end = now
	}
	t.Total = max(end.Sub(start), time.Millisecond)
	for _, s := range t.Spans {
		if s.Open {
			s.Took = end.Sub(s.start)
		}
		s.Width = max(100*float64(s.Took)/float64(t.Total), minSpanWidth)
		s.X = min(100*float64(s.start.Sub(start))/float64(t.Total), 100-s.Width)
	}
	return t
}

func spansOf(entries []entry) []*span {
	var spans []*span
	open := map[string]*span{}
	for _, e := range entries {
		begin := func(id string, s span) {
			s.start = e.ProcessedAt
			s.Open = true
			spans = append(spans, &s)
			open[id] = &s
		}
		end := func(id string, failed bool) *span {
			s := open[id]
			if s == nil { // It began before the window.
				s = &span{}
			}
			s.Took = e.ProcessedAt.Sub(s.start)
			s.Failed = failed
			s.Open = false
			return s
		}
		switch e.Type { // The other events take no time.
		case events.ModelRequestStart:
			begin(e.ID, span{Kind: "model", Name: "model"})
		case events.ModelRequestEnd:
			request := end(e.ModelRequestStartID, e.Failed())
			request.Detail = fmt.Sprintf("%s in, %s out", count(e.ModelUsage.TotalInput()), count(e.ModelUsage.OutputTokens))
		case events.ToolUse:
			begin(e.ID, span{Kind: "tool", Name: e.Name, Detail: e.Subject()})
		case events.ToolResult:
			end(e.ToolUseID, e.Failed())
		case events.SubagentStarted:
			begin(e.Subagent.Session, span{Kind: "subagent", Name: e.Subagent.Agent, Session: e.Subagent.Session})
		case events.SubagentFinished:
			end(e.Subagent.Session, e.Subagent.Code != reason.Completed)
		}
	}
	return spans
}
