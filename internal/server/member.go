package server

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io/fs"
	"net"
	"os"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/nodeagent"
	"github.com/piloop/piloop/internal/apiserver/aggregation"
	"github.com/piloop/piloop/internal/apiserver/identity"
	"github.com/piloop/piloop/internal/apiserver/subresources"
	"github.com/piloop/piloop/internal/client/kube"
	"github.com/piloop/piloop/internal/server/heartbeat"
	"github.com/piloop/piloop/internal/storage/datadir"
)

const (
	// requestTimeout bounds the wait, at shutdown, for a diff or a push that is under way.
	requestTimeout = 5 * time.Second
	// trustTimeout bounds the wait for the API server to say who the controllers are.
	trustTimeout = 10 * time.Second
)

// MemberOptions configure RunNode.
type MemberOptions struct {
	NodeOptions
	ClusterOptions
	LeaseDuration time.Duration
	// DrainTimeout is how long the running Turns get to finish when the context ends.
	DrainTimeout time.Duration
	MinFreeBytes int64
}

// RunNode runs a node agent of a cluster until the context ends and its Turns have finished.
func RunNode(ctx context.Context, opts MemberOptions) error {
	config, err := opts.config()
	if err != nil {
		return err
	}
	var ready atomic.Bool
	stopMonitor, err := monitor(ctx, opts.MetricsAddress, func() bool { return ready.Load() && ctx.Err() == nil })
	if err != nil {
		return err
	}
	defer stopMonitor()
	listener, err := opts.listen(ctx)
	if err != nil {
		return err
	}
	defer listener.Close()

	opts.Credentials = []string{opts.Kubeconfig, config.BearerTokenFile, config.KeyFile}
	return withNode(ctx, opts.NodeOptions, func(lifetime context.Context, agent nodeagent.Options) error {
		m := &member{MemberOptions: opts, agent: agent}
		if err := m.join(ctx, config, listener.Addr()); err != nil {
			return err
		}
		return m.run(ctx, lifetime, config, listener, &ready)
	})
}

// member is a node agent in a cluster.
type member struct {
	MemberOptions
	agent nodeagent.Options
	live  client.Client
	self  identity.Identity
}

// join returns once this node agent holds the Lease for its name.
func (m *member) join(ctx context.Context, config *rest.Config, address net.Addr) error {
	holder, err := diskID(m.Dir)
	if err != nil {
		return err
	}
	if m.live, err = kube.NewClient(config); err != nil {
		return err
	}
	if m.self, err = identity.New(m.Name, m.Host); err != nil {
		return err
	}
	m.agent.Member = &nodeagent.Member{
		Endpoint:     v1alpha1.Endpoint{Address: address.String(), Certificate: m.self.Leaf.Raw},
		Heartbeat:    &heartbeat.Heartbeat{API: m.live, Node: m.Name, Holder: holder, Duration: m.LeaseDuration, Logger: m.Logger},
		MinFreeBytes: m.MinFreeBytes,
	}
	return m.agent.Member.Heartbeat.Claim(ctx)
}

func (m *member) run(ctx, lifetime context.Context, config *rest.Config, listener net.Listener, ready *atomic.Bool) error {
	mgr, err := NewManager(lifetime, config, m.LibraryLogger, onlyNode(m.Name))
	if err != nil {
		return err
	}
	if _, err := mgr.GetCache().GetInformer(lifetime, aggregation.APIService()); err != nil {
		return err
	}
	if err := errors.Join(nodeagent.Setup(mgr, m.agent), mgr.Add(m.agent.Member.Heartbeat)); err != nil {
		return err
	}
	controllersIn := func(api client.Reader) identity.Source {
		return func() ([]*x509.Certificate, error) {
			limited, cancel := context.WithTimeout(lifetime, trustTimeout)
			defer cancel()
			return aggregation.Controllers(limited, api)
		}
	}
	// During an outage the cache is all there is. After one it can be half a minute behind a new controller.
	trust := m.self.Mutual(controllersIn(mgr.GetCache()), controllersIn(m.live))
	server := serve(tls.NewListener(listener, trust), subresources.Handler(m.Name, m.live, m.agent.Node))
	defer server.Close()

	reconcilers := startManager(lifetime, mgr)
	go func() {
		if mgr.GetCache().WaitForCacheSync(lifetime) {
			ready.Store(true)
			m.Logger.Info("The node agent is ready", "node", m.Name)
		}
	}()
	select {
	case <-reconcilers.running.Done():
		return reconcilers.stop()
	case <-ctx.Done():
	}

	m.Logger.Info("Draining. Signal again to stop at once.", "turns", m.agent.Node.RunningTurns(), "timeout", m.DrainTimeout.String())
	draining, cancel := context.WithTimeout(reconcilers.running, m.DrainTimeout)
	defer cancel()
	m.agent.Node.Drain(draining)
	m.Stopping()
	err = stopNode(lifetime, m.agent, m.live, reconcilers)

	answering, cancel := context.WithTimeout(lifetime, requestTimeout)
	defer cancel()
	_ = server.Shutdown(answering) // A request that takes longer is cut off, and its client sees an error.
	return err
}

// onlyNode limits a manager's cache to the objects of one node.
func onlyNode(name string) func(*ctrl.Options) {
	only := func(field, value string) cache.ByObject {
		return cache.ByObject{Field: fields.OneTermEqualSelector(field, value)}
	}
	return func(o *ctrl.Options) {
		o.Cache.ByObject = map[client.Object]cache.ByObject{
			&v1alpha1.Session{}:      only("status.nodeName", name),
			&v1alpha1.Turn{}:         only("status.nodeName", name),
			&v1alpha1.NodeAgent{}:    only("metadata.name", name),
			&corev1.Node{}:           only("metadata.name", name),
			aggregation.APIService(): only("metadata.name", aggregation.APIService().GetName()),
		}
	}
}

// diskID identifies the data directory, across restarts.
func diskID(dir datadir.Dir) (string, error) {
	id, err := os.ReadFile(dir.DiskID())
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(id) == 0 {
		id = []byte(rand.Text())
		err = os.WriteFile(dir.DiskID(), id, 0o600)
	}
	return string(id), err
}
