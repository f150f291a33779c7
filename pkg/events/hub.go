package events

import "sync"

// backlogBytes is how far a subscriber may fall behind before it has to catch up from the database.
const backlogBytes = 1 << 20

// hub hands new events to subscribers, and never waits for a subscriber.
type hub struct {
	mu      sync.Mutex
	inboxes map[string]map[*inbox]struct{}
	// heads has the last seq that was published for each Session.
	heads  map[string]int64
	closed bool
}

// published is a record with its place in the log, which a live event does not carry itself.
type published struct {
	Record
	head int64
}

// inbox holds what one subscriber has yet to take. The hub's mutex guards it.
type inbox struct {
	wake chan struct{}
	delivery
	size int
}

// delivery is what has happened since a subscriber last looked.
type delivery struct {
	records []published
	// missed says that earlier events were dropped, so the subscriber must read them from the database.
	missed bool
	ended  bool
}

func newHub() *hub {
	return &hub{inboxes: map[string]map[*inbox]struct{}{}, heads: map[string]int64{}}
}

func (h *hub) subscribe(session string) *inbox {
	h.mu.Lock()
	defer h.mu.Unlock()
	in := &inbox{wake: make(chan struct{}, 1), delivery: delivery{missed: true, ended: h.closed}}
	if h.inboxes[session] == nil {
		h.inboxes[session] = map[*inbox]struct{}{}
	}
	h.inboxes[session][in] = struct{}{}
	in.signal()
	return in
}

func (h *hub) unsubscribe(session string, in *inbox) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.inboxes[session], in)
	if len(h.inboxes[session]) == 0 {
		delete(h.inboxes, session)
	}
}

func (h *hub) publish(session string, records []Record) {
	if len(records) == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	head := max(h.heads[session], records[len(records)-1].Seq)
	h.heads[session] = head
	for in := range h.inboxes[session] {
		for _, record := range records {
			in.records = append(in.records, published{record, head})
			in.size += len(record.JSON)
		}
		if in.size > backlogBytes {
			in.records = nil
			in.size = 0
			in.missed = true
		}
		in.signal()
	}
}

func (h *hub) take(in *inbox) delivery {
	h.mu.Lock()
	defer h.mu.Unlock()
	taken := in.delivery
	in.delivery = delivery{ended: taken.ended}
	in.size = 0
	return taken
}

// end notifies a Session's subscribers that nothing more will come.
func (h *hub) end(session string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.heads, session)
	for in := range h.inboxes[session] {
		in.end()
	}
}

func (h *hub) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	for _, inboxes := range h.inboxes {
		for in := range inboxes {
			in.end()
		}
	}
}

func (in *inbox) end() {
	in.ended = true
	in.signal()
}

func (in *inbox) signal() {
	select {
	case in.wake <- struct{}{}:
	default:
	}
}
