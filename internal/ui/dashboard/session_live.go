package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

// tick is how often a running timeline moves on, and what could not be read is tried again.
const tick = time.Second

// liveSession follows the Session that the page was made for, and no later one of that name.
func (d *Dashboard) liveSession(w http.ResponseWriter, r *http.Request) error {
	ctx, s, query := r.Context(), newStream(w), r.URL.Query()
	following, stopFollowing := context.WithCancel(ctx)
	var follower sync.WaitGroup
	defer follower.Wait()
	defer stopFollowing()
	if query.Get("view") == "" && !query.Has("past") {
		after, _ := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), query.Get("after")), 10, 64) // Then it is the start.
		follower.Go(func() { d.follow(following, s, piloopclient.Query{Session: keyOf(r), After: after}) })
	}

	var drawnAt string
	d.keepDrawing(ctx, s, func() time.Duration {
		session := &v1alpha1.Session{}
		err := d.mirror.cache.Get(ctx, keyOf(r), session)
		if err != nil || session.UID != uidOf(r) { // The mirror may be behind, or be of another namespace.
			err = d.api.Get(ctx, keyOf(r), session)
		}
		if client.IgnoreNotFound(err) != nil {
			return tick
		}
		page := d.describe(r, session)
		if page.Gone = err != nil || session.UID != uidOf(r); page.Gone {
			stopFollowing()
			page.Namespace, page.Name = keyOf(r).Namespace, keyOf(r).Name
		}
		d.draw(s, page, "summary", "queue", "steer")
		// Each model request changes a Turn's status, so this keeps up with the work.
		if now := page.progress(); now != drawnAt && !page.Gone && d.fillPanel(ctx, &page) {
			d.draw(s, page, "panel")
			if drawnAt = now; page.Timeline.Running || page.Timeline.Failure != "" || page.Diff.Failure != "" {
				drawnAt = ""
				return tick
			}
		}
		return time.Minute
	})
	return nil
}

// progress differs whenever the timeline or the diff may.
func (p sessionPage) progress() string {
	if len(p.Started.Rows) == 0 {
		return p.Status.WorkDir + "."
	}
	return p.Started.Rows[0].ResourceVersion
}

// follow sends each event once, whatever happens between here and the node.
func (d *Dashboard) follow(ctx context.Context, s *stream, query piloopclient.Query) {
	for {
		failure := d.read(ctx, piloopclient.Query{Session: query.Session, Tail: 1}, 0).Failure // An idle log would not show that it is back.
		if ctx.Err() != nil {
			return
		}
		if d.draw(s, failure, "unread"); failure == "" {
			query.After = d.forward(ctx, s, query)
		}
		select {
		case <-time.After(tick):
		case <-ctx.Done():
		}
	}
}

// forward returns the last event that it has sent, once the log can be followed no further.
func (d *Dashboard) forward(ctx context.Context, s *stream, query piloopclient.Query) (last int64) {
	last = query.After
	for record, err := range d.api.Follow(ctx, query) {
		event, _ := record.Event() // With an error there is none.
		switch {
		case err != nil || ctx.Err() != nil:
		case event.Type == events.PreviewDelta:
			s.send("delta", 0, piece{event.EventID, transcript.Safe(event.Delta.Content.Text)})
		case record.Seq != 0:
			s.send("entry", record.Seq, piece{Text: d.render("entry", entry{event, query.Session.Namespace})})
			last = record.Seq
		}
	}
	return last
}
