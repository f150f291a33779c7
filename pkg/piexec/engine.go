// Package piexec runs one Turn in one process of the Pi coding agent, and translates what that
// prints into events.
package piexec

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Options configure an Engine.
type Options struct {
	// DataDir holds pi-sessions/ and cache/. It must be absolute, and free of links.
	DataDir string
	// Environ is the host's environment. Pi is found on its PATH, and inherits only a few variables.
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
	finder  finder
	holds   sync.Map // From Session id to *hold.
}

var _ engine.SlowStarter = (*Engine)(nil)

// New returns an Engine. It does not look for Pi until that is needed.
func New(options Options) *Engine {
	return &Engine{options: options}
}

// Check returns the version of the Pi that a Turn would run.
func (e *Engine) Check(ctx context.Context) (string, error) {
	pi, err := e.finder.find(ctx, e.environment())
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
	for _, path := range []string{files.conversation, files.conversation + draftSuffix, files.configDir, files.lease, files.lease + draftSuffix} {
		err = errors.Join(err, os.RemoveAll(path))
	}
	return errors.Join(err, unlock(lock), os.RemoveAll(files.lock))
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
