// Package workspace keeps the files of the Sessions on a node, and runs commands among them.
//
// Whatever the agent can write is untrusted. This package reads there only through os.Root, and runs
// git there only confined and with a configuration of its own.
package workspace

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/moby/sys/atomicwriter"

	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/storage/disk"
)

// Store is the part of a data directory that holds Sessions' files.
type Store struct {
	dataDir string
	Host    confine.Host
	locks   sync.Map // From Session id to *sync.Mutex.
}

// NewStore returns the Store in a data directory whose path is free of links.
func NewStore(dataDir string, environ []string) *Store {
	return &Store{dataDir: dataDir, Host: confine.NewHost(environ, dataDir)}
}

// Config is what a Session's commands are allowed and given.
type Config struct {
	Granted confine.Paths
	// HostRoots are where the host paths that a Session or an Agent names must lie.
	HostRoots []string
	// AllowUnconfined lets commands run where files cannot be confined.
	AllowUnconfined bool

	Env []string
	// Secrets are hidden in all that the commands print.
	Secrets           []string
	GitName, GitEmail string
}

// Workspace is one Session's files.
type Workspace struct {
	Config
	// Warn, if set, is told of work that a diff or a push leaves out.
	Warn func(string)

	store   *Store
	session string
	shared  Shared
}

// Workspace returns a Session's Workspace, which need not exist yet.
func (s *Store) Workspace(session string, config Config) *Workspace {
	return &Workspace{Config: config, store: s, session: session}
}

// Dir is the work directory of the Session with this id.
func (s *Store) Dir(session string) string { return filepath.Join(s.dataDir, "workspaces", session) }

// Sessions lists the ids of the Sessions that have a work directory.
func (s *Store) Sessions() (ids []string) {
	entries, _ := os.ReadDir(s.Dir("")) // Check reports what is wrong with the data directory.
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

// Space measures the file system that holds the data directory.
func (s *Store) Space() (disk.Space, error) { return disk.SpaceAt(s.dataDir) }

// Dir is the agent's working directory.
func (w *Workspace) Dir() string { return w.store.Dir(cmp.Or(w.shared.Owner, w.session)) }

// OwnDir is Dir, unless that is borrowed.
func (w *Workspace) OwnDir() string { return w.store.Dir(w.session) }

// private is a path beside the work directory. The agent reaches only those that it is granted.
func (w *Workspace) private(parts ...string) string {
	return filepath.Join(append([]string{w.store.dataDir, "sessions", w.session}, parts...)...)
}

// tempDir is not among the Session's other directories, whose paths leave no room for a socket's name.
func (w *Workspace) tempDir() string {
	digest := sha256.Sum256([]byte(w.session))
	return filepath.Join(w.store.dataDir, "tmp", hex.EncodeToString(digest[:6]))
}

func (w *Workspace) warn(format string, args ...any) {
	if w.Warn != nil {
		w.Warn(fmt.Sprintf(format, args...))
	}
}

// lock serialises the work on a Session's snapshots.
func (w *Workspace) lock() (unlock func()) {
	mutex, _ := w.store.locks.LoadOrStore(w.session, new(sync.Mutex))
	mutex.(*sync.Mutex).Lock()
	return mutex.(*sync.Mutex).Unlock
}

// Layout is what a work directory was given. It is stored last, so it also says that this is done.
type Layout struct {
	Repositories []Checkout `json:"repositories"`
	Shared       Shared     `json:"loan,omitzero"`
}

// Checkout is a repository in a work directory.
type Checkout struct {
	Name string `json:"name"`
	// URL and SecretName are kept for a fork, whose spec names no repository.
	URL        string `json:"url"`
	SecretName string `json:"secretName"`
	// Commit was checked out. It is empty for a repository without commits.
	Commit string `json:"commit"`
	// Missing names what the repository has and the checkout has not.
	Missing []string `json:"missing"`
}

// Layout returns nil until the work directory is ready.
func (s *Store) Layout(session string) (*Layout, error) {
	var layout Layout
	if found, err := readJSON(s.Workspace(session, Config{}).private("layout.json"), &layout); !found {
		return nil, err
	}
	return &layout, nil
}

func readJSON(path string, into any) (found bool, err error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err == nil {
		err = json.Unmarshal(content, into)
	}
	return err == nil, err
}

// writeJSON replaces a file in one step, even across a loss of power.
func writeJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, content, 0o600)
}

// Check says what is wrong with the data directory, if anything is.
func (s *Store) Check() error {
	info, err := os.Stat(s.dataDir)
	if err == nil && info.Mode().Perm()&0o077 != 0 && runtime.GOOS != "windows" {
		err = fmt.Errorf("other users can enter %s, which should have the mode 0700", s.dataDir)
	}
	probe := filepath.Join(s.dataDir, "probe")
	return cmp.Or(err, os.WriteFile(probe, make([]byte, 64<<10), 0o600), os.Remove(probe))
}

// Delete removes all of a Session's files.
func (s *Store) Delete(session string) error {
	w := s.Workspace(session, Config{})
	defer w.lock()()
	defer s.locks.Delete(session)
	return errors.Join(removeAll(w.OwnDir()), removeAll(w.tempDir()), removeAll(w.private()))
}

// removeAll follows no link, and gets past the read-only directories that tools leave behind.
func removeAll(path string) error {
	err := os.RemoveAll(path)
	if !errors.Is(err, fs.ErrPermission) {
		return err
	}
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), filepath.Base(path), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			return root.Chmod(path, 0o700)
		}
		return err
	})
	return errors.Join(err, root.RemoveAll(filepath.Base(path)))
}

// renew makes an empty directory in place of whatever is there.
func renew(path string) error {
	if err := removeAll(path); err != nil {
		return err
	}
	return os.MkdirAll(path, 0o700)
}
