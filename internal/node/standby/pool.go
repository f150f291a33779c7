// Package standby starts the engine of a Session's next Turn ahead of time, so that the Turn need not wait for the start.
//
// A Session may have a standby from when it becomes idle until its next Turn, until its timeout, or until Sessions that became
// idle later take its place.
package standby

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	// DefaultSize bounds the memory that idle Sessions hold, at about 110 MB each.
	DefaultSize = 4
	// DefaultTimeout is how long an idle Session keeps its standby.
	DefaultTimeout = 5 * time.Minute

	// fitTimeout bounds the check of a standby by a Turn, for which a reconciler waits. A Turn that gets no answer starts afresh.
	fitTimeout = 5 * time.Second
)

// errTaken ends an entry but leaves its standby running, for a Turn.
var errTaken = errors.New("a Turn has come")

// Options configure a Pool.
type Options struct {
	// Size is how many Sessions have a standby at once. Zero turns standbys off.
	Size    int
	Timeout time.Duration
	// StopTimeout is how long a discarded standby gets to end.
	StopTimeout time.Duration
	Clock       clock.WithDelayedExecution

	// Input returns what the engine would get for the plan, with the token as the model's key.
	Input func(planned plan.Plan, token string) (engine.Turn, error)
	// AwaitQuiet returns nil when the node has processor time to spare. A start takes a whole core.
	AwaitQuiet func(context.Context) error
}

// Pool has the standbys of a node. It is safe for concurrent use.
type Pool struct {
	options Options
	// launching is held by the standby that is starting, so that only one starts at a time.
	launching chan struct{}

	mu sync.Mutex
	// entries are in the order in which their Sessions became idle.
	entries []*entry
	closed  bool
}

// NewPool returns an empty Pool.
func NewPool(options Options) *Pool {
	return &Pool{options: options, launching: make(chan struct{}, 1)}
}

// Add lets a Session have a standby, if its engine gains from one. The standby starts once SetPlan has said how.
// The caller must still hold the Session, so that the next Turn is certain to find the entry.
func (p *Pool) Add(session string, candidate engine.Engine) {
	starter, startsSlowly := candidate.(engine.SlowStarter)
	p.mu.Lock()
	defer p.mu.Unlock()
	if !startsSlowly || p.options.Size == 0 || p.closed || p.find(session) != nil {
		return
	}
	e := &entry{
		pool:      p,
		session:   session,
		starter:   starter,
		token:     relay.NewToken(),
		replanned: make(chan struct{}, 1),
		done:      make(chan struct{}),
	}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	p.entries = append(p.entries, e)
	p.evict()
	timer := p.options.Clock.AfterFunc(p.options.Timeout, func() { e.cancel(nil) })
	go func() {
		defer timer.Stop()
		e.run()
	}()
}

// SetPlan says how a Session's next Turn would run, or with nil that none could. A standby that no longer fits is replaced.
func (p *Pool) SetPlan(session string, planned *plan.Plan) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e := p.find(session)
	if e == nil {
		return
	}
	e.plan = planned
	p.evict()
	select {
	case e.replanned <- struct{}{}:
	default:
	}
}

// Take gives the Session's standby to a Turn, in place of Engine.Acquire, and returns the input to run the Turn with.
// It discards a standby that would not do exactly what a fresh start does.
func (p *Pool) Take(ctx context.Context, planned plan.Plan) (_ engine.Turn, taken bool) {
	e := p.end(planned.Turn.Session, errTaken)
	if e == nil || e.standby == nil {
		return engine.Turn{}, false
	}
	ctx, cancel := context.WithTimeout(ctx, fitTimeout)
	defer cancel()
	input, err := p.options.Input(planned, e.token)
	if err != nil || !e.standby.Take(ctx, input) {
		e.discard()
		return engine.Turn{}, false
	}
	return input, true
}

// Remove ends the Session's standby, and returns when the standby has let go of the Session.
func (p *Pool) Remove(session string) { p.end(session, nil) }

// Close begins to end all standbys, and lets no more start.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, e := range p.entries {
		e.cancel(nil)
	}
}

// Wait returns when the standbys of a closed Pool have ended.
func (p *Pool) Wait() {
	p.mu.Lock()
	entries := slices.Clone(p.entries)
	p.mu.Unlock()
	for _, e := range entries {
		<-e.done
	}
}

// end cancels the Session's entry, if it has one, and returns the entry once its goroutine has ended.
func (p *Pool) end(session string, cause error) *entry {
	p.mu.Lock()
	e := p.find(session)
	p.mu.Unlock()
	if e != nil {
		e.cancel(cause)
		<-e.done
	}
	return e
}

func (p *Pool) forget(e *entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.entries = slices.DeleteFunc(p.entries, func(other *entry) bool { return other == e })
}

// The caller of the remaining methods holds the lock.

func (p *Pool) find(session string) *entry {
	for _, e := range p.entries {
		if e.session == session {
			return e
		}
	}
	return nil
}

// evict keeps the newest entries. Those without a plan are counted apart, because they may never need a standby.
func (p *Pool) evict() {
	var withPlan, withoutPlan []*entry
	for _, e := range p.entries {
		if e.plan != nil {
			withPlan = append(withPlan, e)
		} else {
			withoutPlan = append(withoutPlan, e)
		}
	}
	for _, group := range [][]*entry{withPlan, withoutPlan} {
		excess := max(len(group)-p.options.Size, 0)
		for _, e := range group[:excess] {
			e.cancel(nil)
		}
	}
}
