package runner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	firstRetryDelay = 10 * time.Millisecond
	maxRetryDelay   = 500 * time.Millisecond
)

var errDied = engine.Errorf(reason.Interrupted, "The node agent died while the Turn ran. Send another Turn to go on.")

// adopt takes over a Turn that an earlier node agent did not see through.
func (r *Runner) adopt(ctx context.Context, turn events.Turn) error {
	// If this node cannot confine files, the Turn can only have run with leave to do without.
	files, layout, _ := r.Workspaces.Open(turn.Session, workspace.Config{AllowUnconfined: true}) // Without a layout, no changes are counted.
	run := &run{stop: func(error) {}, workspace: files, layout: layout, strays: true, recorder: &recorder{log: r.Log, turn: turn, spent: func() {}}, Job: Job{
		Key:        types.NamespacedName{Namespace: turn.Namespace, Name: turn.Name},
		SessionKey: types.NamespacedName{Namespace: turn.Namespace, Name: turn.SessionName},
		UID:        types.UID(turn.UID), Engine: turn.Engine, Plan: plan.Plan{Turn: engine.Turn{Session: turn.Session}},
	}}
	if err := run.recorder.replay(ctx); err != nil {
		return err
	}
	if problem := r.admit(run); problem != nil {
		return problem
	}
	return nil
}

// seeThrough finishes the Turns that were adopted. Each parent finds its children, since all are admitted.
func (r *Runner) seeThrough(ctx context.Context) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, run := range r.runs {
		go func() {
			defer r.retire(run)
			r.finish(ctx, run, errDied, time.Now().Add(r.CleanupTimeout))
		}()
	}
}

// finish stores the outcome once the Turn's processes are gone, or at the deadline. It returns when
// they are gone and that is stored too, or when the runner closes; the next one then goes on.
func (r *Runner) finish(ctx context.Context, run *run, outcome *engine.Error, deadline time.Time) {
	var leftover string
	var mishap *engine.Error
	released := func() bool {
		leftover, mishap = r.release(ctx, run)
		return leftover == ""
	}
	if turn := run.recorder.snapshot(); turn.Finished() {
		leftover = turn.Leftover
	} else {
		persist(nil, func() bool { return released() || time.Now().After(deadline) })
		if mishap != nil && outcome.Reason == reason.Completed {
			outcome = mishap
		}
		outcome = cmp.Or(problemOf(r.settleChildren(ctx, run)), outcome)
		run.recorder.filesChanged = r.countChanges(ctx, run)
		if !r.store(run, outcome, leftover) {
			return
		}
	}
	if leftover == "" {
		return
	}

	r.vacate(run)
	persist(r.closing, func() bool {
		if leftover != "" {
			released()
		}
		changed, err := run.recorder.noteLeftover(leftover)
		if changed {
			r.notify(run.change())
		}
		return leftover == "" && err == nil
	})
}

// release returns what is left of the Turn's processes, or else what went wrong in letting go.
func (r *Runner) release(ctx context.Context, run *run) (leftover string, mishap *engine.Error) {
	if leftover := r.lingeringChild(run); leftover != "" {
		return leftover, nil
	}
	if run.strays {
		if left, _ := r.Workspaces.Sweep(run.Turn.Session); len(left) > 0 {
			return problem.Message(engine.Leftover(sandbox.Names(left))), nil
		}
	}
	err := r.Engines[run.Engine].Release(ctx, run.Turn.Session, string(run.UID))
	if pending, ok := errors.AsType[*engine.Error](err); ok && pending.Reason == reason.CleanupPending {
		return pending.Message, nil
	}
	return "", problemOf(err)
}

// store reports whether it could. An outcome that cannot be stored is not shown, or a restart would
// contradict it: the Turn fails, and the Session waits until its log can be closed in order.
func (r *Runner) store(run *run, outcome *engine.Error, leftover string) bool {
	logger := r.Logger.WithValues("turn", run.Key.String())
	err := run.recorder.close(outcome, leftover)
	if err != nil {
		logger.Error(err, "The Turn's outcome could not be stored")
		outcome = storageFailure(err)
		run.recorder.show(run.recorder.concluded(outcome, leftover))
		r.vacate(run)
		persist(r.closing, func() bool {
			err = run.recorder.close(outcome, leftover)
			return err == nil
		})
	}
	logger.Info("Turn finished", "reason", outcome.Reason)
	return err == nil
}

// persist tries until it succeeds, or until giveUp is closed.
func persist(giveUp <-chan struct{}, try func() bool) {
	for delay := firstRetryDelay; !try(); delay = min(2*delay, maxRetryDelay) {
		select {
		case <-giveUp:
			return
		case <-time.After(delay):
		}
	}
}
