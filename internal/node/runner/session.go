package runner

import (
	"cmp"
	"context"
	"io"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// deletionMemory outlasts any reconcile or upload that began before a Session was deleted.
const deletionMemory = 6 * time.Hour

// ErrSessionDeleted is the outcome of a Turn whose Session is deleted.
var ErrSessionDeleted = engine.Errorf(reason.Cancelled, "The Turn's Session was deleted.")

// ErrSessionLost is the state of a Session that once had a work directory on this node, and of which
// the node knows nothing. To furnish it again would hide that.
var ErrSessionLost = engine.Errorf(reason.ResumeRefused,
	"The node has lost the Session's files and events, as when its disk is replaced. Restore its data directory, or create another Session.")

// SessionState is what the node knows of a Session.
type SessionState struct {
	Running bool
	// Leftover names the processes of its last Turn, while they outlast it.
	Leftover   string
	Totals     events.Totals
	Continuity engine.Continuity
	Layout     *workspace.Layout
	WorkDir    string
}

// Session returns the state of a Session.
func (r *Runner) Session(ctx context.Context, session, engineName string) (state SessionState, err error) {
	var current events.Turn
	if run := r.runOf(session); run != nil {
		current = run.recorder.snapshot()
		state.Running, state.Leftover = current.FirstSeq != 0 && !current.Finished(), current.Leftover
	}
	if state.Totals, err = r.Log.SessionTotals(ctx, session, current.UID); err != nil {
		return state, err
	}
	state.Totals = state.Totals.Plus(current.Totals)
	files, layout, err := r.Workspaces.Open(session, workspace.Config{})
	if state.Layout, state.WorkDir = layout, files.Dir(); err != nil {
		return state, err
	}
	if known := r.Engines[engineName]; known != nil {
		state.Continuity, err = known.Continuity(ctx, session, state.WorkDir)
	}
	return state, err
}

// Started returns when the Turn that holds the Session has started, or zero if none does.
func (r *Runner) Started(session string) (started time.Time) {
	if run := r.runOf(session); run != nil {
		started = run.recorder.snapshot().StartedAt
	}
	return started
}

// Receive stores the upload of a Session's repository.
func (r *Runner) Receive(ctx context.Context, key types.NamespacedName, session, repository string, body io.Reader) error {
	err := r.Workspaces.Workspace(session, workspace.Config{}).Receive(ctx, repository, body)
	r.mu.Lock()
	deleted := r.wasDeleted(session)
	r.mu.Unlock()
	if deleted { // Perhaps before the upload had made its directory.
		return cmp.Or[error](r.Workspaces.Delete(session), ErrSessionDeleted)
	}
	r.notify(Change{Session: key})
	return err
}

// DeleteSession stops all work in the Session. Once there is none, it removes the Session's files
// and events. Until then it says what it waits for.
func (r *Runner) DeleteSession(session string) *engine.Error {
	if r.condemn(session) {
		return engine.Errorf(reason.SessionBusy, "The Session is being deleted. That waits for the work in it to end.")
	}
	r.unseat(session, nil)
	var err error
	for _, each := range r.Engines {
		err = cmp.Or(err, each.Delete(session))
	}
	if err == nil {
		err = r.Workspaces.Delete(session)
	}
	if err == nil {
		err = r.Log.DeleteSession(session)
	}
	if problem := problemOf(err); problem == nil || problem.Reason == reason.SessionBusy {
		return problem
	}
	return engine.Errorf(reason.StorageFailed, "The Session's files could not be removed: %v. Repair that on the node; the deletion is retried.", err)
}

// wasDeleted is for a caller who holds the mutex.
func (r *Runner) wasDeleted(session string) bool { return !r.deleted[session].IsZero() }

// condemn lets no further work begin in the Session, and reports whether some is still ending.
func (r *Runner) condemn(session string) (busy bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.deleted, func(_ string, when time.Time) bool { return time.Since(when) > deletionMemory })
	r.deleted[session] = time.Now()
	run, preparing := r.runs[session], r.underWay(func(p *preparation) bool { return p.Session == session })
	if run != nil {
		run.stop(ErrSessionDeleted)
	}
	if preparing != nil {
		preparing.stop()
	} else {
		delete(r.preparations, session)
	}
	return run != nil || preparing != nil || r.forkFrom(session) != nil
}
