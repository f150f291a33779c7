package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/piloop/piloop/internal/node/await"
)

// rememberRemovedFor outlasts any reconcile or request that began before a Session was deleted, and could bring its files back.
const rememberRemovedFor = 6 * time.Hour

// Table has the state of each Session on a node, by the Session's id. It is safe for concurrent use.
type Table struct {
	clock clock.WithDelayedExecution
	// ctx is the parent of every Session's context. Stop ends it.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	changed await.Signal

	mu sync.Mutex
	// sessions leaves out those that are Idle, with nothing to remember.
	sessions map[string]*session
	draining bool
	closed   bool
}

// NewTable returns a Table in which every Session is Idle.
func NewTable(clock clock.WithDelayedExecution) *Table {
	t := &Table{clock: clock, sessions: map[string]*session{}}
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	return t
}

// Snapshot is a Session's state at one moment.
type Snapshot struct {
	State State
	// Turn is set while the state is Running or CleaningUp.
	Turn      Turn
	Uploading bool
	Deleted   bool
	// RemovalErr is the last failure while the state is Removing.
	RemovalErr error
}

// Snapshot returns the state of a Session.
func (t *Table) Snapshot(id string) Snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	if s == nil {
		return Snapshot{State: Idle}
	}
	return Snapshot{State: s.state, Turn: s.turn, Uploading: s.uploads > 0, Deleted: s.deleted, RemovalErr: s.removalErr}
}

// Count returns how many Sessions are in one of the states.
func (t *Table) Count(states ...State) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.count(states...)
}

func (t *Table) count(states ...State) (sessions int) {
	for _, s := range t.sessions {
		if slices.Contains(states, s.state) {
			sessions++
		}
	}
	return sessions
}

// update runs change on a Session, under the lock, and wakes whoever waits for a state.
func (t *Table) update(id string, change func(*session)) {
	defer t.changed.Notify()
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.sessions[id]
	if s == nil {
		s = &session{state: Idle}
		s.ctx, s.cancel = context.WithCancelCause(t.ctx)
		t.sessions[id] = s
	}
	change(s)
	if !s.inUse() && !s.deleted {
		s.cancel(nil)
		delete(t.sessions, id)
	}
}

// begin is update for new work, which start may refuse. It returns the context for that work.
func (t *Table) begin(id string, start func(*session) error) (ctx context.Context, err error) {
	t.update(id, func(s *session) {
		if s.deleted {
			err = ErrDeleted
			return
		}
		ctx = s.ctx
		err = start(s)
	})
	return ctx, err
}

// forgetLater drops a removed Session once nothing can ask about it any more.
func (t *Table) forgetLater(id string) {
	t.clock.AfterFunc(rememberRemovedFor, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.sessions, id)
	})
}
