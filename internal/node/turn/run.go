// Package turn runs one Turn on a node: it claims the Turn, runs the engine, records the events and stores the outcome.
//
// A new Turn goes through New, Start and Execute, and a recovered Turn through Recover and Interrupt. Both end with Settle, if they
// are not Settled yet, and then with Close.
package turn

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/diskguard"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/slots"
	"github.com/piloop/piloop/internal/node/standby"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Services are the parts of the node that all Turns share.
type Services struct {
	Log        *events.Log
	Workspaces *workspace.Store
	Disk       *diskguard.Guard
	Relay      *relay.Relay
	Standbys   *standby.Pool
	Registry   *Registry
	Changes    *change.Feed
	Clock      clock.WithDelayedExecution
	Logger     logr.Logger
	// CleanupTimeout is how long a Turn's processes get to end.
	CleanupTimeout time.Duration
}

// Job is a Turn that is ready to start.
type Job struct {
	Key        types.NamespacedName
	UID        types.UID
	SessionKey types.NamespacedName
	Created    time.Time
	Engine     string
	Plan       plan.Plan
	Timeout    time.Duration
	Verify     string
	// IsChild says that the Turn may run only while a parent waits for it.
	IsChild bool
	// Steerable says that the engine takes messages while it runs.
	Steerable bool

	// AddFinalizer is called once the Turn has its slot and its Session, before the claim. If it fails, the Turn does not start.
	AddFinalizer func(context.Context) error
	// Children creates the Turn's subagents.
	Children ChildAPI
}

// SessionID is the id of the Turn's Session.
func (j Job) SessionID() string { return j.Plan.Turn.Session }

// Run is a Job in progress.
type Run struct {
	Job
	services  *Services
	engine    engine.Engine
	place     *slots.Place
	workspace *workspace.Workspace
	recorder  *recorder
	inbox     inbox

	// ctx ends when the Turn has to stop, and its cause is why.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// sessionCtx ends when the Session is deleted or the node stops.
	sessionCtx context.Context

	// input is the Turn as the engine gets it, and layout describes the work directory. Start sets both.
	input  engine.Turn
	layout *workspace.Layout
	// needsSweep says that verify or an MCP server may have left processes behind.
	needsSweep bool
	// outcomeStored is false until the log has the outcome, which on a full disk is long after it is shown.
	outcomeStored bool
	// lateCount is set if the outcome has not waited for the count of the Turn's changes.
	lateCount *changeCount
}

// New returns a Run that has not started. place is the Turn's slot.
func New(services *Services, job Job, engine engine.Engine, place *slots.Place) *Run {
	run := &Run{
		Job:       job,
		services:  services,
		engine:    engine,
		place:     place,
		workspace: services.Workspaces.Workspace(job.SessionID(), job.Plan.WorkspaceConfig),
	}
	run.ctx, run.cancel = context.WithCancelCause(context.Background())
	run.recorder = newRecorder(run.ctx, services, events.TurnRecord{
		UID:         string(job.UID),
		Namespace:   job.Key.Namespace,
		Name:        job.Key.Name,
		Session:     job.SessionID(),
		SessionName: job.SessionKey.Name,
		Engine:      job.Engine,
		Model:       job.Plan.Turn.Model.ID,
		StartedAt:   services.Clock.Now(),
	})
	run.recorder.secrets = redact.New(job.Plan.WorkspaceConfig.Secrets...)
	run.recorder.prices = job.Plan.Prices
	run.recorder.usage = metrics.UsageOf(job.Plan.Turn.Model.Name)
	run.recorder.budget.limit = job.Plan.Budget
	return run
}

// Snapshot returns what is known of the Turn now.
func (r *Run) Snapshot() events.TurnRecord { return r.recorder.snapshot() }

// Stop ends the Turn with the problem as its outcome, unless it has been stopped before. It does not wait.
func (r *Run) Stop(cause error) { r.cancel(cause) }

// ReleaseSlot gives the Turn's slot to the next Turn. A second call does nothing.
func (r *Run) ReleaseSlot() {
	if r.place != nil { // A recovered Turn has none.
		r.place.Release()
	}
}

// withoutSlot frees the Turn's slot while it waits for its children or its user, either of which may take hours.
func (r *Run) withoutSlot(ctx context.Context, wait func()) {
	r.place.Release()
	defer r.place.Resume(ctx)
	wait()
}

// Publish has the reconcilers look at the Turn and its Session.
func (r *Run) Publish() {
	r.services.Changes.Publish(change.Change{Turn: r.Key, Session: r.SessionKey})
}
