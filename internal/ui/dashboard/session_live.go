package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

// refreshInterval is how often the timeline or the diff of a running Turn is redrawn, and how often a failed
// read is tried again.
const refreshInterval = time.Second

// liveSession streams updates for the Session that the page was made for, and never for a later Session with the same name.
func (d *Dashboard) liveSession(w http.ResponseWriter, r *http.Request) error {
	s := newStream(w)
	query := r.URL.Query()
	// What comes from the Session's node has its own goroutine, so that a slow node delays no approval.
	fromNode, stopReading := context.WithCancel(r.Context())
	var reader sync.WaitGroup
	defer reader.Wait()
	defer stopReading()
	switch {
	case sessionPage{View: query.Get("view")}.hasPanel():
		reader.Go(func() { d.followPanel(r.WithContext(fromNode), s) })
	case !query.Has("past"):
		after, _ := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after")), 10, 64) // With 0 it sends the whole log.
		reader.Go(func() { d.followLog(fromNode, s, piloopclient.Query{Session: keyOf(r), After: after}) })
	}

	d.keepLive(r.Context(), s, func() time.Duration {
		page, err := d.currentSessionPage(r)
		if err != nil {
			return refreshInterval
		}
		if page.Gone {
			stopReading()
			reader.Wait()
			d.draw(s, "", "unread")
		}
		d.draw(s, page, "summary", "picker", "approvals", "queue", "steer")
		return time.Minute
	})
	return nil
}

// currentSessionPage returns a page that is Gone if its Session has been deleted.
func (d *Dashboard) currentSessionPage(r *http.Request) (sessionPage, error) {
	session := &v1alpha1.Session{}
	gone, err := d.getShown(r, session)
	if err != nil || gone {
		return sessionPage{sessionRow: sessionRow{Session: session}, Gone: gone}, err
	}
	return d.buildSessionPage(r, session), nil
}

// followPanel redraws the timeline or the diff when a Turn has changed, and from time to time while one runs.
func (d *Dashboard) followPanel(r *http.Request, s *stream) {
	var drawnVersion string
	var drawnAt time.Time
	d.keepDrawing(r.Context(), func() time.Duration {
		page, err := d.currentSessionPage(r)
		version, moving := page.panelVersion()
		if err != nil || page.Gone || version == drawnVersion && (!moving || time.Since(drawnAt) < refreshInterval) {
			return refreshInterval
		}
		d.fillPanel(r.Context(), &page)
		if r.Context().Err() == nil {
			d.draw(s, page, "panel")
		}
		drawnVersion, drawnAt = version, time.Now()
		if page.Timeline.Failure != "" || page.Diff.Failure != "" {
			drawnVersion = ""
		}
		return refreshInterval
	})
}

// panelVersion changes with the Turn that the panel shows, and is never empty. moving says that the panel can change without that.
func (p sessionPage) panelVersion() (version string, moving bool) {
	turn := cmp.Or(p.Picked, p.latest)
	if turn == nil {
		return "no Turn in " + p.Status.WorkDir, false
	}
	return turn.ResourceVersion, !turn.Finished()
}

// followLog sends each event once, and carries on through any outage between here and the node.
func (d *Dashboard) followLog(ctx context.Context, s *stream, query piloopclient.Query) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// This read shows whether the node is back. Following an idle log would not.
		failure := d.readWindow(ctx, piloopclient.Query{Session: query.Session, Tail: 1}, 0).Failure
		if ctx.Err() != nil {
			return
		}
		d.draw(s, failure, "unread")
		if failure == "" {
			query.After = d.forwardEvents(ctx, s, query)
		}
	}, refreshInterval)
}

// forwardEvents sends events until the log can be followed no further. It returns the seq of the last event that it has sent.
func (d *Dashboard) forwardEvents(ctx context.Context, s *stream, query piloopclient.Query) int64 {
	last := query.After
	for record, err := range d.api.Follow(ctx, query) {
		if err != nil || ctx.Err() != nil {
			break
		}
		e := entryOf(record, query.Session.Namespace)
		switch {
		case e.Type == events.PreviewDelta:
			s.send("delta", 0, update{ID: e.EventID, Text: transcript.Safe(e.Delta.Content.Text)})
		case record.Seq != 0:
			s.send("entry", record.Seq, update{Text: d.render("entry", e)})
			last = record.Seq
		}
	}
	return last
}
