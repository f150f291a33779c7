package workspace

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/storage/disk"
)

// Store is the part of a data directory that holds Sessions' files.
type Store struct {
	Host confine.Host

	dataDir string
	// id distinguishes this Store's scratch directories from those that an earlier node agent has left.
	id                string
	uploadIdleTimeout time.Duration

	// mu guards activities, and is never held over I/O.
	mu         sync.Mutex
	activities map[string]*activity
}

// NewStore returns the Store in a data directory whose path is free of links.
func NewStore(dataDir string, environ []string) *Store {
	return &Store{
		Host:              confine.NewHost(environ, dataDir),
		dataDir:           dataDir,
		id:                rand.Text()[:8],
		uploadIdleTimeout: defaultUploadIdleTimeout,
		activities:        map[string]*activity{},
	}
}

// Workspace returns a Session's Workspace, which need not exist yet. It reads nothing, so it does not know whether the
// Session shares its parent's directory. Use Open where that matters.
func (s *Store) Workspace(session string, config Config) *Workspace {
	return &Workspace{Config: config, store: s, session: session}
}

// Open returns a Session's Workspace as its Turns see it. The layout is nil until the Session is provisioned.
// The Workspace is valid even beside an error.
func (s *Store) Open(session string, config Config) (*Workspace, *Layout, error) {
	w := s.Workspace(session, config)
	layout, err := s.Layout(session)
	if err != nil {
		return w, nil, err
	}
	if layout != nil {
		w.shared = layout.Shared
	}
	return w, layout, nil
}

// Layout returns nil until the Session is provisioned.
func (s *Store) Layout(session string) (*Layout, error) {
	var layout *Layout
	if err := readJSON(s.Workspace(session, Config{}).layoutPath(), &layout); err != nil {
		return nil, err
	}
	return layout, nil
}

// HasLayout reports whether the Session has been provisioned on this disk.
func (s *Store) HasLayout(session string) bool {
	return exists(s.Workspace(session, Config{}).layoutPath())
}

// requireLayout is Layout for a caller that needs the Session to be provisioned.
func (s *Store) requireLayout(session string) (*Layout, error) {
	layout, err := s.Layout(session)
	if err == nil && layout == nil {
		return nil, errNotReady
	}
	return layout, err
}

// Dir is the work directory of the Session with this id.
func (s *Store) Dir(session string) string { return filepath.Join(s.dataDir, "workspaces", session) }

// Sessions lists the ids of the Sessions that have a work directory.
func (s *Store) Sessions() []string {
	entries, _ := os.ReadDir(s.Dir("")) // Check reports what is wrong with the data directory.
	var ids []string
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

// Space measures the file system that holds the data directory.
func (s *Store) Space() (disk.Space, error) { return disk.SpaceAt(s.dataDir) }

// Check says what is wrong with the data directory, if anything is.
func (s *Store) Check() error {
	info, err := os.Stat(s.dataDir)
	if err != nil {
		return err
	}
	if info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		return fmt.Errorf("other users can enter %s, which should have the mode 0700", s.dataDir)
	}
	probe := filepath.Join(s.dataDir, "probe")
	if err := os.WriteFile(probe, make([]byte, 64<<10), 0o600); err != nil {
		_ = os.Remove(probe) // A full disk leaves a part of it.
		return err
	}
	return os.Remove(probe)
}

// Delete removes all of a Session's files. It first cancels the Session's pushes, uploads and snapshots, so it never
// waits for a client or the network.
func (s *Store) Delete(session string) error {
	release := s.cancelOperations(session)
	defer release()
	for _, dir := range s.Workspace(session, Config{}).dirs() {
		if err := disk.RemoveAll(dir); err != nil {
			return err
		}
	}
	return nil
}
