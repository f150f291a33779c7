// Package datadir names the files in a data directory, and lets one server at a time own it.
package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/piloop/piloop/internal/storage/stamp"
)

// ErrInUse means that a server holds the directory.
var ErrInUse = errors.New("another piloop is already running there")

const (
	lockRetry = 10 * time.Millisecond
	// ownTimeout is longer than a client holds the server's lock to see whether it is free.
	ownTimeout = 200 * time.Millisecond
)

// Dir is the absolute path of a data directory.
type Dir string

// Resolve returns the directory at path, or the default one for no path. It creates nothing.
func Resolve(path string) (Dir, error) {
	if path != "" {
		path, err := filepath.Abs(path)
		return Dir(path), err
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return Dir(filepath.Join(state, "piloop")), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; pass --data-dir", err)
	}
	return Dir(filepath.Join(home, ".local", "state", "piloop")), nil
}

// Of returns the data directory that this kubeconfig belongs to. It reports false for any other kubeconfig.
func Of(kubeconfig string) (Dir, bool) {
	path, err := filepath.Abs(kubeconfig)
	if err != nil {
		return "", false
	}
	dir := Dir(filepath.Dir(path))
	_, err = os.Stat(dir.State())
	return dir, err == nil && path == dir.Kubeconfig()
}

// Kubeconfig gives full access to the embedded server.
func (d Dir) Kubeconfig() string { return d.join("kubeconfig") }

// State is the embedded server's database.
func (d Dir) State() string { return d.join("state.db") }

// Certificate holds the embedded server's certificate and key.
func (d Dir) Certificate() string { return d.join("server.pem") }

// Events is the node's event log.
func (d Dir) Events() string { return d.join("events.db") }

// DiskID holds an id that distinguishes this directory from any other of a node with the same name.
func (d Dir) DiskID() string { return d.join("disk-id") }

// Reserve holds room on the disk for when that is full.
func (d Dir) Reserve() string { return d.join("reserve") }

// LockID is the same for two paths only if the same lock guards them. So it tells a directory from its copy.
func (d Dir) LockID() string { return stamp.FileID(d.serverLock().Path()) }

// ServerLog is the output of a server that a client started in the background.
func (d Dir) ServerLog() string { return d.join("server.log") }

func (d Dir) join(name string) string { return filepath.Join(string(d), name) }

// Create makes the directory if need be, and keeps other users out of it.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("create the data directory: %w; pass another --data-dir", err)
	}
	// The sticky bit marks a directory such as /tmp, which its other users still need.
	if info, err := os.Stat(string(d)); err == nil && info.Mode()&os.ModeSticky != 0 {
		return fmt.Errorf("%s is shared with other users; pass a directory of piloop's own as --data-dir", d)
	}
	return os.Chmod(string(d), 0o700)
}

// Own takes the directory for a server, until the lock is closed or the process ends.
func (d Dir) Own(ctx context.Context) (*flock.Flock, error) {
	ctx, cancel := context.WithTimeout(ctx, ownTimeout)
	defer cancel()
	lock := d.serverLock()
	_, err := lock.TryLockContext(ctx, lockRetry)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("%s: %w; use that one, stop it with `piloop down`, or pass another --data-dir", d, ErrInUse)
	}
	return lock, err
}

// InUse reports whether a server holds the directory.
func (d Dir) InUse() (bool, error) {
	lock := d.serverLock()
	free, err := lock.TryRLock()
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	}
	return !free, errors.Join(err, lock.Close())
}

func (d Dir) serverLock() *flock.Flock { return flock.New(d.join("server.lock")) }

// LockClients waits for the client lock. Only its holder may start or restart the server.
func (d Dir) LockClients(ctx context.Context) (*flock.Flock, error) {
	lock := flock.New(d.join("client.lock"))
	_, err := lock.TryLockContext(ctx, lockRetry)
	return lock, err
}
