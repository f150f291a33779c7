package runner

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/engine"
)

var (
	errClosed   = engine.Errorf(reason.WaitingForNode, "The node agent has been stopped. The Turn runs once it is started again.")
	errDraining = engine.Errorf(reason.NodeDraining, "The node agent is stopping, and starts nothing new. The Turn runs once it is started again.")
	errShutDown = engine.Errorf(reason.Interrupted, "The node agent was stopped while the Turn ran. Send another Turn to go on.")
)

// closedTo says why the Session or Turn with this name cannot begin. A running Turn may need children to
// finish, so those begin while the node drains. The caller holds the mutex.
func (r *Runner) closedTo(key types.NamespacedName) *engine.Error {
	switch {
	case r.draining.Err() != nil && (r.closed || r.children[key] == nil):
		return errDraining
	case r.closed:
		return errClosed
	}
	return nil
}

// CloseIfIdle keeps any further Turn from starting, unless one is running or about to.
func (r *Runner) CloseIfIdle() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = r.closed || len(r.slots.line)+r.unfinished() == 0 && r.underWay(func(*preparation) bool { return true }) == nil
	return r.closed
}

// Draining ends when Drain is called.
func (r *Runner) Draining() context.Context { return r.draining }

// Drain starts nothing new, and returns when no Turn runs or the context ends.
func (r *Runner) Drain(ctx context.Context) {
	r.mu.Lock()
	r.beginDrain()
	r.mu.Unlock()
	persist(ctx.Done(), func() bool { return r.Running() == 0 })
}

// Close interrupts the running Turns, waits for them, and starts no more.
func (r *Runner) Close() {
	r.mu.Lock()
	r.closed = true
	for _, run := range r.runs {
		run.stop(errShutDown)
	}
	for _, s := range r.seats {
		s.end(nil)
	}
	for _, p := range r.preparations {
		if p.stop != nil {
			p.stop()
		}
	}
	r.mu.Unlock()
	r.close.Do(func() { close(r.closing) })
	r.running.Wait()
	_ = r.Relay.Close() // No token is valid any more.
}
