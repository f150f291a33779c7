package dashboard

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/text/clip"
)

const (
	// maxKeptPrompt is what the overview shows and searches of one.
	maxKeptPrompt = 1 << 10
	// probeInterval is how soon the page tells that the server is away, of which a watch gives no sign.
	probeInterval = 2 * time.Second

	bySession = "session"
)

// mirror holds the resources that the user may see, as watches keep them.
type mirror struct {
	cache cache.Cache
	// seesNodes says that the user may read Settings and NodeAgents.
	seesNodes bool

	mu      sync.Mutex
	changed chan struct{}
	outage  string
}

func startMirror(ctx context.Context, api client.Client, opts Options) (*mirror, error) {
	// A name keeps the server from reading every Session.
	probe := func(ctx context.Context, list client.ObjectList, namespace string) error {
		return api.List(ctx, list, client.InNamespace(namespace), client.MatchingFields{"metadata.name": v1alpha1.SettingsName})
	}
	options := cache.Options{Scheme: kube.Scheme, Mapper: kube.Mapper, DefaultTransform: slim}
	if !opts.AllNamespaces || apierrors.IsForbidden(probe(ctx, &v1alpha1.SessionList{}, "")) {
		options.DefaultNamespaces = map[string]cache.Config{opts.Namespace: {}}
	}
	for _, list := range []client.ObjectList{&v1alpha1.SessionList{}, &v1alpha1.TurnList{}} {
		if err := probe(ctx, list, opts.Namespace); err != nil {
			return nil, fmt.Errorf("read piloop's resources: %w", err)
		}
	}

	m := &mirror{changed: make(chan struct{}), seesNodes: probe(ctx, &v1alpha1.SettingsList{}, "") == nil && probe(ctx, &v1alpha1.NodeAgentList{}, "") == nil}
	kinds := []client.Object{&v1alpha1.Session{}, &v1alpha1.Turn{}}
	if m.seesNodes {
		kinds = append(kinds, &v1alpha1.Settings{}, &v1alpha1.NodeAgent{})
	}
	var err error
	if m.cache, err = cache.New(opts.Config, options); err != nil {
		return nil, err
	}
	if err := m.watch(ctx, kinds); err != nil {
		return nil, err
	}
	go func() { _ = m.cache.Start(ctx) }() // It fails only if it is started twice.
	go m.probe(ctx, func(ctx context.Context) error { return probe(ctx, &v1alpha1.SessionList{}, opts.Namespace) })
	m.cache.WaitForCacheSync(ctx)
	return m, ctx.Err()
}

func (m *mirror) watch(ctx context.Context, kinds []client.Object) error {
	for _, kind := range kinds {
		informer, err := m.cache.GetInformer(ctx, kind)
		if err != nil {
			return err
		}
		if _, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { m.announce() }, UpdateFunc: func(_, _ any) { m.announce() }, DeleteFunc: func(any) { m.announce() },
		}); err != nil {
			return err
		}
	}
	return m.cache.IndexField(ctx, &v1alpha1.Turn{}, bySession, func(o client.Object) []string { return []string{o.(*v1alpha1.Turn).SessionKey().Name} })
}

// slim drops what is large and not shown.
func slim(object any) (any, error) {
	if o, ok := object.(client.Object); ok {
		o.SetManagedFields(nil)
		o.SetAnnotations(nil)
	}
	switch o := object.(type) {
	case *v1alpha1.Turn:
		o.Spec.Prompt, o.Status.Output = strings.Clone(clip.Head(o.Spec.Prompt, maxKeptPrompt)), ""
	case *v1alpha1.Session:
		o.Spec.Workspace.Files = nil
	}
	return object, nil
}

func (m *mirror) probe(ctx context.Context, ask func(context.Context) error) {
	for ctx.Err() == nil {
		time.Sleep(probeInterval)
		patient, cancel := context.WithTimeout(ctx, 5*probeInterval)
		var outage string
		if err := ask(patient); err != nil {
			outage = err.Error()
		}
		cancel()
		m.mu.Lock()
		differs := outage != m.outage
		m.outage = outage
		m.mu.Unlock()
		if differs {
			m.announce()
		}
	}
}

func (m *mirror) announce() {
	m.mu.Lock()
	defer m.mu.Unlock()
	close(m.changed)
	m.changed = make(chan struct{})
}

// next returns a channel that is closed at the next change, and why the server cannot be read, if it cannot.
func (m *mirror) next() (changed <-chan struct{}, outage string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changed, m.outage
}

// list shares what it returns with the cache, so that must not be changed.
func (m *mirror) list(ctx context.Context, list client.ObjectList, options ...client.ListOption) {
	_ = m.cache.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...) // It fails only for a namespace that it has nothing of.
}
