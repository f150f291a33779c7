// Package workspace keeps the files of the Sessions on a node, and runs commands among them.
//
// Whatever the agent can write is untrusted. This package reads there only through os.Root, and runs
// git there only confined and with a configuration of its own.
package workspace

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"

	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/storage/disk"
)

// Config says what a Session's commands are allowed and given.
type Config struct {
	Granted confine.Paths
	// HostRoots are where the host paths that a Session or an Agent names must lie.
	HostRoots []string
	// AllowUnconfined lets commands run on a node that cannot confine files.
	AllowUnconfined bool

	Env []string
	// Secrets are hidden in all that the commands print.
	Secrets           []string
	GitName, GitEmail string
}

// Workspace is one Session's files.
type Workspace struct {
	Config
	// Warn, if set, is called for work that a diff or a push leaves out.
	Warn func(string)

	store   *Store
	session string
	shared  Shared
}

// Layout is what a work directory was provisioned with. It is stored last, so it also says that provisioning is done.
type Layout struct {
	Repositories []Checkout `json:"repositories"`
	Shared       Shared     `json:"loan,omitzero"`
}

// Shared says that a child works in its parent's work directory. The child's own directory holds only its instructions.
type Shared struct {
	// Owner is the id of the Session whose directory is used. It is empty for a Session that uses its own.
	Owner    string `json:"lender"`
	ReadOnly bool   `json:"readOnly"`
}

// Checkout is a repository in a work directory.
type Checkout struct {
	Name string `json:"name"`
	// URL and SecretName are kept for a fork, whose spec names no repository.
	URL        string `json:"url"`
	SecretName string `json:"secretName"`
	// Commit was checked out. It is empty for a repository without commits.
	Commit string `json:"commit"`
	// Missing names the parts of the repository that were not fetched.
	Missing []string `json:"missing"`
}

// Dir is the agent's working directory.
func (w *Workspace) Dir() string { return w.store.Dir(cmp.Or(w.shared.Owner, w.session)) }

// OwnDir is the Session's own directory. It differs from Dir only if the Session shares its parent's.
func (w *Workspace) OwnDir() string { return w.store.Dir(w.session) }

// private returns a path in the Session's private directory. The agent reaches only the parts that it is granted.
func (w *Workspace) private(parts ...string) string {
	return filepath.Join(append([]string{w.store.dataDir, "sessions", w.session}, parts...)...)
}

// tempDir has a short path, because the Session's other directories leave no room for the name of a socket.
func (w *Workspace) tempDir() string {
	digest := sha256.Sum256([]byte(w.session))
	return filepath.Join(w.store.dataDir, "tmp", hex.EncodeToString(digest[:6]))
}

// dirs lists all directories of the Session.
func (w *Workspace) dirs() []string { return []string{w.OwnDir(), w.tempDir(), w.private()} }

// RestoreAccess undoes any chmod by which the agent has locked its owner out of one of the directories that piloop gives it.
// What lies within them stays as the agent has left it.
func (w *Workspace) RestoreAccess() error {
	for _, dir := range []string{w.Dir(), w.OwnDir(), w.private("home"), w.tempDir()} {
		if err := disk.GrantOwner(dir, 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (w *Workspace) trackingDir() string { return w.private("tracking") }

func (w *Workspace) layoutPath() string { return w.private("layout.json") }

func (w *Workspace) warn(format string, args ...any) {
	if w.Warn != nil {
		w.Warn(fmt.Sprintf(format, args...))
	}
}
