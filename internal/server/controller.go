package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers"
	"github.com/piloop/piloop/internal/apiserver/aggregation"
	"github.com/piloop/piloop/internal/apiserver/identity"
	"github.com/piloop/piloop/internal/apiserver/subresources"
	"github.com/piloop/piloop/internal/client/kube"
)

const (
	controllerName = "piloop-controller"

	publishRetry = time.Second
	// publishInterval is how soon a replica finds that the APIService has been replaced.
	publishInterval = 10 * time.Second
)

// ControllerOptions configure RunController.
type ControllerOptions struct {
	ClusterOptions
	Output
}

// RunController runs one replica until the context ends, or it loses the lead. Every replica serves
// the subresources, and the leader reconciles.
func RunController(ctx context.Context, opts ControllerOptions) error {
	config, err := opts.config()
	if err != nil {
		return err
	}
	var published atomic.Bool
	stopMonitor, err := monitor(ctx, opts.MetricsAddress, func() bool { return published.Load() && ctx.Err() == nil })
	if err != nil {
		return err
	}
	defer stopMonitor()

	self, identityErr := identity.New(controllerName, aggregation.ServiceHost)
	live, clientErr := kube.NewClient(config)
	listener, listenErr := opts.listen(ctx)
	if err := errors.Join(identityErr, clientErr, listenErr); err != nil {
		return err
	}
	api, err := aggregation.NewServer(aggregation.Options{Kubeconfig: opts.Kubeconfig, Listener: listener, Identity: self, Subresources: subresources.Forwarder(live, self)})
	if err != nil {
		return err
	}
	mgr, err := NewManager(ctx, config, opts.LibraryLogger, func(o *ctrl.Options) {
		o.LeaderElection, o.LeaderElectionReleaseOnCancel = true, true
		o.LeaderElectionNamespace, o.LeaderElectionID = v1alpha1.SystemNamespace, controllerName
		o.Cache.ByObject = map[client.Object]cache.ByObject{&coordinationv1.Lease{}: {Namespaces: map[string]cache.Config{v1alpha1.SystemNamespace: {}}}}
	})
	if err != nil {
		return err
	}
	if err := errors.Join(controllers.SetupController(mgr), controllers.SetupLiveness(mgr), countResources(mgr)); err != nil {
		return err
	}

	defer context.AfterFunc(ctx, opts.Stopping)()
	parts, running := errgroup.WithContext(ctx)
	parts.Go(func() error { return mgr.Start(running) })
	parts.Go(func() error { return api.PrepareRun().RunWithContext(running) })
	parts.Go(func() error {
		keepPublished(running, opts, live, self, &published)
		return nil
	})
	parts.Go(func() error {
		select {
		case <-mgr.Elected():
			opts.Logger.Info("This replica leads")
		case <-running.Done():
		}
		return nil
	})
	if err := parts.Wait(); ctx.Err() == nil {
		return err
	}
	return nil // A stream that outlasts the shutdown is no failure.
}

func keepPublished(ctx context.Context, opts ControllerOptions, live client.Client, self identity.Identity, published *atomic.Bool) {
	for ctx.Err() == nil {
		pause := publishInterval
		if err := aggregation.Publish(ctx, live, self.Leaf); err != nil {
			opts.LibraryLogger.Error(err, "The certificate could not be published")
			pause = publishRetry
		} else if !published.Swap(true) {
			opts.Logger.Info("The controller is ready")
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
