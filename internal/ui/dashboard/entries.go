package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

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

// entry is an event in the transcript. Each is rendered alone, so any stretch of the log can be.
type entry struct {
	events.Event
	Namespace string
}

func (e entry) Body() string    { return e.Text() }
func (e entry) Folded() string  { return clip.Middle(e.Text(), maxFoldedBytes) }
func (e entry) Bad() bool       { return e.Failed() }
func (e entry) Subject() string { return transcript.Subject(e.Input) }

// Arguments of a call that needs a decision are whole.
func (e entry) Arguments() []argument {
	if e.Permission == events.Ask {
		return argumentsOf(string(e.Input), len(e.Input))
	}
	return argumentsOf(string(e.Input), maxFoldedBytes)
}

type argument struct{ Name, Value string }

// argumentsOf shows strings as text, which is how commands and code read best. What is no object stays as it is.
func argumentsOf(input string, limit int) (all []argument) {
	var values map[string]any
	if json.Unmarshal([]byte(input), &values) != nil {
		return []argument{{"arguments", input}}
	}
	var add func(name string, value any)
	add = func(name string, value any) {
		switch value := value.(type) {
		case string:
			all = append(all, argument{name, clip.Middle(value, limit)})
		case []any:
			for i, item := range value {
				add(name+" "+strconv.Itoa(i+1), item)
			}
		case map[string]any:
			for _, key := range slices.Backward(slices.Sorted(maps.Keys(value))) { // So path leads content, and oldText newText.
				add(name+" "+key, value[key])
			}
		default:
			encoded, _ := json.Marshal(value) // It has just been JSON.
			all = append(all, argument{name, string(encoded)})
		}
	}
	add("", values)
	return all
}

// window is a stretch of the log.
type window struct {
	Entries     []entry
	First, Last int64
	Failure     string
	// Next is the event after it, if the log went on.
	Next int64
}

// open reads from the event with that seq, or else the end of the log.
func (d *Dashboard) open(ctx context.Context, session client.ObjectKey, from string) window {
	if first, _ := strconv.ParseInt(from, 10, 64); first > 0 {
		if w := d.read(ctx, piloopclient.Query{Session: session, After: first - 1}, first+windowEvents); w.Last > 0 {
			return w
		}
	}
	return d.read(ctx, piloopclient.Query{Session: session, Tail: windowEvents}, 0)
}

// read stops before the event with that seq, unless it is 0.
func (d *Dashboard) read(ctx context.Context, query piloopclient.Query, before int64) (w window) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	for record, err := range d.api.Read(ctx, query) {
		event, _ := record.Event() // With an error there is none.
		if err != nil {
			w.Failure = err.Error()
		}
		if err != nil || record.Seq == before {
			w.Next = record.Seq
			break
		}
		if w.Entries, w.Last = append(w.Entries, entry{event, query.Session.Namespace}), record.Seq; w.First == 0 {
			w.First = record.Seq
		}
	}
	return w
}

func (d *Dashboard) earlier(w http.ResponseWriter, r *http.Request) error {
	before, err := strconv.ParseInt(r.URL.Query().Get("before"), 10, 64)
	_, gone := d.sessionOf(r)
	if err := cmp.Or(err, gone); err != nil {
		return err
	}
	stretch := d.read(r.Context(), piloopclient.Query{Session: keyOf(r), After: max(before-1-windowEvents, 0)}, max(before, 1))
	if stretch.Failure != "" {
		http.Error(w, stretch.Failure, http.StatusBadGateway)
		return nil
	}
	return d.page(w, http.StatusOK, "entries", stretch)
}
