package session

import (
	"context"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

var (
	errClosed   = problem.New(reason.WaitingForNode, "The node agent has been stopped. The Turn runs once it is started again.")
	errDraining = problem.New(reason.NodeDraining,
		"The node agent is stopping, and starts nothing new. The Turn runs once it is started again.")
	errNodeShutDown = problem.New(reason.Interrupted, "The node agent was stopped while the Turn ran. Send another Turn to go on.")
)

// CheckOpen says why the node begins no new work.
func (t *Table) CheckOpen(isChild bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checkOpen(isChild)
}

func (t *Table) checkOpen(isChild bool) error {
	switch {
	case t.closed && t.draining:
		return errDraining
	case t.closed:
		return errClosed
	case t.draining && !isChild: // A running Turn may need its children in order to finish.
		return errDraining
	}
	return nil
}

// Drain refuses new work, other than that of children.
func (t *Table) Drain() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.draining = true
}

// AwaitNoTurns returns when no Turn runs, or when the context ends.
func (t *Table) AwaitNoTurns(ctx context.Context) {
	_ = t.changed.Until(ctx, func() bool { return t.Count(Running) == 0 }) // The caller stops what is left.
}

// CloseIfIdle refuses all new work from now on, unless some is in progress. It reports whether the Table is closed.
func (t *Table) CloseIfIdle() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.count(Running, Provisioning) == 0 {
		t.closed = true
	}
	return t.closed
}

// Context ends when Stop is called.
func (t *Table) Context() context.Context { return t.ctx }

// Stop refuses all new work, interrupts the work in progress, and waits for it to end.
func (t *Table) Stop() {
	t.mu.Lock()
	t.closed = true
	t.cancel(errNodeShutDown)
	t.mu.Unlock()
	_ = t.changed.Until(context.Background(), func() bool { // The context never ends.
		return t.Count(Provisioning, Running, CleaningUp, Copying, Removing) == 0
	})
}
