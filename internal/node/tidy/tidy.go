// Package tidy keeps the snapshots of Sessions small, and measures the Sessions' disk use. It works in the background, so that no
// Turn waits for it.
package tidy

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/workspace"
)

// workers lets small Sessions get past one that takes long.
const workers = 2

// Queue is safe for concurrent use.
type Queue struct {
	workspaces *workspace.Store
	changes    *change.Feed
	logger     logr.Logger
	requests   *workqueue.Typed[request]

	mu sync.Mutex
	// bytes has an entry for each Session that has been added. It is nil until the Session has been measured.
	bytes map[string]*int64
}

type request struct {
	key types.NamespacedName
	id  string
}

// NewQueue returns a Queue that does nothing until Run is called.
func NewQueue(workspaces *workspace.Store, changes *change.Feed, logger logr.Logger) *Queue {
	return &Queue{
		workspaces: workspaces, changes: changes, logger: logger, requests: workqueue.NewTyped[request](), bytes: map[string]*int64{},
	}
}

// Add has the Session tidied and measured soon. A change is published when that is done.
func (q *Queue) Add(key types.NamespacedName, id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, added := q.bytes[id]; !added {
		q.bytes[id] = nil
	}
	q.requests.Add(request{key: key, id: id})
}

// Bytes returns the room that the Session's files took when they were last measured. It is nil if they have not been.
func (q *Queue) Bytes(id string) *int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes[id]
}

// Forget drops what is known of a Session that has been removed.
func (q *Queue) Forget(id string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.bytes, id)
}

// Run works until the context ends.
func (q *Queue) Run(ctx context.Context) {
	context.AfterFunc(ctx, q.requests.ShutDown)
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for next, closed := q.requests.Get(); !closed && ctx.Err() == nil; next, closed = q.requests.Get() {
				q.tidy(ctx, next)
				q.requests.Done(next)
			}
		})
	}
	running.Wait()
}

func (q *Queue) tidy(ctx context.Context, session request) {
	// If this node cannot confine files, then the Session has snapshots only because Settings allowed that.
	bytes, err := q.workspaces.Workspace(session.id, workspace.Config{AllowUnconfined: true}).Tidy(ctx)
	if ctx.Err() != nil || !q.store(session.id, bytes) {
		return
	}
	if err != nil {
		q.logger.Error(err, "The Session's snapshots could not be tidied", "session", session.key.String())
	}
	q.changes.Publish(change.Change{Session: session.key, Delay: change.ProgressInterval})
}

// store reports false for a Session that has been forgotten meanwhile.
func (q *Queue) store(id string, bytes int64) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, added := q.bytes[id]
	if added {
		q.bytes[id] = &bytes
	}
	return added
}
