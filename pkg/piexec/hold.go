package piexec

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
)

// leaseCheckInterval is how soon an owner notices that it has lost its lease, or has been asleep.
const leaseCheckInterval = 500 * time.Millisecond

// abandonPatience outlasts the grace that a supervisor gives.
const abandonPatience = 3 * time.Second

// hold is all that the engine has of a Session between Acquire and Release.
type hold struct {
	lease *lease
	child *sandbox.Process
	// prompted says that the child has been sent its prompt. A standby has not.
	prompted bool
	// settled says that Pi ended in order, and so has torn no line.
	settled bool
	// kept ends, with the cause, when the lease cannot be renewed.
	kept        context.Context
	stopKeeping func()
}

// Acquire takes the lease on the Session's conversation.
func (e *Engine) Acquire(session string) error {
	held, err := e.take(session)
	if err == nil {
		e.holds.Store(session, held)
	}
	return err
}

func (e *Engine) take(session string) (*hold, error) {
	files := e.files(session)
	if err := os.MkdirAll(filepath.Dir(files.lease), 0o700); err != nil {
		return nil, err
	}
	lease, err := acquireLease(files, e.options.Host)
	if err != nil {
		return nil, err
	}
	held := &hold{lease: lease}
	held.keep()
	return held, nil
}

func (e *Engine) holdOf(session string) *hold {
	held, _ := e.holds.Load(session)
	hold, _ := held.(*hold)
	return hold
}

// keep renews the lease in the background, until that fails or stopKeeping is called.
func (h *hold) keep() {
	var lose context.CancelCauseFunc
	h.kept, lose = context.WithCancelCause(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(leaseCheckInterval); h.kept.Err() == nil; {
			select {
			case <-h.kept.Done():
			case <-ticks:
				if err := renew(h.lease.path, h.lease.OwnerID); err != nil {
					lose(err)
				}
			}
		}
	}()
	h.stopKeeping = func() {
		lose(nil)
		<-stopped
	}
}

// Release checks what the Turn has left of the conversation, and gives up the lease. While any
// process is left it only renews the lease.
func (e *Engine) Release(ctx context.Context, session, turnUID string) error {
	held := e.holdOf(session)
	if held == nil {
		return e.releaseAfterCrash(ctx, session, turnUID)
	}
	held.stopKeeping()
	if held.child != nil && !held.prompted {
		held.child.Close()
		select {
		case <-held.child.Gone():
		case <-time.After(abandonPatience):
		}
	}
	if held.child != nil && !held.child.IsGone() {
		return stillThere(held.lease.path, held.lease.OwnerID)
	}
	var err error
	if held.prompted && renew(held.lease.path, held.lease.OwnerID) == nil { // Else the file is another's to write.
		err = e.checkpoint(ctx, session, turnUID, held.settled)
	}
	e.holds.Delete(session)
	return cmp.Or(err, held.lease.release())
}

// releaseAfterCrash leaves the dead lease in place, so that the next Turn tells of recovering it.
func (e *Engine) releaseAfterCrash(ctx context.Context, session, turnUID string) error {
	files := e.files(session)
	owner, err := readOwner(files, e.options.Host)
	if !owner.locks() {
		return err
	}
	lock, _, err := lockLease(files, e.options.Host)
	if _, busy := errors.AsType[*engine.Error](err); busy {
		return stillThere(files.lease, owner.OwnerID)
	}
	if err != nil {
		return engine.Errorf(reason.CleanupPending, "The node cannot tell whether the Turn's processes are gone: %v.", err)
	}
	return cmp.Or(e.checkpoint(ctx, session, turnUID, false), unlock(lock))
}

// stillThere names what is left of the tree of a lease's owner.
func stillThere(leasePath, owner string) error {
	_ = renew(leasePath, owner) // Lost or not, the tree has been told to go.
	return engine.Leftover(sandbox.Names(sandbox.Remaining(owner)))
}
