package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers"
	"github.com/piloop/piloop/internal/builtin"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/internal/version"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
	"github.com/piloop/piloop/pkg/piexec"
)

// statusPatience bounds the wait, at shutdown, for the last statuses to be written.
const statusPatience = 5 * time.Second

// Output is how a process tells of itself.
type Output struct {
	Logger logr.Logger
	// LibraryLogger takes the output of the Kubernetes libraries.
	LibraryLogger logr.Logger
	// Stopping is called when the process begins to stop.
	Stopping func()
	// MetricsAddress is where metrics and probes are served, unless it is empty.
	MetricsAddress string
}

// NodeOptions configure a node agent.
type NodeOptions struct {
	Output
	Name           string
	Dir            datadir.Dir
	MaxTurns       int
	CleanupTimeout time.Duration
	Standbys       int
	StandbyTimeout time.Duration
	// Provisional is that of controllers.Node.
	Provisional bool
	// Credentials are files that no agent may read, wherever they lie.
	Credentials []string
}

// OpenNode opens a node's log and engines. The caller must own the directory, and close the
// runner and then its log.
func OpenNode(ctx context.Context, opts NodeOptions) (controllers.Node, error) {
	// A conversation's record holds its path, which must not depend on the way that it was reached.
	resolved, err := filepath.EvalSymlinks(string(opts.Dir))
	if err != nil {
		return controllers.Node{}, err
	}
	opts.Dir = datadir.Dir(resolved)
	host, err := os.Hostname()
	if err != nil {
		return controllers.Node{}, err
	}
	log, err := events.Open(ctx, opts.Dir.Events())
	if err != nil {
		return controllers.Node{}, err
	}
	modelRelay, err := relay.Start(ctx)
	if err != nil {
		return controllers.Node{}, errors.Join(err, log.Close())
	}
	pi := piexec.New(piexec.Options{DataDir: string(opts.Dir), Environ: os.Environ(), Host: host, Log: log})
	turns, err := runner.New(ctx, runner.Options{
		Log:            log,
		Engines:        map[string]engine.Engine{v1alpha1.EnginePi: pi, v1alpha1.EngineBuiltin: builtin.New(log)},
		Workspaces:     workspace.NewStore(string(opts.Dir), append(os.Environ(), "KUBECONFIG="+credentials(opts))),
		Relay:          modelRelay,
		Logger:         opts.Logger,
		MaxTurns:       opts.MaxTurns,
		CleanupTimeout: opts.CleanupTimeout,
		Standbys:       opts.Standbys,
		StandbyTimeout: opts.StandbyTimeout,
	})
	if err != nil {
		turns.Close()
		return controllers.Node{}, errors.Join(err, log.Close())
	}
	return controllers.Node{
		Provisional: opts.Provisional, Name: opts.Name, Version: version.String(), Runner: turns, Getenv: os.Getenv, Endpoints: models.NewEndpoints(),
	}, nil
}

// credentials lists them as KUBECONFIG does, all of whose files confinement hides.
func credentials(opts NodeOptions) string {
	paths := filepath.SplitList(os.Getenv("KUBECONFIG"))
	for _, path := range opts.Credentials {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			paths = append(paths, absolute)
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}

// withNode owns the directory, and keeps the node open, while the work runs. The work's context does
// not end before it does, so that its parts can be stopped in order.
func withNode(ctx context.Context, opts NodeOptions, work func(lifetime context.Context, node controllers.Node) error) error {
	if err := opts.Dir.Create(); err != nil {
		return err
	}
	lock, err := opts.Dir.Own(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()

	lifetime, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	node, err := OpenNode(lifetime, opts)
	if err != nil {
		return err
	}
	defer node.Runner.Log.Close()
	defer node.Runner.Close()
	if err := metrics.WatchNode(string(opts.Dir), opts.MaxTurns, node.Runner.Running); err != nil {
		return err
	}
	return work(lifetime, node)
}

// stopNode interrupts the running Turns, and lets them say so. If they cannot, the next start makes up for it.
func stopNode(ctx context.Context, node controllers.Node, live client.Reader, reconcilers *runningManager) error {
	node.Runner.Close()
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, statusPatience, true, func(ctx context.Context) (bool, error) {
		var running v1alpha1.TurnList
		err := live.List(ctx, &running, client.MatchingFields{"status.phase": string(v1alpha1.TurnRunning), "status.nodeName": node.Name})
		return len(running.Items) == 0 && saysDraining(ctx, node, live), err
	})
	// Closing the log ends its streams, for which a server would wait.
	return errors.Join(reconcilers.stop(), node.Runner.Log.Close())
}

// saysDraining reports whether the controller can know that it must bind no Session here.
func saysDraining(ctx context.Context, node controllers.Node, live client.Reader) bool {
	var agent v1alpha1.NodeAgent
	return node.Member == nil || live.Get(ctx, client.ObjectKey{Name: node.Name}, &agent) != nil ||
		agent.Status.Condition(v1alpha1.ConditionReady).Reason == reason.NodeDraining
}
