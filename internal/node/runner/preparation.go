package runner

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
)

// After a failure a preparation rests, for twice as long each time.
const (
	firstRest = 2 * time.Second
	maxRest   = 5 * time.Minute
)

// Order is a Session that has yet to get its work directory: from Contents, as a fork, or from the
// parent that waits for it.
type Order struct {
	Key     types.NamespacedName
	Session string
	Engine  string
	// Revision tells orders for the same Session apart. A new one is tried at once.
	Revision string

	Contents workspace.Contents
	Sandbox  workspace.Config

	Fork      *engine.Fork
	SourceKey types.NamespacedName

	IsChild bool
	// copyOf is the id of the parent of a child that gets a copy.
	copyOf string
}

// preparation is an Order in progress, or one that has failed. The Runner's mutex guards it.
type preparation struct {
	Order
	// stop is nil between attempts.
	stop context.CancelFunc
	// state is what the Session shows.
	state   *engine.Error
	rest    time.Duration
	retryAt time.Time
}

// Furnished reports whether a Session has been given its work directory. One that has run a Turn is
// never given another, since an empty one would hide the loss of the first.
func (r *Runner) Furnished(ctx context.Context, session string) (bool, error) {
	if layout, err := r.Workspaces.Layout(session); layout != nil || err != nil {
		return err == nil, err
	}
	return r.Log.HasTurns(ctx, session)
}

// Furnish works on the order, and says how that stands unless it is done. It has to be called again
// until then. While a fork is under way no further Turn of its source starts.
func (r *Runner) Furnish(ctx context.Context, order Order) *engine.Error {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.preparations[order.Session]
	switch {
	case p != nil && p.stop != nil:
		if p.Revision != order.Revision {
			p.stop()
		}
		return p.state
	case p != nil && p.Revision == order.Revision && time.Now().Before(p.retryAt):
		return p.state
	case p == nil || p.Revision != order.Revision:
		p = &preparation{}
	}
	if layout, err := r.Workspaces.Layout(order.Session); layout != nil || err != nil {
		return problemOf(err)
	}
	if problem := r.refusal(order.Key, order.Session, order.Engine); problem != nil {
		return problem
	}
	if order.IsChild {
		child := r.children[order.Key]
		if child == nil {
			return ErrUnwanted
		}
		if order.Sandbox, order.copyOf = child.Parent.Sandbox, child.Parent.Turn.Session; child.Files != v1alpha1.FilesCopy {
			return problemOf(r.Workspaces.Workspace(order.Session, order.Sandbox).ProvisionShared(workspace.Shared{Owner: order.copyOf, ReadOnly: child.Files == v1alpha1.FilesRead}))
		}
	} else if order.Fork == nil && order.Contents.Empty() {
		err := r.Workspaces.Workspace(order.Session, order.Sandbox).Provision(ctx, order.Contents, nil)
		if err == nil {
			r.giveSeat(order.Key, order.Session, order.Engine)
		}
		return problemOf(err)
	}

	p.Order, p.state = order, engine.Errorf(reason.WorkspacePending, "The workspace is being prepared.")
	if order.Fork != nil {
		p.state = engine.Errorf(reason.ForkPending, "The Session is being copied from Session %q. That waits until its source is idle.", order.SourceKey.Name)
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	r.preparations[order.Session] = p
	r.running.Go(func() { r.prepare(ctx, p) })
	return p.state
}

func (r *Runner) prepare(ctx context.Context, p *preparation) {
	attempt := r.fill
	if p.Fork != nil {
		attempt = r.fork
	} else if p.IsChild {
		attempt = r.branch
	}
	failure, changes := attempt(ctx, p), []Change{{Session: p.Key}, {Session: p.SourceKey}}

	r.mu.Lock()
	if failure == nil || ctx.Err() != nil {
		delete(r.preparations, p.Session)
	}
	p.stop()
	p.stop, p.state, p.rest = nil, failure, min(max(2*p.rest, firstRest), maxRest)
	p.retryAt = time.Now().Add(p.rest)
	if failure == nil && !p.IsChild {
		r.giveSeat(p.Key, p.Session, p.Engine)
	}
	r.mu.Unlock()
	for _, change := range changes {
		r.notify(change)
	}
}

func (r *Runner) fill(ctx context.Context, p *preparation) *engine.Error {
	err := r.Workspaces.Workspace(p.Session, p.Sandbox).Provision(ctx, p.Contents, func(step string) {
		r.mu.Lock()
		p.state = engine.Errorf(reason.WorkspacePending, "%s.", step)
		r.mu.Unlock()
		r.notify(Change{Session: p.Key, Within: ProgressInterval})
	})
	if err == nil {
		return nil
	}
	return engine.Errorf(reason.WorkspaceFailed, "The workspace could not be prepared, and that is retried. %s", redact.New(p.Sandbox.Secrets...).String(err.Error()))
}

func (r *Runner) branch(ctx context.Context, p *preparation) *engine.Error {
	if err := r.Workspaces.Workspace(p.Session, p.Sandbox).ProvisionCopy(ctx, p.copyOf); err != nil {
		return engine.Errorf(reason.WorkspaceFailed, "The parent's work directory could not be copied: %v.", err)
	}
	return nil
}

func (r *Runner) fork(ctx context.Context, p *preparation) (failure *engine.Error) {
	fork, target := *p.Fork, r.Workspaces.Workspace(p.Session, workspace.Config{})
	fork.WorkDir, failure = target.Dir(), errClosed
	persist(ctx.Done(), func() bool {
		r.mu.Lock()
		busy, deleted := r.runs[fork.Source] != nil, r.wasDeleted(fork.Source)
		r.mu.Unlock()
		switch {
		case deleted:
			failure = engine.Errorf(reason.SessionNotFound, "Session %q, which this one is to be forked from, was deleted.", p.SourceKey.Name)
		case busy:
			return false
		default:
			r.unseat(fork.Source, nil)
			if failure = problemOf(r.Engines[p.Engine].Fork(ctx, fork, func() error { return target.CopyFrom(ctx, fork.Source) })); failure == nil {
				failure = problemOf(target.CompleteCopy(fork.Source))
			}
		}
		return failure == nil || failure.Reason != reason.SessionBusy
	})
	return failure
}

// underWay returns an attempt that the filter picks. The caller holds the mutex.
func (r *Runner) underWay(picks func(*preparation) bool) *preparation {
	for _, p := range r.preparations {
		if p.stop != nil && picks(p) {
			return p
		}
	}
	return nil
}

// forkFrom returns a fork that needs this Session to stay idle. The caller holds the mutex.
func (r *Runner) forkFrom(source string) *preparation {
	return r.underWay(func(p *preparation) bool { return p.Fork != nil && p.Fork.Source == source })
}
