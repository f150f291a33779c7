package standby

import (
	"context"
	"errors"
	"time"

	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/pkg/engine"
)

// launchTime is about how long an engine takes to start. It gives no sign when it is ready.
const launchTime = 500 * time.Millisecond

// entry is one idle Session in the Pool. Its goroutine keeps a standby that fits the Session's plan.
type entry struct {
	pool    *Pool
	session string
	starter engine.SlowStarter
	// token is the standby's key for the relay. It is not valid until a Turn has taken the standby.
	token string

	ctx       context.Context
	cancel    context.CancelCauseFunc
	replanned chan struct{}
	// done is closed when the goroutine has ended.
	done chan struct{}

	// plan is guarded by the Pool's lock.
	plan *plan.Plan
	// standby belongs to the goroutine until done is closed. After that it is nil, unless a Turn has come for it.
	standby engine.Standby
}

func (e *entry) run() {
	defer close(e.done)
	defer e.pool.forget(e)
	for e.ctx.Err() == nil {
		e.discardIfStale()
		if e.standby == nil {
			e.launch()
		}
		var gone <-chan struct{}
		if e.standby != nil {
			gone = e.standby.Gone()
		}
		select {
		case <-gone: // It has failed, or has lost its lease. Another would do no better.
			e.cancel(nil)
		case <-e.replanned:
		case <-e.ctx.Done():
		}
	}
	if !errors.Is(context.Cause(e.ctx), errTaken) {
		e.discard()
	}
}

func (e *entry) currentPlan() *plan.Plan {
	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	return e.plan
}

// input returns what the Session's next Turn would give its engine, if such a Turn could run.
func (e *entry) input() (_ engine.Turn, canRun bool) {
	planned := e.currentPlan()
	if planned == nil {
		return engine.Turn{}, false
	}
	input, err := e.pool.options.Input(*planned, e.token)
	return input, err == nil
}

func (e *entry) discardIfStale() {
	if e.standby == nil {
		return
	}
	input, canRun := e.input()
	fits := canRun && e.standby.Fits(e.ctx, input)
	if !fits && e.ctx.Err() == nil { // A Turn that has interrupted this check repeats it in Take.
		e.discard()
	}
}

// launch starts a standby once no other is starting and the node is quiet.
func (e *entry) launch() {
	pool := e.pool
	if e.currentPlan() == nil {
		return
	}
	select {
	case pool.launching <- struct{}{}:
	case <-e.ctx.Done():
		return
	}
	letNextLaunch := func() { <-pool.launching }
	if pool.options.AwaitQuiet(e.ctx) == nil && e.ctx.Err() == nil {
		e.prepare()
	}
	if e.standby == nil {
		letNextLaunch()
	} else {
		pool.options.Clock.AfterFunc(launchTime, letNextLaunch)
	}
}

func (e *entry) prepare() {
	input, canRun := e.input()
	if !canRun {
		return
	}
	standby, err := e.starter.Prepare(e.ctx, input)
	if err != nil {
		e.cancel(nil) // The next Turn meets the same failure, and reports it.
		return
	}
	e.standby = standby
}

// discard returns when the standby is gone, or has had its time to go. Until it is gone, it holds the Session's lease.
func (e *entry) discard() {
	if e.standby == nil {
		return
	}
	e.standby.Discard()
	timer := e.pool.options.Clock.NewTimer(e.pool.options.StopTimeout)
	defer timer.Stop()
	select {
	case <-e.standby.Gone():
	case <-timer.C():
	}
	e.standby = nil
}
