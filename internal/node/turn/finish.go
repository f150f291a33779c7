package turn

import (
	"context"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
)

// maxCleanupDelay is how soon the node notices that a stuck process has gone, or that a full disk has room.
const maxCleanupDelay = 500 * time.Millisecond

// finish gives the Turn its outcome once its processes are gone, or once they have had the timeout to go.
func (r *Run) finish(result outcome.Outcome, timeout time.Duration) {
	leftover, err := r.releaseWithin(timeout)
	if err != nil && result.Succeeded() {
		result = outcome.Of(err)
	}
	if err := r.closeOpenChildren(); err != nil {
		result = outcome.Of(err)
	}

	logger := r.services.Logger.WithValues("turn", r.Key.String())
	ending := ending{outcome: result, leftover: leftover, filesChanged: r.countChanges()}
	if err := r.recorder.finish(ending); err != nil {
		// A restart would contradict an outcome that is not stored. So the Turn fails, and Settle stores that when it can.
		logger.Error(err, "The Turn's outcome could not be stored")
		ending.outcome = outcome.Of(err)
		r.recorder.setSnapshot(r.recorder.withEnding(ending))
	} else {
		r.outcomeStored = true
	}
	logger.Info("Turn finished", "reason", ending.outcome.Reason)
}

// Settled reports whether a Turn that has an outcome is done with its Session: the outcome is stored, its changes are counted,
// and no process is left.
func (r *Run) Settled() bool {
	return r.outcomeStored && r.lateCount == nil && r.Snapshot().Leftover == ""
}

// Settle keeps trying until the Turn is Settled, or the context ends. The next node agent then goes on with it.
func (r *Run) Settle(ctx context.Context) {
	if !r.outcomeStored {
		r.outcomeStored = r.keepStoring(r.recorder.storePendingOutcome)
	}
	r.storeLateCount()
	leftover := r.Snapshot().Leftover
	await.Retry(ctx, maxCleanupDelay, func() bool {
		if leftover != "" {
			leftover, _ = r.release() // The outcome stands. Damage to the conversation shows in the Session's Continuity.
		}
		changed, err := r.recorder.setLeftover(leftover)
		if changed {
			r.Publish()
		}
		return leftover == "" && (err == nil || r.storingIsFutile())
	})
}

// keepStoring repeats a write to the log, and reports whether it has succeeded.
func (r *Run) keepStoring(write func() error) (stored bool) {
	await.Retry(r.sessionCtx, maxCleanupDelay, func() bool {
		stored = write() == nil
		return stored || r.storingIsFutile()
	})
	return stored
}

// storingIsFutile keeps a write that fails from holding up the deletion of the Session.
func (r *Run) storingIsFutile() bool {
	return r.sessionCtx.Err() != nil || r.services.Log.Damage() != nil
}

// releaseWithin repeats release until no process is left, for at most the timeout.
func (r *Run) releaseWithin(timeout time.Duration) (leftover string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	await.Retry(ctx, maxCleanupDelay, func() bool {
		leftover, err = r.release()
		return leftover == ""
	})
	return leftover, err
}

// release has the engine release the Session. If the Turn still has processes, it returns their description instead.
func (r *Run) release() (leftover string, err error) {
	err = r.checkChildrenGone()
	if err == nil {
		err = r.sweep()
	}
	if err == nil {
		err = r.engine.Release(context.Background(), r.SessionID(), string(r.UID))
	}
	if problem.Is(err, reason.CleanupPending) {
		return problem.Message(err), nil
	}
	return "", err
}

// sweep kills what verify and the MCP servers have left, and returns a problem if it has found anything.
func (r *Run) sweep() error {
	if !r.needsSweep {
		return nil
	}
	if left, _ := r.services.Workspaces.Sweep(r.SessionID()); len(left) > 0 {
		return engine.Leftover(sandbox.Names(left))
	}
	return nil
}
