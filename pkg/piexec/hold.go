package piexec

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	// leaseCheckInterval is how soon an owner notices that it has lost its lease, or that the machine has slept.
	leaseCheckInterval = 500 * time.Millisecond
	// stopTimeout bounds the wait for a Pi that has no Turn. It is longer than the supervisor's grace period.
	stopTimeout = 3 * time.Second
)

// hold is the lease and the process of a Session, between Acquire and Release or during a standby.
type hold struct {
	lease *lease
	// pi is nil until Pi is launched.
	pi *sandbox.Process
	// prompted says that Pi has been sent its prompt. A standby has not.
	prompted bool
	// endedCleanly says that Pi has finished cleanly, so the last line of its conversation must be whole.
	endedCleanly bool
	// renewing ends, with the cause, when the lease cannot be renewed.
	renewing     context.Context
	stopRenewing func()
}

// Acquire takes the lease on the Session's conversation.
func (e *Engine) Acquire(session string) error {
	held, err := e.newHold(session)
	if err != nil {
		return err
	}
	e.holds.Store(session, held)
	return nil
}

func (e *Engine) newHold(session string) (*hold, error) {
	files := e.files(session)
	if err := os.MkdirAll(filepath.Dir(files.lease), 0o700); err != nil {
		return nil, err
	}
	lease, err := acquireLease(files, e.options.Host)
	if err != nil {
		return nil, err
	}
	held := &hold{lease: lease}
	held.startRenewing()
	return held, nil
}

// holdOf returns nil if the Session is not acquired.
func (e *Engine) holdOf(session string) *hold {
	value, _ := e.holds.Load(session)
	held, _ := value.(*hold)
	return held
}

// startRenewing renews the lease in the background, until that fails or stopRenewing is called.
func (h *hold) startRenewing() {
	ctx, cancel := context.WithCancelCause(context.Background())
	stopped := make(chan struct{})
	h.renewing = ctx
	h.stopRenewing = func() {
		cancel(nil)
		<-stopped
	}
	go func() {
		defer close(stopped)
		cancel(h.lease.renewUntilDone(ctx))
	}()
}

func (l *lease) renewUntilDone(ctx context.Context) error {
	ticker := time.NewTicker(leaseCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if err := l.renew(); err != nil {
				return err
			}
		}
	}
}

// Release checks what the Turn has left of the conversation, and gives up the lease. While any process is left, it
// only renews the lease.
func (e *Engine) Release(ctx context.Context, session, turnUID string) error {
	held := e.holdOf(session)
	if held == nil {
		return e.releaseAfterCrash(ctx, session, turnUID)
	}
	held.stopRenewing()
	if held.pi != nil && !held.prompted {
		held.pi.Close()
		held.pi.WaitGone(stopTimeout)
	}
	if held.pi != nil && !held.pi.IsGone() {
		return leftover(held.lease.path, held.lease.OwnerID)
	}

	var checkpointErr error
	if held.prompted && held.lease.renew() == nil { // If the lease is lost, the conversation belongs to its new owner.
		checkpointErr = e.checkpoint(ctx, session, turnUID, held.endedCleanly)
	}
	e.holds.Delete(session)
	releaseErr := held.lease.release()
	if checkpointErr != nil {
		return checkpointErr
	}
	return releaseErr
}

// releaseAfterCrash leaves the dead owner's lease in place, so that the next Turn reports recovering it.
func (e *Engine) releaseAfterCrash(ctx context.Context, session, turnUID string) error {
	files := e.files(session)
	owner, err := readOwner(files, e.options.Host)
	if err != nil {
		return err
	}
	if !owner.usesLock() {
		return nil
	}
	lock, _, err := lockLease(files, e.options.Host)
	if problem.Is(err, reason.SessionBusy) {
		return leftover(files.lease, owner.OwnerID)
	}
	if err != nil {
		return problem.New(reason.CleanupPending, "The node cannot tell whether the Turn's processes are gone: %v.", err)
	}
	defer unlock(lock)
	return e.checkpoint(ctx, session, turnUID, false)
}

// leftover renews a lease whose owner still has processes, and returns the problem that names them.
func leftover(leasePath, ownerID string) error {
	_ = renewLease(leasePath, ownerID) // The processes have been told to stop, whether or not the lease is lost.
	return engine.Leftover(sandbox.Names(sandbox.Remaining(ownerID)))
}
