// Package provision gives new Sessions their work directories. It works in the background, and retries what fails.
package provision

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/clock"

	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/node/standby"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
)

// quickTime is how long Ensure waits for an attempt that has just begun. Making an empty directory takes less than this, and so
// is not shown as pending.
const quickTime = 250 * time.Millisecond

// retryBackoff spaces out the attempts after a failure.
var retryBackoff = wait.Backoff{Duration: 2 * time.Second, Factor: 2, Cap: 5 * time.Minute, Steps: math.MaxInt}

// Provisioner is safe for concurrent use.
type Provisioner struct {
	Workspaces *workspace.Store
	Sessions   *session.Table
	Standbys   *standby.Pool
	Changes    *change.Feed
	Clock      clock.PassiveClock

	mu sync.Mutex
	// jobs are by Session id. One that has succeeded stays, so that a late Ensure does not begin again.
	jobs map[string]*job
}

// job is the attempts at one revision of a Request. The Provisioner's lock guards it.
type job struct {
	revision string
	backoff  wait.Backoff
	// status is the problem that the Session shows: the present step, or the last failure. It is nil after success.
	status error

	// cancel is set while an attempt runs, and retryAt between attempts.
	cancel  context.CancelFunc
	retryAt time.Time
	// quick ends with the latest attempt, or quickTime after that began.
	quick context.Context
}

// Ensure is for a Session that has no work directory. It starts an attempt if one is due, and returns nil once an attempt has
// succeeded. Until then it returns the problem to show, and publishes a change whenever it should be called again.
func (p *Provisioner) Ensure(request Request) error {
	if err := p.checkUploads(request); err != nil {
		return err
	}
	quick, err := p.startIfDue(request)
	if err != nil {
		return err
	}
	<-quick.Done()

	j := p.snapshot(request.Session)
	if j.status != nil && j.cancel == nil {
		p.Changes.Publish(change.Change{Session: request.Key, Delay: j.retryAt.Sub(p.Clock.Now())})
	}
	return j.status
}

// Forget drops what is known of a Session that has been removed.
func (p *Provisioner) Forget(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.jobs, id)
}

func (p *Provisioner) snapshot(id string) job {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.jobs[id]; j != nil {
		return *j
	}
	return job{status: session.ErrDeleted}
}

// startIfDue returns the quick context of the Session's latest attempt.
func (p *Provisioner) startIfDue(request Request) (quick context.Context, err error) {
	revision := request.revision()
	p.mu.Lock()
	defer p.mu.Unlock()
	j := p.jobs[request.Session]
	switch {
	case j == nil:
		return p.start(request, &job{revision: revision, backoff: retryBackoff})
	case j.status == nil:
	case j.revision != revision && j.cancel != nil:
		j.cancel() // The end of the attempt publishes a change, and the new revision is tried then.
	case j.revision != revision:
		return p.start(request, &job{revision: revision, backoff: retryBackoff})
	case j.cancel == nil && !p.Clock.Now().Before(j.retryAt):
		return p.start(request, j)
	}
	return j.quick, nil
}

// start begins an attempt. The caller holds the lock.
func (p *Provisioner) start(request Request, j *job) (quick context.Context, err error) {
	ctx, err := p.Sessions.BeginProvisioning(request.Session, request.Child != nil)
	if err != nil {
		return nil, err
	}
	if request.Fork != nil { // Before Ensure returns, so that the source's next Turn cannot get ahead of the fork.
		p.Sessions.AddFork(request.Fork.Source, request.Key.Name)
	}
	if p.jobs == nil {
		p.jobs = map[string]*job{}
	}
	p.jobs[request.Session] = j

	quick, endQuick := context.WithTimeout(context.Background(), quickTime)
	ctx, j.cancel = context.WithCancel(ctx)
	j.quick = quick
	j.status = request.pending()
	go func() {
		defer endQuick()
		p.attempt(ctx, request, j)
	}()
	return quick, nil
}

func (p *Provisioner) attempt(ctx context.Context, request Request, j *job) {
	err := p.create(ctx, request, func(step error) {
		p.mu.Lock()
		j.status = step
		p.mu.Unlock()
		p.Changes.Publish(change.Change{Session: request.Key, Delay: change.ProgressInterval})
	})
	if err == nil && request.Child == nil { // A child's only Turn is waiting already.
		p.Standbys.Add(request.Session, request.Engine)
	}

	p.mu.Lock()
	if err != nil && ctx.Err() != nil { // It was cancelled, which is no failure to show or to back off from.
		j.retryAt = p.Clock.Now()
	} else {
		j.status = problem.OrStorageFailed(err)
		j.retryAt = p.Clock.Now().Add(j.backoff.Step())
	}
	j.cancel()
	j.cancel = nil
	p.Sessions.End(request.Session)
	p.mu.Unlock()

	p.Changes.Publish(change.Change{Session: request.Key})
	if request.Fork != nil {
		p.Sessions.RemoveFork(request.Fork.Source, request.Key.Name)
		p.Changes.Publish(change.Change{Session: request.Fork.SourceKey})
	}
}
