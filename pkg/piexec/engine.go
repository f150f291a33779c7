// Package piexec runs one Turn in one process of the Pi coding agent, and translates what Pi
// prints into events.
package piexec

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Options configure an Engine.
type Options struct {
	// DataDir holds pi-sessions/ and cache/. It must be absolute, and free of links.
	DataDir string
	// Environ is the host's environment. Pi is found on its PATH.
	Environ []string
	// Host names this machine in leases.
	Host string
	// Log keeps what is known of each conversation.
	Log *events.Log
}

// Capabilities are Pi's. It reads one prompt, and runs its tools without asking.
var Capabilities = engine.Capabilities{Title: "Pi", Program: "pi"}

// Engine is the engine.Engine that runs Pi.
type Engine struct {
	options Options
	holds   sync.Map // From Session id to *hold.

	// probes are the checks of Pi's version that are under way, and lastProbed is the last that succeeded.
	probes     singleflight.Group
	lastProbed atomic.Pointer[program]
}

var _ engine.SlowStarter = (*Engine)(nil)

// New returns an Engine. It does not look for Pi until Pi is needed.
func New(options Options) *Engine {
	return &Engine{options: options}
}

// Check returns the version of the Pi that a Turn would run, even if it is too old.
func (e *Engine) Check(ctx context.Context) (string, error) {
	pi, err := e.find(ctx)
	return pi.version, err
}

// Delete removes the Session's conversation and private configuration.
func (e *Engine) Delete(session string) error {
	files := e.files(session)
	lock, _, err := lockLease(files, e.options.Host)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // No Session has run on this node.
	}
	if err != nil {
		return err
	}
	err = files.removeAllButLock()
	unlock(lock)
	if err != nil {
		return err
	}
	return os.RemoveAll(files.lock) // Windows cannot remove it while it is open.
}

// draftSuffix marks a file that is being written, or was when its writer died.
const draftSuffix = ".new"

// sessionFiles are the paths that the engine keeps for one Session.
type sessionFiles struct {
	conversation, lease, lock, configDir string
}

func (e *Engine) files(session string) sessionFiles {
	base := filepath.Join(e.options.DataDir, "pi-sessions", session)
	return sessionFiles{conversation: base + ".jsonl", lease: base + ".jsonl.lease", lock: base + ".jsonl.lock", configDir: base}
}

func (f sessionFiles) removeAllButLock() error {
	for _, path := range []string{f.conversation, f.conversation + draftSuffix, f.configDir, f.lease, f.lease + draftSuffix} {
		if err := disk.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
