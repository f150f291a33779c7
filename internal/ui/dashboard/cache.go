package dashboard

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/text/clip"
)

// maxKeptPrompt is how much of a prompt the overview shows and searches.
const maxKeptPrompt = 1 << 10

// The indexes of Turns.
const (
	bySession = "session"
	// byAsking has, under the key "true", the Turns that wait for a decision.
	byAsking = "asking"
)

// resourceCache holds the resources that the pages show. watches.go keeps them current.
type resourceCache struct {
	api    client.Reader
	config *rest.Config
	kinds  []v1alpha1.Kind
	// namespace is the only one that is held. It is empty if all are.
	namespace string
	// clusterScope says that the user may read the cluster-scoped kinds, such as Settings and NodeAgents.
	clusterScope bool

	mu      sync.Mutex
	current cache.Cache
	changed chan struct{}
	// outage says why the resources may be out of date.
	outage string
}

// startResourceCache returns once it has all that the user may read.
func startResourceCache(ctx context.Context, api client.Reader, opts Options) (*resourceCache, error) {
	c := &resourceCache{api: api, config: opts.Config, changed: make(chan struct{})}
	if !opts.AllNamespaces || apierrors.IsForbidden(tryList(ctx, api, &v1alpha1.SessionList{}, "")) {
		c.namespace = opts.Namespace
	}
	if err := c.addKinds(ctx, c.namespace, func(kind v1alpha1.Kind) bool { return kind.Workload }); err != nil {
		return nil, fmt.Errorf("read piloop's resources: %w", err)
	}
	// The pages can do without the rest.
	_ = c.addKinds(ctx, c.namespace, func(kind v1alpha1.Kind) bool { return kind.Name == "Ledger" })
	c.clusterScope = c.addKinds(ctx, "", func(kind v1alpha1.Kind) bool { return !kind.Namespaced }) == nil

	watching, err := c.watchAnew(ctx)
	if err != nil {
		return nil, fmt.Errorf("watch piloop's resources: %w", err)
	}
	go c.keepWatching(ctx, watching)
	return c, nil
}

// addKinds adds the chosen kinds if the user may list them all.
func (c *resourceCache) addKinds(ctx context.Context, namespace string, chosen func(v1alpha1.Kind) bool) error {
	kinds := slices.DeleteFunc(slices.Clone(v1alpha1.Kinds), func(kind v1alpha1.Kind) bool { return !chosen(kind) })
	for _, kind := range kinds {
		if err := tryList(ctx, c.api, kind.List.DeepCopyObject().(client.ObjectList), namespace); err != nil {
			return err
		}
	}
	c.kinds = append(c.kinds, kinds...)
	return nil
}

// tryList checks that the server answers and allows a list. It selects one name, so that the server does not read every object.
func tryList(ctx context.Context, api client.Reader, list client.ObjectList, namespace string) error {
	return api.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{"metadata.name": v1alpha1.SettingsName})
}

func addIndexes(ctx context.Context, informers cache.Cache) error {
	err := informers.IndexField(ctx, &v1alpha1.Turn{}, bySession, func(turn client.Object) []string {
		return []string{turn.(*v1alpha1.Turn).SessionKey().Name}
	})
	if err != nil {
		return err
	}
	return informers.IndexField(ctx, &v1alpha1.Turn{}, byAsking, func(turn client.Object) []string {
		return []string{fmt.Sprint(needsDecision(turn.(*v1alpha1.Turn)))}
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

func (c *resourceCache) notify() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.changed)
	c.changed = make(chan struct{})
}

// next returns a channel that is closed at the next change. If the resources may be out of date, outage says why.
func (c *resourceCache) next() (changed <-chan struct{}, outage string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changed, c.outage
}

func (c *resourceCache) reader() client.Reader {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

// listShared fills the list with the cache's own objects, which the caller must not change.
func (c *resourceCache) listShared(ctx context.Context, list client.ObjectList, options ...client.ListOption) {
	// It fails only for a kind or a namespace that is not held.
	_ = c.reader().List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
}
