package node

import (
	"context"
	"fmt"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/problem"
)

// DeleteSession stops all work in a Session, and then removes its files and events in the background. It reports whether that
// is done. If something holds it up, it returns the problem to show. It publishes a change when it should be called again.
func (n *Node) DeleteSession(ref SessionRef) (done bool, err error) {
	if ctx, removalBegun := n.sessions.MarkDeleted(ref.ID); removalBegun {
		go n.remove(ctx, ref)
		return false, nil
	}
	switch now := n.sessions.Snapshot(ref.ID); now.State {
	case session.Removed:
		return true, nil
	case session.Removing:
		return false, now.RemovalErr
	}
	return false, problem.New(reason.SessionBusy, "The Session is being deleted. That waits for the work in it to end.")
}

// remove keeps trying until the Session is removed, or the node stops.
func (n *Node) remove(ctx context.Context, ref SessionRef) {
	publish := func() { n.services.Changes.Publish(change.Change{Session: ref.Key}) }
	n.services.Standbys.Remove(ref.ID)
	n.provisioner.Forget(ref.ID)

	var shown string
	removed := await.Retry(ctx, maxRepairDelay, func() bool {
		err := n.removeData(ref.ID)
		if err == nil {
			return true
		}
		if !problem.Is(err, reason.SessionBusy) { // That reason means that another owner has the lease.
			err = problem.New(reason.StorageFailed,
				"The Session's data could not be removed: %v. Repair that on the node; the deletion is retried.", err)
		}
		if err.Error() != shown {
			shown = err.Error()
			n.sessions.FailRemoval(ref.ID, err)
			publish()
		}
		return false
	})
	if !removed {
		n.sessions.ReturnToIdle(ref.ID)
		return
	}
	n.tidier.Forget(ref.ID)
	n.sessions.EndRemoval(ref.ID)
	publish()
}

func (n *Node) removeData(id string) error {
	for _, engine := range n.engines {
		if err := engine.Delete(id); err != nil {
			return err
		}
	}
	if err := n.services.Workspaces.Delete(id); err != nil {
		return err
	}
	// A damaged log has to be replaced in any case, and must not keep the Session meanwhile.
	if err := n.services.Log.DeleteSession(id); err != nil && n.CheckLog() == nil {
		return fmt.Errorf("events.db: %w", err)
	}
	return nil
}
