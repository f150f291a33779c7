package server

import (
	"context"
	"net/http"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/server/metrics"
)

// NewManager returns a manager for the reconcilers of the controller, of a node agent, or of both.
func NewManager(ctx context.Context, api *rest.Config, logger logr.Logger, edits ...func(*ctrl.Options)) (ctrl.Manager, error) {
	options := ctrl.Options{
		Scheme:         kube.Scheme,
		MapperProvider: func(*rest.Config, *http.Client) (meta.RESTMapper, error) { return kube.Mapper, nil },
		Cache:          cache.Options{DefaultTransform: cache.TransformStripManagedFields()},
		Logger:         logger,
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: new(true)}, // A process may make several managers in turn.
	}
	for _, edit := range edits {
		edit(&options)
	}
	mgr, err := ctrl.NewManager(api, options)
	if err != nil {
		return nil, err
	}
	return mgr, index.Register(ctx, mgr.GetFieldIndexer())
}

// countResources exports the counts of resources once this process leads.
func countResources(mgr ctrl.Manager) error {
	return mgr.Add(manager.RunnableFunc(func(context.Context) error { return metrics.WatchResources(mgr.GetCache()) }))
}

// runningManager is a manager that has been started.
type runningManager struct {
	// running ends when the manager has stopped, which it also does by itself on a failure.
	running context.Context
	stop    func() error
}

func startManager(ctx context.Context, mgr ctrl.Manager) *runningManager {
	running, stopped := context.WithCancel(context.WithoutCancel(ctx))
	ctx, cancel := context.WithCancel(ctx)
	var err error
	go func() {
		defer stopped()
		err = mgr.Start(ctx)
	}()
	stop := func() error {
		cancel()
		<-running.Done()
		return err
	}
	return &runningManager{running: running, stop: stop}
}
