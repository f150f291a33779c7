package node

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/change"
)

// restoreWatches are the Sessions that WatchForRestore is watching. Its zero value is ready for use.
type restoreWatches struct {
	mu      sync.Mutex
	cancels map[types.NamespacedName]context.CancelFunc
}

// replace ends the Session's watch, if it has one, and registers the next, which may be nil.
func (w *restoreWatches) replace(session types.NamespacedName, next context.CancelFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cancel := w.cancels[session]; cancel != nil {
		cancel()
		delete(w.cancels, session)
	}
	if next == nil {
		return
	}
	if w.cancels == nil {
		w.cancels = map[types.NamespacedName]context.CancelFunc{}
	}
	w.cancels[session] = next
}

// WatchForRestore publishes a change once a Session that cannot be resumed has been repaired. No event announces a restored file,
// so the node looks from time to time. That costs no reconcile and no API request.
func (n *Node) WatchForRestore(ref SessionRef) {
	ctx, cancel := context.WithCancel(n.sessions.Context())
	n.restoreWatches.replace(ref.Key, cancel)
	go func() {
		if await.Retry(ctx, maxRepairDelay, func() bool { return n.isResumable(ctx, ref) }) {
			n.services.Changes.Publish(change.Change{Session: ref.Key})
		}
	}()
}

// StopWatchingForRestore undoes WatchForRestore.
func (n *Node) StopWatchingForRestore(session types.NamespacedName) {
	n.restoreWatches.replace(session, nil)
}

func (n *Node) isResumable(ctx context.Context, ref SessionRef) bool {
	if provisioned, err := n.Provisioned(ctx, ref.ID); err != nil || !provisioned {
		return false
	}
	snapshot, err := n.Session(ctx, ref)
	return err == nil && snapshot.Continuity.Reason != reason.ResumeRefused
}
