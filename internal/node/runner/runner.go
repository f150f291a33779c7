// Package runner owns the Turns that run on a node, so that no reconciler waits for a model.
package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// DefaultCleanupTimeout is how long a Turn's processes get to end.
	DefaultCleanupTimeout = 10 * time.Second

	// ProgressInterval spaces out the status writes that only show progress.
	ProgressInterval = 500 * time.Millisecond

	// leaseRetryInterval is how often a Turn asks for a lease that another owner has.
	leaseRetryInterval = time.Second
)

// Options configure a Runner.
type Options struct {
	Log        *events.Log
	Engines    map[string]engine.Engine
	Workspaces *workspace.Store
	Relay      *relay.Relay
	Logger     logr.Logger

	MaxTurns       int
	CleanupTimeout time.Duration
	// Standbys is how many idle Sessions have their next Turn's engine started ahead, for StandbyTimeout.
	Standbys       int
	StandbyTimeout time.Duration
}

// Change names a Turn, a Session or both that are worth another look.
type Change struct {
	Turn, Session types.NamespacedName
	// Within is how long the look can wait.
	Within time.Duration
}

// Runner starts, stops and accounts for Turns. It is safe for concurrent use.
type Runner struct {
	Options
	running    sync.WaitGroup
	closing    chan struct{}
	close      sync.Once
	draining   context.Context
	beginDrain context.CancelFunc

	mu           sync.Mutex
	slots        slots
	runs         map[string]*run         // By Session id.
	preparations map[string]*preparation // By Session id.
	deleted      map[string]time.Time    // By Session id, so that a late reconcile cannot bring files back.
	seats        []*seat                 // Oldest first.
	children     map[types.NamespacedName]*awaited
	closed       bool
	listeners    []func(Change)
}

// New returns a Runner, which sees through the Turns that an earlier node agent left unsettled.
func New(ctx context.Context, options Options) (*Runner, error) {
	r := &Runner{
		Options: options, closing: make(chan struct{}), slots: slots{capacity: options.MaxTurns, urgent: map[types.NamespacedName]bool{}},
		runs: map[string]*run{}, preparations: map[string]*preparation{}, deleted: map[string]time.Time{}, children: map[types.NamespacedName]*awaited{},
	}
	r.draining, r.beginDrain = context.WithCancel(context.Background())
	unsettled, err := r.Log.TurnsToRecover(ctx)
	for _, turn := range unsettled {
		err = errors.Join(err, r.adopt(context.WithoutCancel(ctx), turn))
	}
	r.seeThrough(context.WithoutCancel(ctx))
	return r, err
}

// OnChange adds a listener, which must not block or call the Runner.
func (r *Runner) OnChange(listener func(Change)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listeners = append(r.listeners, listener)
}

func (r *Runner) notify(change Change) {
	r.mu.Lock()
	listeners := r.listeners
	r.mu.Unlock()
	for _, listener := range listeners {
		listener(change)
	}
}

// Reserve puts the Turn in line for a slot, and says why it waits if it has none yet. The Turn
// keeps its place until it has run or is withdrawn.
func (r *Runner) Reserve(turn types.NamespacedName) *engine.Error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if problem := r.closedTo(turn); problem != nil {
		return problem
	}
	if !r.slots.join(turn, r.children[turn] != nil) {
		return engine.Errorf(reason.NodeAtCapacity,
			"The node runs as many Turns as --max-turns allows (%d). This one starts when a slot is free.", r.MaxTurns)
	}
	return nil
}

// Withdraw gives up the place of a Turn that is not running.
func (r *Runner) Withdraw(turn types.NamespacedName) {
	var heir types.NamespacedName
	var inherits bool
	r.mu.Lock()
	if !r.usesSlot(turn) {
		heir, inherits = r.slots.leave(turn)
	}
	r.mu.Unlock()
	if inherits {
		r.notify(Change{Turn: heir})
	}
}

// lendSlot gives up the slot of a Turn that waits for its children or its user. The result takes one again.
func (r *Runner) lendSlot(parent *run) (reclaim func(context.Context)) {
	r.mu.Lock()
	heir, inherits := r.slots.leave(parent.Key)
	r.mu.Unlock()
	if inherits {
		r.notify(Change{Turn: heir})
	}
	return func(ctx context.Context) {
		persist(ctx.Done(), func() bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			return r.slots.join(parent.Key, true)
		})
	}
}

// Stop ends each running Turn of this name with the outcome, but for the one with the spared UID.
// There is more than one only if a Turn was deleted by force and created again. It does not wait.
func (r *Runner) Stop(turn types.NamespacedName, spared types.UID, outcome *engine.Error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, run := range r.runs {
		if run.Key == turn && run.UID != spared {
			run.stop(outcome)
		}
	}
}

func (r *Runner) usesSlot(turn types.NamespacedName) bool {
	for _, run := range r.runs {
		if run.Key == turn && !run.vacated {
			return true
		}
	}
	return false
}

// Turn returns what is known of a Turn, or nil if it has not started.
func (r *Runner) Turn(ctx context.Context, session string, uid types.UID) (*events.Turn, error) {
	if run := r.runOf(session); run != nil && run.UID == uid {
		return new(run.recorder.snapshot()), nil
	}
	return r.Log.Turn(ctx, string(uid))
}

func (r *Runner) runOf(session string) *run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[session]
}

// Running counts the Turns that have started and have no outcome yet.
func (r *Runner) Running() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unfinished()
}

func (r *Runner) unfinished() (turns int) {
	for _, run := range r.runs {
		if !run.vacated {
			turns++
		}
	}
	return turns
}
