package server

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/cluster"
	"github.com/piloop/piloop/internal/apiserver/aggregation"
	"github.com/piloop/piloop/internal/apiserver/identity"
	"github.com/piloop/piloop/internal/apiserver/subresources"
	"github.com/piloop/piloop/internal/client/kube"
)

const (
	controllerName = "piloop-controller"

	publishRetryDelay = time.Second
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

	self, err := identity.New(controllerName, aggregation.ServiceHost)
	if err != nil {
		return err
	}
	live, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	listener, err := opts.listen(ctx)
	if err != nil {
		return err
	}
	api, err := aggregation.NewServer(aggregation.Options{
		Kubeconfig:   opts.Kubeconfig,
		Listener:     listener,
		Identity:     self,
		Subresources: subresources.Forwarder(live, self),
	})
	if err != nil {
		return err
	}
	mgr, err := newControllerManager(ctx, config, opts)
	if err != nil {
		return err
	}

	unregister := context.AfterFunc(ctx, opts.Stopping)
	defer unregister()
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

func newControllerManager(ctx context.Context, config *rest.Config, opts ControllerOptions) (ctrl.Manager, error) {
	mgr, err := NewManager(ctx, config, opts.LibraryLogger, func(o *ctrl.Options) {
		o.LeaderElection = true
		o.LeaderElectionReleaseOnCancel = true
		o.LeaderElectionNamespace = v1alpha1.SystemNamespace
		o.LeaderElectionID = controllerName
		onlySystemNamespace := cache.ByObject{Namespaces: map[string]cache.Config{v1alpha1.SystemNamespace: {}}}
		o.Cache.ByObject = map[client.Object]cache.ByObject{&coordinationv1.Lease{}: onlySystemNamespace}
	})
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(cluster.Setup(mgr, clock.RealClock{}), cluster.SetupLiveness(mgr, clock.RealClock{}), countResources(mgr))
}

// keepPublished keeps this replica's certificate in the APIService, until the context ends.
func keepPublished(ctx context.Context, opts ControllerOptions, live client.Client, self identity.Identity, published *atomic.Bool) {
	delay := publishInterval
	nextDelay := wait.DelayFunc(func() time.Duration { return delay })
	const immediate, sliding = true, true
	_ = nextDelay.Until(ctx, immediate, sliding, func(ctx context.Context) (bool, error) { // It ends only with the context.
		delay = publishInterval
		if err := aggregation.Publish(ctx, live, self.Leaf); err != nil {
			opts.LibraryLogger.Error(err, "The certificate could not be published")
			delay = publishRetryDelay
		} else if !published.Swap(true) {
			opts.Logger.Info("The controller is ready")
		}
		return false, nil
	})
}
