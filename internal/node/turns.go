package node

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Record returns what is known of a Turn, or nil if it has not started.
func (n *Node) Record(ctx context.Context, uid types.UID) (*events.TurnRecord, error) {
	if run := n.services.Registry.Get(uid); run != nil {
		return new(run.Snapshot()), nil
	}
	record, err := n.services.Log.Turn(ctx, string(uid))
	// No Turn starts on a damaged log or in a deleted Session, so to report no record cannot make one run twice.
	if err != nil && n.logIsDamaged() || record != nil && n.isAbandoned(record) {
		return nil, nil
	}
	return record, err
}

// isAbandoned reports whether a Turn is unsettled in the log, and will stay so.
func (n *Node) isAbandoned(record *events.TurnRecord) bool {
	if record.Finished() && record.Leftover == "" {
		return false
	}
	now := n.sessions.Snapshot(record.Session)
	return now.Turn == nil && (now.Deleted || n.CheckLog() != nil)
}

// HoldsSession reports whether the Turn runs, or has an outcome but is not done with its Session.
func (n *Node) HoldsSession(uid types.UID) bool { return n.services.Registry.Get(uid) != nil }

// StartTurn claims a Turn and runs it in the background. Otherwise it returns why the Turn has to wait or cannot run, or the
// error of the job's AddFinalizer. A Turn that has not started keeps its place in the queue for slots, until LeaveQueue.
func (n *Node) StartTurn(job turn.Job) error {
	if err := n.sessions.CheckOpen(job.IsChild); err != nil {
		return err
	}
	if err := n.CheckEvents(job.SessionID()); err != nil {
		return err
	}
	if err := n.services.Disk.CheckRoom(); err != nil {
		return err
	}
	engine, err := n.Engine(job.Engine)
	if err != nil {
		return err
	}
	place, hasSlot := n.slots.Reserve(job.Key, job.IsChild)
	if !hasSlot {
		return problem.New(reason.NodeAtCapacity,
			"The node runs as many Turns as --max-turns allows (%d). This one starts when a slot is free.", n.limits.MaxTurns)
	}

	run := turn.New(n.services, job, engine, place)
	ctx, err := n.sessions.BeginTurn(job.SessionID(), run, job.IsChild)
	if err != nil {
		return err
	}
	if err := run.Start(ctx); err != nil {
		n.abandon(run)
		return err
	}
	go func() {
		run.Execute()
		n.cleanUp(run)
		if !job.IsChild { // A child's Session runs only one Turn.
			n.services.Standbys.Add(job.SessionID(), engine)
		}
		n.endTurn(run)
	}()
	return nil
}

// abandon gives back the Session of a Turn that has not started after all.
func (n *Node) abandon(run *turn.Run) {
	n.sessions.ReturnToIdle(run.SessionID())
	// An empty change wakes the standbys and a waiting parent. The Session is named only for a deletion that waits for it.
	// Otherwise the Turn that has just failed to start would be retried in a loop.
	var changed change.Change
	if n.sessions.Snapshot(run.SessionID()).Deleted {
		changed.Session = run.SessionKey
	}
	n.services.Changes.Publish(changed)
}

// cleanUp returns when a Turn that has its outcome is done with its Session, or when the node stops. It needs no slot for that.
func (n *Node) cleanUp(run *turn.Run) {
	if !run.Settled() {
		n.sessions.BeginCleanup(run.SessionID())
		run.ReleaseSlot()
		run.Publish()
		run.Settle(n.sessions.Context())
	}
}

// endTurn frees the Session and the slot, and has the reconcilers write the outcome.
func (n *Node) endTurn(run *turn.Run) {
	if run.MayHaveChangedFiles() {
		n.tidier.Add(run.SessionKey, run.SessionID())
	}
	run.Close()
	n.sessions.ReturnToIdle(run.SessionID())
	run.ReleaseSlot()
	run.Publish()
}

// LeaveQueue gives up the place that a Turn which has not started has in the queue for slots.
func (n *Node) LeaveQueue(key types.NamespacedName) {
	if n.slots.Cancel(key) {
		n.services.Changes.Publish(change.Change{}) // Standbys wait for the queue to shrink.
	}
}

// StopTurn ends the running Turn with this name. The problem becomes its outcome. It does not wait.
func (n *Node) StopTurn(key types.NamespacedName, cause error) { n.StopTurnsExcept(key, "", cause) }

// StopTurnsExcept is StopTurn for every Turn of this name but the one with the UID. A Turn that was deleted by force can still be
// running when another gets its name.
func (n *Node) StopTurnsExcept(key types.NamespacedName, kept types.UID, cause error) {
	for _, run := range n.services.Registry.All() {
		if run.Key == key && run.UID != kept {
			run.Stop(cause)
		}
	}
}

// Decide gives a running Turn the user's decision on a call.
func (n *Node) Decide(uid types.UID, toolUseID string, decision engine.Decision) {
	if run := n.services.Registry.Get(uid); run != nil {
		run.Decide(toolUseID, decision)
	}
}

// SteerableTurn names the Turn that runs in the Session, if that Turn still takes steering prompts.
func (n *Node) SteerableTurn(session string) (name string, found bool) {
	if run := n.runIn(session); run != nil && run.TakesSteering() {
		return run.Key.Name, true
	}
	return "", false
}

// Steer offers a steering prompt to the Turn that runs in the Session. The prompt's own Turn starts when the engine takes it.
func (n *Node) Steer(session string, message turn.Steering) {
	if run := n.runIn(session); run != nil {
		run.Steer(message)
	}
}

// WithdrawSteering takes back a Turn's steering prompt. When it returns, the Turn has either started, or will not start by itself.
func (n *Node) WithdrawSteering(key types.NamespacedName) {
	for _, run := range n.services.Registry.All() {
		run.WithdrawSteering(key)
	}
}

func (n *Node) runIn(session string) *turn.Run {
	run, _ := n.sessions.Snapshot(session).Turn.(*turn.Run)
	return run
}
