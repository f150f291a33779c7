package dashboard

import (
	"context"
	"time"

	piloopclient "github.com/piloop/piloop/internal/client"
)

const (
	// timelineEvents is how many of a Turn's last events its timeline shows.
	timelineEvents = 2000
	// minSpanWidth, in percent, keeps the shortest span visible.
	minSpanWidth = 0.4
)

type timeline struct {
	Turn  turnRow
	Spans []*span
	Total time.Duration
	// Partial says that the Turn began earlier.
	Partial bool
	Failure string
}

func (d *Dashboard) timeline(ctx context.Context, page *sessionPage) timeline {
	turn := page.Picked
	if page.Turn == "" {
		turn = page.latest
	}
	if turn == nil {
		return timeline{}
	}
	query := piloopclient.EventsOf(turn.Turn)
	query.After = max(query.After, turn.Status.LastSeq-timelineEvents)
	if turn.Status.LastSeq == 0 {
		query.Tail = timelineEvents
	}
	return newTimeline(*turn, d.readWindow(ctx, query, 0), time.Now())
}

func newTimeline(turn turnRow, w window, now time.Time) timeline {
	t := timeline{Turn: turn, Spans: spansOf(turn.Turn, w.Entries), Partial: w.First > turn.Status.FirstSeq, Failure: w.Failure}
	if len(t.Spans) == 0 {
		return t
	}
	start := w.Entries[0].ProcessedAt
	end := w.Entries[len(w.Entries)-1].ProcessedAt
	if !turn.Finished() && now.After(end) {
		end = now
	}
	t.Total = max(end.Sub(start), time.Millisecond)
	for _, s := range t.Spans {
		if s.State != "" {
			s.end = end
		}
		if s.Ran() {
			s.Width = max(100*float64(s.Took())/float64(t.Total), minSpanWidth)
			s.X = min(100*float64(s.start.Sub(start))/float64(t.Total), 100-s.Width)
		}
	}
	return t
}
