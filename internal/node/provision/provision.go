// Package provision gives new Sessions their work directories. It works in the background, and retries what fails.
package provision

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/diskguard"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/node/standby"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
)

// maxEnsureWait is how long Ensure waits for an attempt that has just begun. Making an empty directory takes less than this, and so
// is not shown as pending.
const maxEnsureWait = 250 * time.Millisecond

// Provisioner is safe for concurrent use.
type Provisioner struct {
	Workspaces *workspace.Store
	Disk       *diskguard.Guard
	Sessions   *session.Table
	Standbys   *standby.Pool
	Changes    *change.Feed
	Clock      clock.PassiveClock

	mu sync.Mutex
	// attempts are by Session id. Those that have succeeded stay, so that a late Ensure does not begin again.
	attempts map[string]*attempts
}

// attempts are those at one revision of a Request. The Provisioner's lock guards them.
type attempts struct {
	revision string
	backoff  wait.Backoff
	// problem is what the Session shows: the present step, or the last failure. It is nil after a success.
	problem error

	// cancel is set while an attempt runs, and retryAt between attempts.
	cancel  context.CancelFunc
	retryAt time.Time
	// doneOrSlow ends with the latest attempt, or maxEnsureWait after that began.
	doneOrSlow context.Context
}

func (a *attempts) running() bool { return a.cancel != nil }

// Ensure is for a Session that has no work directory. It starts an attempt if one is due, and returns nil once an attempt has
// succeeded. Until then it returns the problem to show, and publishes a change whenever it should be called again.
func (p *Provisioner) Ensure(request Request) error {
	if err := p.checkUploads(request); err != nil {
		return err
	}
	if a := p.snapshot(request.SessionID); a.problem != nil && !a.running() {
		if err := p.Disk.CheckRoom(); err != nil {
			return err
		}
	}
	doneOrSlow, err := p.startIfDue(request)
	if err != nil {
		return err
	}
	<-doneOrSlow.Done()

	a := p.snapshot(request.SessionID)
	if a.problem != nil && !a.running() { // Wake the reconcilers when the retry is due.
		p.Changes.Publish(change.Change{Session: request.Key, Delay: a.retryAt.Sub(p.Clock.Now())})
	}
	return a.problem
}

// Forget drops what is known of a Session that is being removed.
func (p *Provisioner) Forget(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.attempts, id)
}

func (p *Provisioner) snapshot(id string) attempts {
	p.mu.Lock()
	defer p.mu.Unlock()
	if a := p.attempts[id]; a != nil {
		return *a
	}
	return attempts{problem: session.ErrDeleted}
}

// startIfDue returns the doneOrSlow context of the Session's latest attempt.
func (p *Provisioner) startIfDue(request Request) (doneOrSlow context.Context, err error) {
	revision := request.revision()
	p.mu.Lock()
	defer p.mu.Unlock()
	a := p.attempts[request.SessionID]
	switch {
	case a == nil:
		return p.start(request, &attempts{revision: revision, backoff: request.backoff()})
	case a.problem == nil: // An attempt has succeeded.
	case a.revision != revision && a.running():
		a.cancel() // The end of the attempt publishes a change, and the new revision is tried then.
	case a.revision != revision:
		return p.start(request, &attempts{revision: revision, backoff: request.backoff()})
	case !a.running() && !p.Clock.Now().Before(a.retryAt):
		return p.start(request, a)
	}
	return a.doneOrSlow, nil
}

// start begins an attempt. The caller holds the lock.
func (p *Provisioner) start(request Request, a *attempts) (doneOrSlow context.Context, err error) {
	ctx, err := p.Sessions.BeginProvisioning(request.SessionID, request.Child != nil)
	if err != nil {
		return nil, err
	}
	if request.Fork != nil { // Before Ensure returns, so that the source's next Turn cannot get ahead of the fork.
		p.Sessions.AddFork(request.Fork.SourceID, request.Key.Name)
	}
	if p.attempts == nil {
		p.attempts = map[string]*attempts{}
	}
	p.attempts[request.SessionID] = a

	doneOrSlow, markDone := context.WithTimeout(context.Background(), maxEnsureWait)
	ctx, a.cancel = context.WithCancel(ctx)
	a.doneOrSlow = doneOrSlow
	a.problem = request.pending()
	go func() {
		defer markDone()
		p.attempt(ctx, request, a)
	}()
	return doneOrSlow, nil
}

func (p *Provisioner) attempt(ctx context.Context, request Request, a *attempts) {
	err := p.createOnWatchedDisk(ctx, request, func(step error) {
		p.mu.Lock()
		a.problem = step
		p.mu.Unlock()
		p.Changes.Publish(change.Change{Session: request.Key, Delay: change.ProgressInterval})
	})
	if err == nil && request.Child == nil { // A child's only Turn is waiting already.
		p.Standbys.Add(request.SessionID, request.Engine)
	}

	p.mu.Lock()
	if err != nil && ctx.Err() != nil { // It was cancelled, which is no failure to show or to back off from.
		a.retryAt = p.Clock.Now()
	} else {
		a.problem = problem.OrStorageFailed(err)
		a.retryAt = p.Clock.Now().Add(a.backoff.Step())
	}
	a.cancel()
	a.cancel = nil
	p.Sessions.ReturnToIdle(request.SessionID)
	p.mu.Unlock()

	p.Changes.Publish(change.Change{Session: request.Key})
	if request.Fork != nil {
		p.Sessions.RemoveFork(request.Fork.SourceID, request.Key.Name)
		p.Changes.Publish(change.Change{Session: request.Fork.SourceKey})
	}
}
