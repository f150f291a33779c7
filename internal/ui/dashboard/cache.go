package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/text/clip"
)

const (
	// maxKeptPrompt is how much of a prompt the overview shows and searches.
	maxKeptPrompt = 1 << 10
	// probeInterval is how soon the page shows that the server is away. A watch gives no sign of that.
	probeInterval = 2 * time.Second
	probeTimeout  = 10 * time.Second

	bySession = "session"
)

// resourceCache holds the resources that the pages show, and keeps them current with watches.
type resourceCache struct {
	cache.Cache
	// clusterScope says that the user may read the cluster-scoped kinds, such as Settings and NodeAgents.
	clusterScope bool

	mu      sync.Mutex
	changed chan struct{}
	outage  string
}

func startResourceCache(ctx context.Context, api client.Reader, opts Options) (*resourceCache, error) {
	options := cache.Options{Scheme: kube.Scheme, Mapper: kube.Mapper, DefaultTransform: dropUnshownFields}
	if !opts.AllNamespaces || apierrors.IsForbidden(tryList(ctx, api, &v1alpha1.SessionList{}, "")) {
		options.DefaultNamespaces = map[string]cache.Config{opts.Namespace: {}}
	}
	kinds := kindsThat(func(kind v1alpha1.Kind) bool { return kind.Workload })
	if err := tryListAll(ctx, api, kinds, opts.Namespace); err != nil {
		return nil, fmt.Errorf("read piloop's resources: %w", err)
	}
	clusterKinds := kindsThat(func(kind v1alpha1.Kind) bool { return !kind.Namespaced })
	clusterScope := tryListAll(ctx, api, clusterKinds, "") == nil
	if clusterScope {
		kinds = append(kinds, clusterKinds...)
	}

	informers, err := cache.New(opts.Config, options)
	if err != nil {
		return nil, err
	}
	c := &resourceCache{Cache: informers, clusterScope: clusterScope, changed: make(chan struct{})}
	if err := c.watch(ctx, kinds); err != nil {
		return nil, err
	}
	go func() { _ = c.Start(ctx) }() // It fails only if it is started twice.
	go wait.UntilWithContext(ctx, func(ctx context.Context) { c.probe(ctx, api, opts.Namespace) }, probeInterval)
	c.WaitForCacheSync(ctx)
	return c, ctx.Err()
}

func kindsThat(keep func(v1alpha1.Kind) bool) []v1alpha1.Kind {
	return slices.DeleteFunc(slices.Clone(v1alpha1.Kinds), func(kind v1alpha1.Kind) bool { return !keep(kind) })
}

// tryList checks that the server answers and allows a list. It selects one name, so that the server does not read every object.
func tryList(ctx context.Context, api client.Reader, list client.ObjectList, namespace string) error {
	return api.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{"metadata.name": v1alpha1.SettingsName})
}

func tryListAll(ctx context.Context, api client.Reader, kinds []v1alpha1.Kind, namespace string) error {
	for _, kind := range kinds {
		if err := tryList(ctx, api, kind.List.DeepCopyObject().(client.ObjectList), namespace); err != nil {
			return err
		}
	}
	return nil
}

func (c *resourceCache) watch(ctx context.Context, kinds []v1alpha1.Kind) error {
	onChange := toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { c.notify() },
		UpdateFunc: func(_, _ any) { c.notify() },
		DeleteFunc: func(any) { c.notify() },
	}
	for _, kind := range kinds {
		informer, err := c.GetInformer(ctx, kind.Object.DeepCopyObject().(client.Object))
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(onChange); err != nil {
			return err
		}
	}
	return c.IndexField(ctx, &v1alpha1.Turn{}, bySession, func(turn client.Object) []string {
		return []string{turn.(*v1alpha1.Turn).SessionKey().Name}
	})
}

// dropUnshownFields keeps large fields that no page shows out of memory.
func dropUnshownFields(object any) (any, error) {
	if o, ok := object.(client.Object); ok {
		o.SetManagedFields(nil)
		o.SetAnnotations(nil)
	}
	switch o := object.(type) {
	case *v1alpha1.Turn:
		o.Spec.Prompt = strings.Clone(clip.Head(o.Spec.Prompt, maxKeptPrompt))
		o.Status.Output = ""
	case *v1alpha1.Session:
		o.Spec.Workspace.Files = nil
	}
	return object, nil
}

// probe records whether the server answers.
func (c *resourceCache) probe(ctx context.Context, api client.Reader, namespace string) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	outage := ""
	if err := tryList(ctx, api, &v1alpha1.SessionList{}, namespace); err != nil {
		outage = err.Error()
	}
	c.mu.Lock()
	differs := outage != c.outage
	c.outage = outage
	c.mu.Unlock()
	if differs {
		c.notify()
	}
}

func (c *resourceCache) notify() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.changed = make(chan struct{})
}

// next returns a channel that is closed at the next change. If the server cannot be read, outage says why.
func (c *resourceCache) next() (changed <-chan struct{}, outage string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed, c.outage
}

// listShared fills the list with the cache's own objects, which the caller must not change.
func (c *resourceCache) listShared(ctx context.Context, list client.ObjectList, options ...client.ListOption) {
	_ = c.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...) // It fails only for a namespace that is not cached.
}
