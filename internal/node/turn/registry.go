package turn

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/node/workspace"
)

// Registry has the Runs on a node, and the children that those wait for. It is safe for concurrent use.
type Registry struct {
	mu       sync.Mutex
	runs     map[types.UID]*Run
	children map[types.NamespacedName]*Child
}

// Child is a subagent whose parent waits for it. No other child may start, so none outlives the wait.
type Child struct {
	// ParentSessionID is the id of the Session whose files the child gets, and Files says how it gets them.
	ParentSessionID string
	Files           v1alpha1.FileAccess
	WorkspaceConfig workspace.Config
	// Context ends when the parent stops waiting.
	Context context.Context

	parent *Run
	// run is set from when the child begins to start. The Registry's lock guards it.
	run *Run
}

// NewRegistry returns an empty Registry.
func NewRegistry() *Registry {
	return &Registry{runs: map[types.UID]*Run{}, children: map[types.NamespacedName]*Child{}}
}

// Get returns the Run of the Turn with this UID, or nil.
func (g *Registry) Get(uid types.UID) *Run {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.runs[uid]
}

// All returns the Runs, in no order.
func (g *Registry) All() []*Run {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Values(g.runs))
}

// AnyStarting reports whether some engine has yet to make its first model request.
func (g *Registry) AnyStarting() bool {
	return slices.ContainsFunc(g.All(), func(run *Run) bool { return run.recorder.starting() })
}

// Child returns the child with this name, or nil unless its parent waits for it.
func (g *Registry) Child(key types.NamespacedName) *Child {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.children[key]
}

// add also joins a child's Run to its parent.
func (g *Registry) add(run *Run) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if run.IsChild {
		child := g.children[run.Key]
		if child == nil || child.run != nil || run.Key != run.SessionKey {
			return subagent.ErrNoParentWaits
		}
		child.run = run
		await.Link(child.Context, run.ctx, run.cancel)
		child.parent.recorder.addChild(run.recorder)
	}
	g.runs[run.UID] = run
	return nil
}

func (g *Registry) remove(run *Run) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.runs, run.UID)
	if child := g.children[run.Key]; child != nil && child.run == run && !run.Snapshot().Finished() {
		child.run = nil // It has not started, and may try again.
	}
}

func (g *Registry) addChild(key types.NamespacedName, child *Child) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.children[key] = child
}

// removeChild keeps the child from starting, unless it has begun to.
func (g *Registry) removeChild(key types.NamespacedName) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.children, key)
}

func (g *Registry) runOf(child *Child) *Run {
	g.mu.Lock()
	defer g.mu.Unlock()
	return child.run
}
