// Package server puts piloop's parts together in one process, or in one of the two that a cluster has.
package server

import (
	"context"
	"errors"
	"os"
	"time"

	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/cluster"
	"github.com/piloop/piloop/controllers/nodeagent"
	"github.com/piloop/piloop/internal/apiserver/embedded"
	"github.com/piloop/piloop/internal/apiserver/subresources"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/server/metrics"
)

// NodeName is not the host's name, which on a laptop changes with the network.
const NodeName = "local"

// Options configure Up.
type Options struct {
	NodeOptions
	Model  models.Flags
	Engine string
	// IdleTimeout, unless zero, stops the server once it has had no Turn and no client for so long.
	IdleTimeout time.Duration
	// Replaceable says that a client has started the server, and so may restart it.
	Replaceable bool
	// Ready is called once the server takes work, with the Settings if there are any.
	Ready func(*v1alpha1.Settings)
}

// Up runs the API server, the controller and the node agent until the context ends or a client
// stops it.
func Up(ctx context.Context, opts Options) error {
	opts.Name = NodeName
	return withNode(ctx, opts.NodeOptions, func(lifetime context.Context, agent nodeagent.Options) error {
		return up(ctx, lifetime, opts, agent)
	})
}

func up(ctx, lifetime context.Context, opts Options, agent nodeagent.Options) error {
	control := newControl(agent.Node, opts)
	api, err := embedded.Start(lifetime, embedded.Options{
		Dir:       opts.Dir,
		OnRequest: control.beginRequest,
		Configure: subresources.Configure,
	})
	if err != nil {
		return err
	}
	defer api.Stop()
	c, err := kube.NewClient(api.Config)
	if err != nil {
		return err
	}
	settings, err := saveFlags(lifetime, c, opts)
	if err != nil {
		return err
	}

	mgr, err := NewManager(lifetime, api.Config, opts.LibraryLogger)
	if err != nil {
		return err
	}
	if err := errors.Join(cluster.Setup(mgr, clock.RealClock{}), nodeagent.Setup(mgr, agent), countResources(mgr)); err != nil {
		return err
	}
	stopMonitor, err := monitor(ctx, opts.MetricsAddress, func() bool { return ctx.Err() == nil })
	if err != nil {
		return err
	}
	defer stopMonitor()
	reconcilers := startManager(lifetime, mgr)

	api.Mux.UnlistedHandlePrefix(v1alpha1.SubresourcesPrefix, subresources.Handler(NodeName, c, agent.Node))
	api.Mux.UnlistedHandle("/metrics", metrics.Handler())
	api.Mux.UnlistedHandle(local.ControlPath, control)
	opts.Ready(settings)

	select {
	case <-reconcilers.running.Done():
		return reconcilers.stop()
	case <-control.stopped(ctx):
	}
	opts.Stopping()
	return stopNode(lifetime, agent, c, reconcilers)
}

// saveFlags records the model and the engine in Settings, and returns the Settings. They are nil if no flag asks for any, and
// the environment names no model.
func saveFlags(ctx context.Context, c client.Client, opts Options) (*v1alpha1.Settings, error) {
	settings, _, err := opts.Model.Save(ctx, c, os.Getenv, true)
	if errors.Is(err, models.ErrNone) && opts.Model == (models.Flags{}) && opts.Engine == "" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return settings, piloopclient.SetEngine(ctx, c, opts.Engine)
}
