package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// windowEvents are shown at first, and added by each request for earlier ones.
	windowEvents = 400
	// maxFoldedBytes bounds what a tool's call or result adds to the page.
	maxFoldedBytes = 16 << 10
	// readTimeout keeps a page from waiting on a node that is away.
	readTimeout = 10 * time.Second
)

// entry is an event in the transcript. Each is rendered alone, so any range of the log can be rendered.
type entry struct {
	events.Event
	Namespace string
}

func entryOf(record events.Record, namespace string) entry {
	event, _ := record.Event() // An event that cannot be decoded becomes an empty element.
	return entry{Event: event, Namespace: namespace}
}

func (e entry) Body() string    { return e.Text() }
func (e entry) Folded() string  { return clip.Middle(e.Text(), maxFoldedBytes) }
func (e entry) Subject() string { return transcript.Subject(e.Input) }

// Outcome says in a word how a request, a tool, a subagent or verify has ended. It is empty for a success.
func (e entry) Outcome() string {
	switch {
	case e.Subagent != nil && e.Subagent.Code != reason.Completed:
		return e.Subagent.Code
	case e.StoppedBy != "" && !e.EndedAt.IsZero():
		return ended
	case e.Failed():
		return cmp.Or(e.StoppedBy, "failed")
	}
	return ""
}

// Arguments shortens long values, except for a call that needs a decision: the user must see all of that.
func (e entry) Arguments() []argument {
	if e.Permission == events.Ask {
		return exactArguments(string(e.Input))
	}
	return foldedArguments(string(e.Input))
}

// window is a range of the log.
type window struct {
	Entries     []entry
	First, Last int64
	Failure     string
	// Next is the seq of the event after the window, if the log goes on.
	Next int64
}

// firstWindow starts at the event whose seq is from. If there is no such event, it is the end of the log.
func (d *Dashboard) firstWindow(ctx context.Context, session client.ObjectKey, from int64) window {
	if from > 0 {
		w := d.readWindow(ctx, piloopclient.Query{Session: session, After: from - 1}, from+windowEvents)
		if len(w.Entries) > 0 {
			return w
		}
	}
	return d.readWindow(ctx, piloopclient.Query{Session: session, Tail: windowEvents}, 0)
}

// readWindow stops before the event whose seq is before. With 0 it reads to the end.
func (d *Dashboard) readWindow(ctx context.Context, query piloopclient.Query, before int64) window {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var w window
	for record, err := range d.api.Read(ctx, query) {
		if err != nil {
			w.Failure = err.Error()
			break
		}
		if before != 0 && record.Seq >= before {
			w.Next = record.Seq
			break
		}
		if w.First == 0 {
			w.First = record.Seq
		}
		w.Last = record.Seq
		w.Entries = append(w.Entries, entryOf(record, query.Session.Namespace))
	}
	return w
}

// windowBefore steps over a gap that lost Turns have left in the log.
func (d *Dashboard) windowBefore(ctx context.Context, session client.ObjectKey, before int64) window {
	last := before - 1
	next := d.readWindow(ctx, piloopclient.Query{Session: session, After: last}, before+1)
	if len(next.Entries) > 0 && next.Entries[0].Follows != nil {
		last = *next.Entries[0].Follows
	}
	return d.readWindow(ctx, piloopclient.Query{Session: session, After: max(last-windowEvents, 0)}, before)
}

// earlier serves the window before the events that a page already has.
func (d *Dashboard) earlier(w http.ResponseWriter, r *http.Request) error {
	before, err := strconv.ParseInt(r.URL.Query().Get("before"), 10, 64)
	if err != nil {
		return err
	}
	if _, err := d.sessionOf(r); err != nil {
		return err
	}
	earlier := d.windowBefore(r.Context(), keyOf(r), max(before, 1))
	if earlier.Failure != "" {
		http.Error(w, earlier.Failure, http.StatusBadGateway)
		return nil
	}
	d.writePage(w, http.StatusOK, "entries", earlier)
	return nil
}
