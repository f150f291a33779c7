// Package change is how the node tells its reconcilers that a Turn or a Session needs another look.
package change

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/internal/node/await"
)

// ProgressInterval is the Delay of a change that only shows progress, such as more tokens used. It is the only throttle on
// writes of status.
const ProgressInterval = 500 * time.Millisecond

// Change names a Turn, a Session or both, or is about the node. An empty Change wakes only the callers of Until.
type Change struct {
	Turn    types.NamespacedName
	Session types.NamespacedName
	// Node says that the node as a whole has become able or unable to start work.
	Node bool
	// Delay says when to look, like the RequeueAfter of a reconciler. Several changes within it cost one reconcile.
	Delay time.Duration
}

// Feed delivers each Change to all listeners. Its zero value is ready for use.
type Feed struct {
	published await.Signal

	mu        sync.Mutex
	listeners []func(Change)
}

// Subscribe adds a listener. A listener must not block, and must not call the node.
func (f *Feed) Subscribe(listener func(Change)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners = append(f.listeners, listener)
}

// Publish calls the listeners, and wakes the callers of Until. The caller must hold no lock.
func (f *Feed) Publish(change Change) {
	f.mu.Lock()
	listeners := slices.Clone(f.listeners)
	f.mu.Unlock()
	for _, listener := range listeners {
		listener(change)
	}
	f.published.Notify()
}

// Until tests the condition after each change, until it holds or the context ends.
func (f *Feed) Until(ctx context.Context, condition func() bool) error {
	return f.published.Until(ctx, condition)
}
