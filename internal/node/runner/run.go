package runner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Job is a Turn that is ready to start.
type Job struct {
	Key, SessionKey types.NamespacedName
	UID             types.UID
	Created         time.Time
	Engine          string
	Timeout         time.Duration
	Verify          string
	// IsChild says that the Turn may run only for a parent that waits for it.
	IsChild bool
	Nursery Nursery
	// Steerable says that its engine takes messages while it runs.
	Steerable bool
	plan.Plan
}

// run is a Job in progress.
type run struct {
	Job
	recorder  *recorder
	workspace *workspace.Workspace
	layout    *workspace.Layout
	// briefed is the Turn as the engine gets it, with token for its model's key.
	briefed engine.Turn
	token   string
	inbox   inbox
	// strays says that a command other than the engine may have processes left.
	strays bool
	stop   context.CancelCauseFunc
	// ended, if set, is closed when the Turn has its outcome.
	ended chan struct{}
	// vacated says that the Turn has an outcome and no slot, though it still holds its Session.
	vacated bool
}

func (r *run) change() Change { return Change{Turn: r.Key, Session: r.SessionKey} }

var completed = &engine.Error{Reason: reason.Completed, Message: "The agent gave its answer."}

// Start claims a Turn that holds a slot, and runs it in the background. It says why if the Turn
// has to wait or cannot run.
func (r *Runner) Start(ctx context.Context, job Job) *engine.Error {
	ctx, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	run := &run{Job: job, stop: stop, workspace: r.Workspaces.Workspace(job.Turn.Session, job.Sandbox), recorder: r.newRecorder(job)}
	run.inbox.open, run.inbox.decided = job.Steerable, make(chan struct{}, 1)
	if problem := r.admit(run); problem != nil {
		stop(nil)
		return problem
	}
	if problem := r.claim(ctx, run); problem != nil {
		r.dismiss(run)
		r.notify(Change{Turn: job.Key, Within: leaseRetryInterval})
		return problem
	}
	go r.execute(ctx, run)
	return nil
}

func (r *Runner) newRecorder(job Job) *recorder {
	recorder := &recorder{
		log: r.Log, secrets: redact.New(job.Sandbox.Secrets...), prices: job.Prices, usage: metrics.UsageOf(job.Turn.Model.Name),
		spent: func() { r.notify(Change{Turn: job.Key, Session: job.SessionKey, Within: ProgressInterval}) },
		turn: events.Turn{
			UID: string(job.UID), Session: job.Turn.Session, Engine: job.Engine, Model: job.Turn.Model.ID, StartedAt: time.Now(),
			Namespace: job.Key.Namespace, SessionName: job.SessionKey.Name, Name: job.Key.Name,
		},
	}
	recorder.meter = meter{budget: job.Budget, permit: make(chan struct{}, 1), inSpan: recorder.inSpan}
	return recorder
}

// claim does all that may keep the Turn from starting, and then records that it starts.
func (r *Runner) claim(ctx context.Context, run *run) *engine.Error {
	session, meter := run.Turn.Session, &run.recorder.meter
	var err error
	if meter.capped() {
		if meter.earlier, err = r.Log.SessionTotals(ctx, session, ""); err == nil {
			err = meter.check(events.Totals{})
		}
	}
	if err != nil {
		return problemOf(err)
	}
	acquired, problem := r.acquire(ctx, run)
	if problem == nil {
		problem = problemOf(run.recorder.open(run.Turn.Prompt))
	}
	if problem != nil && acquired {
		_, _ = r.release(ctx, run) // No prompt was sent.
	}
	return problem
}

// acquire takes the Session for the run and briefs it: with its standby if that fits, and else afresh.
func (r *Runner) acquire(ctx context.Context, run *run) (acquired bool, problem *engine.Error) {
	session := run.Turn.Session
	var standby engine.Standby
	if standby, run.token = r.unseat(session, errClaimed); standby != nil {
		if run.briefed, run.layout, problem = r.brief(run.Plan, run.token); problem == nil && standby.Claim(ctx, run.briefed) {
			metrics.Launches.WithLabelValues(metrics.Standby).Inc()
			return true, nil
		}
		r.discard(standby)
	}
	if err := r.Engines[run.Engine].Acquire(session); err != nil {
		return false, problemOf(err)
	}
	metrics.Launches.WithLabelValues(metrics.Cold).Inc()
	run.token = relay.NewToken()
	run.briefed, run.layout, problem = r.brief(run.Plan, run.token)
	return true, problem
}

