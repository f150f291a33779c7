package models

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/piloop/piloop/pkg/engine"
)

const (
	// settledAge is how old an answer may be before a Turn has it renewed, without waiting for that.
	settledAge = time.Minute
	// unsettledAge is how old one may be that was of no use, before a Turn waits for a new one.
	unsettledAge = 5 * time.Second
)

// Endpoints remembers what endpoints have told of their models. It asks them in the background, so no caller waits.
type Endpoints struct {
	clock clock.PassiveClock

	mu        sync.Mutex
	inquiries map[address]*inquiry
	listeners []func()
}

type address struct{ api, baseURL, key, id string }

type inquiry struct {
	told EndpointInfo
	// answered is zero until the first answer. forTurn says whether a Turn had asked for the last.
	answered time.Time
	forTurn  bool
	underWay bool
}

// NewEndpoints returns one that knows nothing yet.
func NewEndpoints() *Endpoints {
	return &Endpoints{clock: clock.RealClock{}, inquiries: map[address]*inquiry{}}
}

// OnUpdate adds a listener, which is called when an endpoint has told something new, or a Turn may be waiting.
func (e *Endpoints) OnUpdate(listener func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners = append(e.listeners, listener)
}

// Cached returns what has been told so far, which is always good enough to show.
func (e *Endpoints) Cached(model engine.Model) (_ EndpointInfo, goodEnough bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := e.inquiryOf(model)
	if !i.settled() && e.clock.Since(i.answered) > unsettledAge {
		e.begin(i, model, false)
	}
	return i.told, true
}

// ForTurn returns what has been told, and whether that is good enough to start a Turn with. If not, an answer will come.
func (e *Endpoints) ForTurn(model engine.Model) (_ EndpointInfo, goodEnough bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	i := e.inquiryOf(model)
	age := e.clock.Since(i.answered)
	goodEnough = i.settled() || i.forTurn && age < unsettledAge
	if !goodEnough || age > settledAge {
		e.begin(i, model, true)
	}
	return i.told, goodEnough
}

// settled is false for a window that is too small as well, since the user is about to raise it.
func (i *inquiry) settled() bool {
	tooSmall := i.told.ContextWindow > 0 && i.told.ContextWindow < MinContextWindow
	return !i.answered.IsZero() && !i.told.unsettled && !tooSmall
}

// inquiryOf is for a caller who holds the mutex, and so is begin.
func (e *Endpoints) inquiryOf(model engine.Model) *inquiry {
	key := address{model.API, model.BaseURL, model.APIKey, model.ID}
	if e.inquiries[key] == nil {
		e.inquiries[key] = &inquiry{}
	}
	return e.inquiries[key]
}

func (e *Endpoints) begin(i *inquiry, model engine.Model, forTurn bool) {
	if i.underWay {
		return
	}
	i.underWay = true
	go func() {
		told := ask(context.Background(), model, forTurn)
		e.mu.Lock()
		news, listeners := !i.settled() || told != i.told, e.listeners
		*i = inquiry{told: told, answered: e.clock.Now(), forTurn: forTurn}
		e.mu.Unlock()
		if news {
			for _, listener := range listeners {
				listener()
			}
		}
	}()
}
