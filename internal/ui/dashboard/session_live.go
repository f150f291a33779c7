package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

// refreshInterval is how often a running timeline is redrawn, and how often a failed read is tried again.
const refreshInterval = time.Second

// liveSession streams updates for the Session that the page was made for, and never for a later Session with the same name.
func (d *Dashboard) liveSession(w http.ResponseWriter, r *http.Request) error {
	s := newStream(w)
	query := r.URL.Query()
	following, stopFollowing := context.WithCancel(r.Context())
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stopFollowing()
	if query.Get("view") == "" && !query.Has("past") {
		after, _ := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after")), 10, 64) // With 0 it sends the whole log.
		follower.Go(func() { d.followLog(following, s, piloopclient.Query{Session: keyOf(r), After: after}) })
	}

	var drawnVersion string
	d.keepDrawing(r.Context(), s, func() time.Duration {
		page, err := d.currentSessionPage(r)
		if err != nil {
			return refreshInterval
		}
		if page.Gone {
			stopFollowing()
		}
		d.draw(s, page, "summary", "queue", "steer")
		if page.Gone || !page.hasPanel() || page.panelVersion() == drawnVersion {
			return time.Minute
		}
		d.fillPanel(r.Context(), &page)
		d.draw(s, page, "panel")
		if page.Timeline.Running || page.Timeline.Failure != "" || page.Diff.Failure != "" {
			drawnVersion = ""
			return refreshInterval
		}
		drawnVersion = page.panelVersion()
		return time.Minute
	})
	return nil
}

// currentSessionPage returns a page that is Gone if its Session has been deleted.
func (d *Dashboard) currentSessionPage(r *http.Request) (sessionPage, error) {
	key := keyOf(r)
	session := &v1alpha1.Session{}
	err := d.resources.Get(r.Context(), key, session)
	if err != nil || session.UID != uidOf(r) { // The cache may be behind, or may not cover this namespace.
		err = d.api.Get(r.Context(), key, session)
	}
	if client.IgnoreNotFound(err) != nil {
		return sessionPage{}, err
	}
	page := d.buildSessionPage(r, session)
	if err != nil || session.UID != uidOf(r) {
		page.Gone = true
		page.Namespace = key.Namespace
		page.Name = key.Name
	}
	return page, nil
}

// panelVersion changes whenever the timeline or the diff may have changed, and is never empty.
// Each model request changes the Turn's status, so this keeps up with the work.
func (p sessionPage) panelVersion() string {
	if len(p.Started.Rows) == 0 {
		return "no Turn in " + p.Status.WorkDir
	}
	return p.Started.Rows[0].ResourceVersion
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
