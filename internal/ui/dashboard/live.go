package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	// minRedrawInterval limits how often a page is rendered, however fast things change.
	minRedrawInterval = 150 * time.Millisecond
	// maxRedrawPause keeps a redraw that has waited out an outage from delaying the next.
	maxRedrawPause = 2 * time.Second
)

// stream sends server-sent events to one page. It is safe for concurrent use.
type stream struct {
	mu sync.Mutex
	w  http.ResponseWriter
	// shown is the HTML that each region has.
	shown map[string]string
}

func newStream(w http.ResponseWriter) *stream {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, "retry: 500\n\n")
	return &stream{w: w, shown: map[string]string{}}
}

// update is the data of every event.
type update struct {
	ID   string `json:"id,omitempty"`
	Text string `json:"text"`
}

// send gives the event an id if it has a seq. A page that is gone ends the request's context.
func (s *stream) send(kind string, seq int64, data update) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seq != 0 {
		fmt.Fprintf(s.w, "id: %d\n", seq)
	}
	encoded, _ := json.Marshal(data) // Strings always encode.
	fmt.Fprintf(s.w, "event: %s\ndata: %s\n\n", kind, encoded)
	_ = http.NewResponseController(s.w).Flush()
}

// draw sends the regions that have changed. Each is a template, and an element with that id.
func (d *Dashboard) draw(s *stream, data any, regions ...string) {
	for _, region := range regions {
		html := d.render(region, data)
		s.mu.Lock()
		known, drawn := s.shown[region]
		s.shown[region] = html
		s.mu.Unlock()
		if !drawn || html != known {
			s.send("region", 0, update{ID: region, Text: html})
		}
	}
}

// keepLive is keepDrawing, and shows an outage: its beginning before a redraw, and its end only after one.
func (d *Dashboard) keepLive(ctx context.Context, s *stream, redraw func() time.Duration) {
	d.keepDrawing(ctx, func() time.Duration {
		_, outage := d.resources.next()
		if outage != "" {
			d.draw(s, outage, "outage")
			return redraw()
		}
		validFor := redraw()
		d.draw(s, "", "outage")
		return validFor
	})
}

// keepDrawing calls redraw now and after each change, and pauses for longer the longer that takes.
// redraw returns how soon it must be called again if nothing changes.
func (d *Dashboard) keepDrawing(ctx context.Context, redraw func() time.Duration) {
	for ctx.Err() == nil {
		changed, _ := d.resources.next()
		began := time.Now()
		due := time.After(redraw())
		select {
		case <-time.After(min(max(minRedrawInterval, 4*time.Since(began)), maxRedrawPause)):
		case <-ctx.Done():
		}
		select {
		case <-changed:
		case <-due:
		case <-ctx.Done():
		}
	}
}
