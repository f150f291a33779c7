package server

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/node/runner"
)

// control decides when the server stops: on request, or when it has long been idle.
type control struct {
	runner      *runner.Runner
	idleTimeout time.Duration
	replaceable bool
	asked       chan struct{}
	ask         func()

	mu         sync.Mutex
	requests   int
	lastActive time.Time
}

func newControl(turns *runner.Runner, idleTimeout time.Duration, replaceable bool) *control {
	c := &control{runner: turns, idleTimeout: idleTimeout, replaceable: replaceable, asked: make(chan struct{}), lastActive: time.Now()}
	c.ask = sync.OnceFunc(func() { close(c.asked) })
	turns.OnChange(func(runner.Change) { c.touch(0) })
	return c
}

// busy keeps the server up until done is called.
func (c *control) busy() (done func()) {
	c.touch(1)
	return func() { c.touch(-1) }
}

func (c *control) touch(requests int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests, c.lastActive = c.requests+requests, time.Now()
}

func (c *control) longIdle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.requests == 0 && time.Since(c.lastActive) >= c.idleTimeout
}

// stopped is closed when the server should stop.
func (c *control) stopped(ctx context.Context) <-chan struct{} {
	context.AfterFunc(ctx, c.ask)
	go func() {
		ticks := time.Tick(c.idleTimeout / 10) // Never, without a timeout.
		for {
			select {
			case <-c.asked:
				return
			case <-ticks:
				if c.longIdle() && c.runner.CloseIfIdle() {
					c.ask()
				}
			}
		}
	}()
	return c.asked
}

func (c *control) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodDelete && (!r.URL.Query().Has(local.IfIdleParam) || c.runner.CloseIfIdle()) {
		c.ask()
	}
	info := local.Describe(os.Environ())
	info.Replaceable, info.ConfinesFiles = c.replaceable, c.runner.Workspaces.Host.ConfinesFiles()
	select {
	case <-c.asked:
		info.Stopping = true
	default:
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(info) // If it fails the client is gone.
}
