package dashboard

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
)

const (
	// probeInterval is how often the server is asked for a sign of life. A watch on a silent server gives no sign of that.
	probeInterval = time.Second
	probeTimeout  = 4 * time.Second
)

// keepWatching replaces the watches whenever they break. Left to themselves they would wait up to half a minute, and could not
// say when they have caught up.
func (c *resourceCache) keepWatching(ctx, watching context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		<-watching.Done()
		c.setOutage(context.Cause(watching))
		if c.probe(ctx) != nil {
			return
		}
		if renewed, err := c.watchAnew(ctx); err == nil {
			watching = renewed
		}
	}, probeInterval)
}

// watchAnew reads all resources into a new cache, and ends the outage. The context that it returns ends when a watch breaks.
func (c *resourceCache) watchAnew(ctx context.Context) (context.Context, error) {
	watching, fail := context.WithCancelCause(ctx)
	informers, err := c.newInformers(watching, fail)
	if err != nil {
		fail(err)
		return nil, err
	}
	go func() { fail(informers.Start(watching)) }()
	go wait.UntilWithContext(watching, func(ctx context.Context) {
		if err := c.probe(ctx); err != nil {
			fail(err)
		}
	}, probeInterval)
	if !informers.WaitForCacheSync(watching) {
		return nil, context.Cause(watching)
	}
	c.mu.Lock()
	c.current = informers
	c.mu.Unlock()
	c.setOutage(nil)
	return watching, nil
}

func (c *resourceCache) newInformers(ctx context.Context, fail func(error)) (cache.Cache, error) {
	config := rest.CopyConfig(c.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return failureReporter{next: next, fail: fail} })
	options := cache.Options{
		Scheme:                      kube.Scheme,
		Mapper:                      kube.Mapper,
		DefaultTransform:            dropUnshownFields,
		DefaultWatchErrorHandler:    func(_ context.Context, _ *toolscache.Reflector, err error) { fail(err) },
		ReaderFailOnMissingInformer: true,
	}
	if c.namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{c.namespace: {}}
	}
	informers, err := cache.New(config, options)
	if err != nil {
		return nil, err
	}
	onChange := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { c.notify() },
		UpdateFunc: func(_, _ any) { c.notify() },
		DeleteFunc: func(any) { c.notify() },
	}
	for _, kind := range c.kinds {
		informer, err := informers.GetInformer(ctx, kind.Object.DeepCopyObject().(client.Object))
		if err != nil {
			return nil, err
		}
		if _, err := informer.AddEventHandler(onChange); err != nil {
			return nil, err
		}
	}
	return informers, addIndexes(ctx, informers)
}

// failureReporter reports the failures that a watch would retry in silence.
type failureReporter struct {
	next http.RoundTripper
	fail func(error)
}

func (f failureReporter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := f.next.RoundTrip(request)
	switch {
	case err != nil:
		f.fail(err)
	case response.StatusCode > http.StatusInternalServerError:
		f.fail(errors.New(response.Status))
	}
	return response, err
}

func (c *resourceCache) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return tryList(ctx, c.api, &v1alpha1.SessionList{}, c.namespace)
}

func (c *resourceCache) setOutage(cause error) {
	c.mu.Lock()
	c.outage = ""
	if cause != nil {
		c.outage = cause.Error()
	}
	c.mu.Unlock()
	c.notify()
}
