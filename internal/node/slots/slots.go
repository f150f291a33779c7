// Package slots limits how many Turns a node runs at once.
//
// Turns queue in the order in which they asked, and the first few in the queue have a slot. Only the first Turn of each
// Session asks, so no Session starves another.
package slots

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/internal/node/await"
)

// Queue is safe for concurrent use.
type Queue struct {
	capacity int
	granted  func(turn types.NamespacedName)
	changed  await.Signal

	mu     sync.Mutex
	places []*Place
}

// Place is one Turn's place in the queue.
type Place struct {
	queue *Queue
	turn  types.NamespacedName
	// priority puts it ahead of the other waiting Turns. It is for work that has queued before: a child, or a Turn that resumes.
	priority bool
	// started says that the Turn runs, and that only the Turn itself gives up the place.
	started bool
}

// NewQueue returns an empty Queue. It calls granted, without its lock, for each waiting Turn that gets a slot.
func NewQueue(capacity int, granted func(turn types.NamespacedName)) *Queue {
	return &Queue{capacity: capacity, granted: granted}
}

// Reserve queues a Turn that has not started, unless it is queued already, and reports whether it has a slot.
func (q *Queue) Reserve(turn types.NamespacedName, priority bool) (_ *Place, hasSlot bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	place := q.reservation(turn)
	if place == nil {
		place = &Place{queue: q, turn: turn, priority: priority}
		q.insert(place)
	}
	return place, q.hasSlot(place)
}

// Cancel gives up the place of a Turn that has not started, and reports whether it had one.
func (q *Queue) Cancel(turn types.NamespacedName) bool {
	q.mu.Lock()
	place := q.reservation(turn)
	q.mu.Unlock()
	if place != nil {
		place.Release()
	}
	return place != nil
}

// Len counts the Turns that have a slot or wait for one.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.places)
}

// Waiting counts the Turns that wait for a slot.
func (q *Queue) Waiting() int { return max(q.Len()-q.capacity, 0) }

// Start marks the Turn as running. From now on Cancel does not affect the place.
func (p *Place) Start() {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	p.started = true
}

// Release leaves the queue, and passes the slot on. A second call does nothing.
func (p *Place) Release() {
	q := p.queue
	if next := q.remove(p); next != nil {
		q.changed.Notify()
		q.granted(next.turn)
	}
}

// Resume queues a running Turn that has released its place, with priority. It returns when the Turn has a slot again, or when
// the context ends.
func (p *Place) Resume(ctx context.Context) {
	q := p.queue
	q.mu.Lock()
	if !slices.Contains(q.places, p) {
		p.priority = true
		q.insert(p)
	}
	q.mu.Unlock()
	_ = q.changed.Until(ctx, func() bool { // A Turn whose context has ended needs no slot.
		q.mu.Lock()
		defer q.mu.Unlock()
		return q.hasSlot(p)
	})
}

// remove returns the place that gets a slot as a result, if any does.
func (q *Queue) remove(place *Place) *Place {
	q.mu.Lock()
	defer q.mu.Unlock()
	hadSlot := q.hasSlot(place)
	q.places = slices.DeleteFunc(q.places, func(other *Place) bool { return other == place })
	if !hadSlot || len(q.places) < q.capacity {
		return nil
	}
	return q.places[q.capacity-1]
}

// The caller of the remaining methods holds the lock.

func (q *Queue) reservation(turn types.NamespacedName) *Place {
	for _, place := range q.places {
		if place.turn == turn && !place.started {
			return place
		}
	}
	return nil
}

// insert puts a place last. One with priority goes behind those that have a slot or priority, and ahead of the rest.
func (q *Queue) insert(place *Place) {
	i := len(q.places)
	for place.priority && i > q.capacity && !q.places[i-1].priority {
		i--
	}
	q.places = slices.Insert(q.places, i, place)
}

func (q *Queue) hasSlot(place *Place) bool {
	i := slices.Index(q.places, place)
	return i >= 0 && i < q.capacity
}
