package controllers_test

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"

	k8sclock "k8s.io/utils/clock"

	"github.com/piloop/piloop/controllers/cluster"
	"github.com/piloop/piloop/controllers/nodeagent"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/server"
	"github.com/piloop/piloop/internal/storage/datadir"
	"github.com/piloop/piloop/pkg/engine"
)

// startManager runs reconcilers with a cache of their own, until the spec ends or stop is called.
func startManager(config *rest.Config, setup func(ctrl.Manager) error) (stop func()) {
	GinkgoHelper()
	lifetime, cancel := context.WithCancel(ctx)
	mgr, err := server.NewManager(lifetime, config, GinkgoLogr)
	Expect(err).NotTo(HaveOccurred())
	Expect(setup(mgr)).To(Succeed())
	stopped := make(chan error, 1)
	go func() { stopped <- mgr.Start(lifetime) }()
	stop = sync.OnceFunc(func() {
		cancel()
		Expect(<-stopped).To(Succeed())
	})
	DeferCleanup(stop)
	return stop
}

func startController() {
	startManager(config, func(mgr ctrl.Manager) error { return cluster.Setup(mgr, clock) })
}

// startNode runs the node agent node-a, on which every engine is the fake one.
func startNode(maxTurns int) (stop func()) {
	GinkgoHelper()
	limits := node.Limits{MaxTurns: maxTurns, Standbys: 1, StandbyTimeout: 1000 * time.Hour}
	return startNodeWith("node-a", limits, func(engines.Options) map[string]engine.Engine {
		all := map[string]engine.Engine{}
		for _, name := range engines.Names() {
			all[name] = fakeEngine
		}
		return all
	})
}

// startPiNode runs a node agent with the real engines, and the pi that is on PATH now.
func startPiNode(name string, maxTurns int) {
	GinkgoHelper()
	startNodeWith(name, node.Limits{MaxTurns: maxTurns}, engines.New)
}

func startNodeWith(name string, limits node.Limits, newEngines func(engines.Options) map[string]engine.Engine) (stop func()) {
	GinkgoHelper()
	dir := filepath.Join(dataDir, name)
	Expect(os.MkdirAll(dir, 0o700)).To(Succeed())
	limits.CleanupTimeout = time.Minute
	options := server.NodeOptions{Name: name, Dir: datadir.Dir(dir), Limits: limits, Output: server.Output{Logger: GinkgoLogr}}
	agent, err := server.OpenNode(ctx, options, newEngines, clock)
	Expect(err).NotTo(HaveOccurred())

	observed := rest.CopyConfig(config)
	observed.Wrap(nodeRequests.wrap)
	stopManager := startManager(observed, func(mgr ctrl.Manager) error { return nodeagent.Setup(mgr, agent) })
	stop = func() {
		stopManager()
		agent.Node.Close()
		Expect(agent.Node.Log().Close()).To(Succeed())
	}
	DeferCleanup(stop)
	return stop
}

func startAll() {
	startController()
	startNode(4)
}

// offsetClock runs with the real clock, as the API server's does, but a spec can set it ahead.
type offsetClock struct {
	k8sclock.RealClock
	offset atomic.Int64
}

func (c *offsetClock) step(duration time.Duration)     { c.offset.Add(int64(duration)) }
func (c *offsetClock) Now() time.Time                  { return time.Now().Add(time.Duration(c.offset.Load())) }
func (c *offsetClock) Since(t time.Time) time.Duration { return c.Now().Sub(t) }

// requestLog sees a node agent's requests to the API server, and can fail some.
type requestLog struct {
	mu       sync.Mutex
	requests []*http.Request

	failedMethod, failedSuffix string
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func matches(request *http.Request, method, pathSuffix string) bool {
	return request.Method == method && strings.HasSuffix(request.URL.Path, pathSuffix)
}

func (l *requestLog) wrap(next http.RoundTripper) http.RoundTripper {
	return roundTripper(func(request *http.Request) (*http.Response, error) {
		l.mu.Lock()
		l.requests = append(l.requests, request)
		fails := matches(request, l.failedMethod, l.failedSuffix)
		l.mu.Unlock()
		if fails {
			return nil, errors.New("the API server does not answer")
		}
		return next.RoundTrip(request)
	})
}

func (l *requestLog) fail(method, pathSuffix string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failedMethod, l.failedSuffix = method, pathSuffix
}

func (l *requestLog) count(method, pathSuffix string) (matching int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, request := range l.requests {
		if matches(request, method, pathSuffix) {
			matching++
		}
	}
	return matching
}

// awaitQuiet returns once the node agent has made no request for a while, and so has no reconcile under way.
func awaitQuiet() {
	GinkgoHelper()
	last := -1
	Eventually(func() bool {
		before := last
		last = nodeRequests.total()
		return last == before
	}).WithPolling(300 * time.Millisecond).Should(BeTrue())
}

func (l *requestLog) total() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.requests)
}
