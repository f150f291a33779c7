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
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/nodeagent"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/diskguard"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/internal/storage/sqlitefile"
	"github.com/piloop/piloop/internal/version"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// At shutdown, the reconcilers get lastStatusTimeout to write the last statuses.
const (
	lastStatusTimeout       = 5 * time.Second
	lastStatusCheckInterval = 10 * time.Millisecond
)

// Output is how a process reports on itself.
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
	node.Limits
	Name string
	Dir  datadir.Dir
	// Provisional is described in nodeagent.Options.
	Provisional bool
	// Credentials are files that no agent may read, wherever they lie.
	Credentials []string
}

// OpenNode opens a node's log and engines, and returns what its reconcilers need. The caller must own the directory, and must
// close the Node and then its log.
func OpenNode(
	ctx context.Context, opts NodeOptions, newEngines func(engines.Options) map[string]engine.Engine, clock clock.WithDelayedExecution,
) (nodeagent.Options, error) {
	// A conversation's record holds its path, which must not depend on the links that lead to it.
	dir, err := filepath.EvalSymlinks(string(opts.Dir))
	if err != nil {
		return nodeagent.Options{}, err
	}
	hostname, err := os.Hostname()
	if err != nil {
		return nodeagent.Options{}, err
	}
	workspaces := workspace.NewStore(dir, append(os.Environ(), "KUBECONFIG="+hiddenFiles(opts)))
	guard := &diskguard.Guard{Reserve: disk.Reserve(opts.Dir.Reserve()), Space: workspaces.Space, Written: workspaces.Written}
	guard.Check() // On a full disk, even opening a database needs the reserve.
	log, err := events.Open(ctx, datadir.Dir(dir).Events())
	if sqlitefile.IsDamage(err) {
		return nodeagent.Options{}, errors.New(problem.Message(node.DamagedLog(err)))
	}
	if err != nil {
		return nodeagent.Options{}, err
	}
	local, err := node.New(ctx, node.Options{
		Limits:     opts.Limits,
		Log:        log,
		Workspaces: workspaces,
		Disk:       guard,
		Engines:    newEngines(engines.Options{DataDir: dir, Hostname: hostname, Environ: os.Environ(), Log: log}),
		Clock:      clock,
		Logger:     opts.Logger,
	})
	if err != nil {
		return nodeagent.Options{}, errors.Join(err, log.Close())
	}
	return nodeagent.Options{
		Name:        opts.Name,
		Version:     version.String(),
		Node:        local,
		Clock:       clock,
		Getenv:      os.Getenv,
		Endpoints:   models.NewEndpoints(),
		Provisional: opts.Provisional,
	}, nil
}

// hiddenFiles lists the node agent's credentials in the form of KUBECONFIG, because the sandbox hides every file in that variable.
func hiddenFiles(opts NodeOptions) string {
	paths := filepath.SplitList(os.Getenv("KUBECONFIG"))
	for _, path := range opts.Credentials {
		if absolute, err := filepath.Abs(path); err == nil && path != "" {
			paths = append(paths, absolute)
		}
	}
	return strings.Join(paths, string(filepath.ListSeparator))
}

// withNode owns the data directory, and keeps the node open, while run runs. run's context outlasts ctx, so that run can stop its
// parts in order.
func withNode(ctx context.Context, opts NodeOptions, run func(lifetime context.Context, agent nodeagent.Options) error) error {
	if err := opts.Dir.Create(); err != nil {
		return err
	}
	lock, err := opts.Dir.Own(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()

	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	agent, err := OpenNode(lifetime, opts, engines.New, clock.RealClock{})
	if err != nil {
		return err
	}
	defer agent.Node.Log().Close()
	defer agent.Node.Close()
	if err := metrics.WatchNode(string(opts.Dir), opts.MaxTurns, agent.Node.RunningTurns); err != nil {
		return err
	}
	return run(lifetime, agent)
}

// stopNode interrupts the running Turns, and gives the reconcilers time to say so. If they cannot, the next start makes up for it.
func stopNode(ctx context.Context, agent nodeagent.Options, live client.Reader, reconcilers *runningManager) error {
	agent.Node.Close()
	_ = wait.PollUntilContextTimeout(ctx, lastStatusCheckInterval, lastStatusTimeout, true, func(ctx context.Context) (bool, error) {
		return statusShowsStop(ctx, agent, live)
	})
	stopErr := reconcilers.stop()
	closeErr := agent.Node.Log().Close() // This ends the log's streams, which the HTTP server would wait for.
	return errors.Join(stopErr, closeErr)
}

// statusShowsStop reports whether no Turn of the node is shown as Running, and whether the controller knows to bind no Session here.
func statusShowsStop(ctx context.Context, agent nodeagent.Options, live client.Reader) (bool, error) {
	var running v1alpha1.TurnList
	err := live.List(ctx, &running, client.MatchingFields{"status.phase": string(v1alpha1.TurnRunning), "status.nodeName": agent.Name})
	if err != nil || len(running.Items) > 0 {
		return false, err
	}
	if agent.Member == nil { // The controller stops with it.
		return true, nil
	}
	var shown v1alpha1.NodeAgent
	if err := live.Get(ctx, client.ObjectKey{Name: agent.Name}, &shown); err != nil {
		return false, err
	}
	return shown.Status.Condition(v1alpha1.ConditionReady).Reason == reason.NodeDraining, nil
}
