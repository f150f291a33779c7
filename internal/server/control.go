package server

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/node"
	"github.com/piloop/piloop/internal/node/change"
)

// control decides when the server stops: on request, or when it has long been idle.
type control struct {
	node        *node.Node
	lockID      string
	idleTimeout time.Duration
	replaceable bool
	// stopping is closed by stop.
	stopping chan struct{}
	stop     func()

	mu         sync.Mutex
	requests   int
	lastActive time.Time
}

func newControl(served *node.Node, opts Options) *control {
	c := &control{
		node:        served,
		lockID:      opts.Dir.LockID(),
		idleTimeout: opts.IdleTimeout,
		replaceable: opts.Replaceable,
		stopping:    make(chan struct{}),
		lastActive:  time.Now(),
	}
	c.stop = sync.OnceFunc(func() { close(c.stopping) })
	served.OnChange(func(change.Change) { c.touch(0) })
	return c
}

// beginRequest keeps the server up until done is called.
func (c *control) beginRequest() (done func()) {
	c.touch(1)
	return func() { c.touch(-1) }
}

// touch notes activity, and adds to the count of open requests.
func (c *control) touch(requests int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests += requests
	c.lastActive = time.Now()
}

func (c *control) longIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.requests == 0 && time.Since(c.lastActive) >= c.idleTimeout
}

// stopped is closed when the server should stop.
func (c *control) stopped(ctx context.Context) <-chan struct{} {
	context.AfterFunc(ctx, c.stop)
	go func() {
		ticks := time.Tick(c.idleTimeout / 10) // With no timeout, this never ticks.
		for {
			select {
			case <-c.stopping:
				return
			case <-ticks:
				if c.longIdle() && c.node.CloseIfIdle() {
					c.stop()
				}
			}
		}
	}()
	return c.stopping
}

// ServeHTTP describes the server. A DELETE also stops it.
func (c *control) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if wanted := r.Header.Get(local.LockHeader); wanted != "" && wanted != c.lockID {
		http.Error(w, "this is the server of another data directory", http.StatusMisdirectedRequest)
		return
	}
	if r.Method == http.MethodDelete && (!r.URL.Query().Has(local.IfIdleParam) || c.node.CloseIfIdle()) {
		c.stop()
	}
	info := local.Describe(os.Environ())
	info.Replaceable = c.replaceable
	info.ConfinesFiles = c.node.Workspaces().Host.ConfinesFiles()
	select {
	case <-c.stopping:
		info.Stopping = true
	default:
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(info) // If it fails the client is gone.
}
