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

// timelineEvents are the last of a Turn that its timeline shows.
const timelineEvents = 2000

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
	// Session is a subagent's.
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
		if err := d.mirror.cache.Get(ctx, client.ObjectKey{Namespace: page.Namespace, Name: page.Turn}, turn); err != nil {
			return timeline{Failure: err.Error()}
		}
	}
	query := piloopclient.Query{Session: page.key(), Turn: turn.Name, After: max(turn.Status.FirstSeq-1, turn.Status.LastSeq-timelineEvents)}
	if turn.Status.LastSeq == 0 {
		query.Tail = timelineEvents
	}
	stretch := d.read(ctx, query, 0)
	t := timeline{Turn: turn.Name, Spans: spansOf(stretch.Entries), Partial: stretch.First > turn.Status.FirstSeq, Running: !turn.Finished(), Failure: stretch.Failure}
	if len(t.Spans) == 0 {
		return t
	}
	start, end := stretch.Entries[0].ProcessedAt, stretch.Entries[len(stretch.Entries)-1].ProcessedAt
	if now := time.Now(); t.Running && now.After(end) {
		end = now
	}
	t.Total = max(end.Sub(start), time.Millisecond)
	for _, s := range t.Spans {
		if s.Open {
			s.Took = end.Sub(s.start)
		}
		s.Width = max(100*float64(s.Took)/float64(t.Total), 0.4)
		s.X = min(100*float64(s.start.Sub(start))/float64(t.Total), 100-s.Width)
	}
	return t
}

func spansOf(entries []entry) (spans []*span) {
	open := map[string]*span{}
	for _, e := range entries {
		begin := func(id string, s span) {
			s.start, s.Open = e.ProcessedAt, true
			spans, open[id] = append(spans, &s), &s
		}
		end := func(id string, failed bool) *span {
			s := open[id]
			if s == nil { // It began before the stretch.
				s = &span{}
			}
			s.Took, s.Failed, s.Open = e.ProcessedAt.Sub(s.start), failed, false
			return s
		}
		switch e.Type { // The other events take no time.
		case events.ModelRequestStart:
			begin(e.ID, span{Kind: "model", Name: "model"})
		case events.ModelRequestEnd:
			used := e.ModelUsage
			end(e.ModelRequestStartID, e.Failed()).Detail = fmt.Sprintf("%s in, %s out", count(used.InputTokens+used.CacheReadTokens+used.CacheWriteTokens), count(used.OutputTokens))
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