// admit gives the run its Session.
func (r *Runner) admit(run *run) *engine.Error {
	r.mu.Lock()
	defer r.mu.Unlock()
	session := run.Turn.Session
	if problem := r.refusal(run.SessionKey, session, run.Engine); problem != nil {
		return problem
	}
	if other := r.runs[session]; other != nil {
		if leftover := other.recorder.snapshot().Leftover; leftover != "" {
			return engine.Errorf(reason.CleanupPending, "Turn %q still has processes. %s", other.Key.Name, leftover)
		}
		return engine.Errorf(reason.SessionBusy, "Turn %q is still ending. This one starts after it.", other.Key.Name)
	}
	if fork := r.forkFrom(session); fork != nil {
		return engine.Errorf(reason.SessionBusy, "The Session is being forked into %q. The Turn starts after that.", fork.Key.Name)
	}
	if run.IsChild {
		if problem := r.unite(run); problem != nil {
			return problem
		}
	}
	r.runs[session] = run
	r.running.Add(1)
	return nil
}

// refusal says why no work can begin in a Session. The caller holds the mutex.
func (r *Runner) refusal(key types.NamespacedName, session, engineName string) *engine.Error {
	switch {
	case r.closedTo(key) != nil:
		return r.closedTo(key)
	case r.wasDeleted(session):
		return ErrSessionDeleted
	case r.Engines[engineName] == nil:
		return engine.Errorf(reason.InvalidConfiguration, "The node has no engine %q. Upgrade piloop on it.", engineName)
	}
	return nil
}

// vacate gives up the run's slot.
func (r *Runner) vacate(run *run) {
	r.mu.Lock()
	if !run.vacated && run.ended != nil {
		close(run.ended)
	}
	run.vacated = true
	r.mu.Unlock()
	r.Withdraw(run.Key)
	r.notify(run.change())
}

// dismiss undoes admit. A Session in which this node agent has run a Turn expects another.
func (r *Runner) dismiss(run *run) {
	run.stop(nil)
	r.mu.Lock()
	delete(r.runs, run.Turn.Session)
	if run.token != "" && !run.IsChild && run.recorder.snapshot().Finished() {
		r.giveSeat(run.SessionKey, run.Turn.Session, run.Engine)
	}
	r.mu.Unlock()
	r.running.Done()
}

func (r *Runner) retire(run *run) {
	r.dismiss(run)
	r.vacate(run)
}

func (r *Runner) execute(ctx context.Context, run *run) {
	defer r.retire(run)
	r.Logger.Info("Turn started", "turn", run.Key.String(), "session", run.SessionKey.Name, "model", run.Turn.Model.ID)

	metrics.QueueWait.Observe(time.Since(run.Created).Seconds())

	limited, cancel := context.WithTimeoutCause(ctx, run.Timeout, engine.Errorf(reason.TimedOut,
		"The Turn ran for longer than its timeout (%s). Send another Turn to go on, with a higher spec.timeout.", run.Timeout))
	defer cancel()
	outcome := cmp.Or(problemOf(r.work(limited, run)), completed)
	if why := run.recorder.snapshot().RateLimit; why != "" && outcome.Reason == reason.TimedOut {
		outcome = engine.Errorf(outcome.Reason, "%s It was waiting with %s: %s", outcome.Message, reason.RateLimited, why)
	}
	r.finish(context.WithoutCancel(ctx), run, outcome, time.Now()) // Run has waited for the deadline.
	if turn := run.recorder.snapshot(); turn.Finished() {
		metrics.Duration.Observe(turn.FinishedAt.Sub(turn.StartedAt).Seconds())
	}
}

// problemOf takes an error that names no reason for a failure to write.
func problemOf(err error) *engine.Error {
	if problem, ok := errors.AsType[*engine.Error](err); ok || err == nil {
		return problem
	}
	return storageFailure(err)
}
