// Package node is what a node agent does on its machine. Reconcilers read snapshots from a Node and send it commands, and it
// publishes a change when they should look again. No command waits for a model, a clone or a client.
//
// The Node only connects its parts, each of which has its own state and lock:
//
//   - session: what each Session is doing, and so what may begin in it
//   - slots: which Turns may run now
//   - provision: work directories for new Sessions
//   - standby: engines that are started ahead of a Turn
//   - turn: the Turns that run
//   - diskguard: what happens when the disk is full
//   - tidy: the size of each Session
package node

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/diskguard"
	"github.com/piloop/piloop/internal/node/provision"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/session"
	"github.com/piloop/piloop/internal/node/slots"
	"github.com/piloop/piloop/internal/node/standby"
	"github.com/piloop/piloop/internal/node/tidy"
	"github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// DefaultCleanupTimeout is how long a Turn's processes get to end.
const DefaultCleanupTimeout = 10 * time.Second

// Limits are what a user sets with flags.
type Limits struct {
	MaxTurns       int
	CleanupTimeout time.Duration
	// Standbys is how many idle Sessions have their next Turn's engine started ahead, each for StandbyTimeout.
	Standbys       int
	StandbyTimeout time.Duration
}

// Options configure a Node.
type Options struct {
	Limits
	Log        *events.Log
	Workspaces *workspace.Store
	Disk       *diskguard.Guard
	Engines    map[string]engine.Engine
	Clock      clock.WithDelayedExecution
	Logger     logr.Logger
}

// Node is safe for concurrent use.
type Node struct {
	limits  Limits
	engines map[string]engine.Engine
	// services has the log, the workspaces and the other parts that Turns use too.
	services    *turn.Services
	sessions    *session.Table
	slots       *slots.Queue
	provisioner *provision.Provisioner
	tidier      *tidy.Queue
	// background has the goroutines of the tidier and of the disk's guard.
	background sync.WaitGroup
	// eventsMissing has the ids of the Sessions that the log should know, and does not.
	eventsMissing sync.Map

	draining       context.Context
	beginDrain     context.CancelFunc
	restoreWatches restoreWatches
}

// New returns a Node, on which Recover must be called first. The caller must Close it, and only then the log.
func New(ctx context.Context, options Options) (*Node, error) {
	modelRelay, err := relay.Start(ctx)
	if err != nil {
		return nil, err
	}
	changes := &change.Feed{}
	n := &Node{
		limits:   options.Limits,
		engines:  options.Engines,
		sessions: session.NewTable(options.Clock),
		slots:    slots.NewQueue(options.MaxTurns, func(granted types.NamespacedName) { changes.Publish(change.Change{Turn: granted}) }),
		services: &turn.Services{
			Log:            options.Log,
			Workspaces:     options.Workspaces,
			Disk:           options.Disk,
			Relay:          modelRelay,
			Registry:       turn.NewRegistry(),
			Changes:        changes,
			Clock:          options.Clock,
			Logger:         options.Logger,
			CleanupTimeout: options.CleanupTimeout,
		},
	}
	n.services.Standbys = standby.NewPool(standby.Options{
		Size:        options.Standbys,
		Timeout:     options.StandbyTimeout,
		StopTimeout: options.CleanupTimeout,
		Clock:       options.Clock,
		Input:       n.services.Input,
		AwaitQuiet:  n.awaitQuiet,
	})
	n.provisioner = &provision.Provisioner{
		Workspaces: options.Workspaces,
		Disk:       options.Disk,
		Sessions:   n.sessions,
		Standbys:   n.services.Standbys,
		Changes:    changes,
		Clock:      options.Clock,
	}
	n.draining, n.beginDrain = context.WithCancel(context.Background())
	n.tidier = tidy.NewQueue(options.Workspaces, changes, options.Logger)
	n.background.Go(func() { n.tidier.Run(n.sessions.Context()) })
	n.background.Go(func() { options.Disk.Run(n.sessions.Context(), func() { changes.Publish(change.Change{Node: true}) }) })
	return n, nil
}

// Log has the events of the node's Sessions.
func (n *Node) Log() *events.Log { return n.services.Log }

// Workspaces has the files of the node's Sessions.
func (n *Node) Workspaces() *workspace.Store { return n.services.Workspaces }

// CheckRoom returns a problem while the disk is too full for new work.
func (n *Node) CheckRoom() error { return n.services.Disk.CheckRoom() }

// Engines are the node's, by name.
func (n *Node) Engines() map[string]engine.Engine { return n.engines }

// MaxTurns is how many Turns the node runs at once.
func (n *Node) MaxTurns() int { return n.limits.MaxTurns }

// RunningTurns counts the Turns that have started and have no outcome yet.
func (n *Node) RunningTurns() int { return n.sessions.Count(session.Running) }

// OnChange adds a listener, which must not block or call the Node.
func (n *Node) OnChange(listener func(change.Change)) { n.services.Changes.Subscribe(listener) }

// Engine returns the engine with this name, or a problem.
func (n *Node) Engine(name string) (engine.Engine, error) {
	if found := n.engines[name]; found != nil {
		return found, nil
	}
	return nil, problem.New(reason.InvalidConfiguration, "The node has no engine %q. Upgrade piloop on it.", name)
}

// awaitQuiet returns nil when no Turn is starting, and none waits for a slot.
func (n *Node) awaitQuiet(ctx context.Context) error {
	return n.services.Changes.Until(ctx, func() bool { return !n.services.Registry.AnyStarting() && n.slots.Waiting() == 0 })
}
