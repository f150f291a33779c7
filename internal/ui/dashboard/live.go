package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// redrawPause spaces out the renderings of a page, however fast things change.
const redrawPause = 150 * time.Millisecond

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

// piece is the data of every event.
type piece struct {
	ID   string `json:"id,omitempty"`
	Text string `json:"text"`
}

// send gives the event an id if it has a seq. A page that is gone ends the request's context.
func (s *stream) send(kind string, seq int64, data piece) {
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
			s.send("region", 0, piece{region, html})
		}
	}
}

// keepDrawing calls redraw now and after changes, and spends at most a fifth of the time in it. That
// returns how long its drawing holds if nothing changes.
func (d *Dashboard) keepDrawing(ctx context.Context, s *stream, redraw func() time.Duration) {
	for ctx.Err() == nil {
		changed, outage := d.mirror.next()
		began := time.Now()
		d.draw(s, outage, "outage")
		holds := redraw()
		time.Sleep(max(redrawPause, 4*time.Since(began)))
		select {
		case <-changed:
		case <-time.After(holds):
		case <-ctx.Done():
		}
	}
}
