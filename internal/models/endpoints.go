package models

import (
	"context"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/piloop/piloop/pkg/engine"
)

const (
	// maxAge is the age at which a Turn has a final result refreshed. The Turn does not wait for that.
	maxAge = time.Minute
	// provisionalMaxAge is the age at which a Turn waits for a provisional result to be refreshed.
	provisionalMaxAge = 5 * time.Second
)

// Endpoints caches what endpoints report about their models. It probes them in the background, so no caller waits.
type Endpoints struct {
	clock clock.PassiveClock

	mu        sync.Mutex
	results   map[probeKey]*probeResult
	listeners []func()
}

type probeKey struct{ api, baseURL, apiKey, id string }

type probeResult struct {
	info EndpointInfo
	// at is zero until the first probe has finished.
	at time.Time
	// forTurn is true if a Turn has asked for the last probe, which then has had Ollama load the model.
	forTurn    bool
	refreshing bool
}

// NewEndpoints returns an empty cache.
func NewEndpoints() *Endpoints {
	return &Endpoints{clock: clock.RealClock{}, results: map[probeKey]*probeResult{}}
}

// OnUpdate adds a listener. It is called after a probe whose result is new, or for which a Turn may be waiting.
func (e *Endpoints) OnUpdate(listener func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners = append(e.listeners, listener)
}

// Cached returns what is known so far, for display in a status. It is always ready.
func (e *Endpoints) Cached(model engine.Model) (info EndpointInfo, ready bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	result := e.resultLocked(model)
	if !result.final() && e.clock.Since(result.at) > provisionalMaxAge {
		e.refreshLocked(result, model, false)
	}
	return result.info, true
}

// ForTurn returns what is known, and whether a Turn can start with it. If not, the listeners are called after a probe.
func (e *Endpoints) ForTurn(model engine.Model) (info EndpointInfo, ready bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	result := e.resultLocked(model)
	age := e.clock.Since(result.at)
	ready = result.final() || (result.forTurn && age < provisionalMaxAge)
	if !ready || age > maxAge {
		e.refreshLocked(result, model, true)
	}
	return result.info, ready
}

// final is also false for a window that is too small, since the user is about to raise it.
func (r *probeResult) final() bool {
	tooSmall := r.info.ContextWindow > 0 && r.info.ContextWindow < MinContextWindow
	return !r.at.IsZero() && !r.info.provisional && !tooSmall
}

func (e *Endpoints) resultLocked(model engine.Model) *probeResult {
	key := probeKey{api: model.API, baseURL: model.BaseURL, apiKey: model.APIKey, id: model.ID}
	if e.results[key] == nil {
		e.results[key] = &probeResult{}
	}
	return e.results[key]
}

func (e *Endpoints) refreshLocked(result *probeResult, model engine.Model, forTurn bool) {
	if result.refreshing {
		return
	}
	result.refreshing = true
	go func() {
		info := probe(context.Background(), model, forTurn)
		e.mu.Lock()
		notify := !result.final() || info != result.info
		*result = probeResult{info: info, at: e.clock.Now(), forTurn: forTurn}
		listeners := e.listeners
		e.mu.Unlock()
		if notify {
			for _, listener := range listeners {
				listener()
			}
		}
	}()
}
