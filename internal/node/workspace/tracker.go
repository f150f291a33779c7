package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

// emptyTree is known to every git repository that uses SHA-1.
const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// tracker takes snapshots of a repository's files, in a git directory of its own that the agent
// cannot reach. So they hold whatever the agent does to its own: commit, rebase, or delete it.
// A Session without repositories has one tracker with no name, for its whole work directory.
type tracker struct {
	w    *Workspace
	name string
	tree string
	// without are further patterns that the tracker with no name passes over.
	without []string
}

// marks are the snapshots that matter, as ids of trees.
type marks struct {
	// Base is what the Session was given, and Last what its last Turn left.
	Base string `json:"base"`
	Last string `json:"last"`
	// AgentsIndex tells whether the agent's own index has changed since the last snapshot.
	AgentsIndex string `json:"agentsIndex"`
}

// change is what one Turn did.
type change struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Files int    `json:"files"`
}

func (w *Workspace) tracker(name string) tracker {
	return tracker{w: w, name: name, tree: filepath.Join(w.Dir(), name)}
}

func (w *Workspace) trackers(layout *Layout) (all []tracker) {
	for _, repository := range layout.Repositories {
		all = append(all, w.tracker(repository.Name))
	}
	if all == nil {
		return []tracker{w.tracker("")}
	}
	return all
}

func (t tracker) path(parts ...string) string {
	return t.w.private(append([]string{"tracking", "_" + t.name}, parts...)...)
}

// git works on the snapshots. It can read the work directory, and change nothing there.
func (t tracker) git() git {
	return git{
		w: t.w, dir: t.path("git"), env: []string{"GIT_DIR=" + t.path("git")},
		paths: confine.Paths{Read: []string{t.w.Dir()}, Write: []string{t.path("git")}},
	}
}

func (t tracker) marks() (marks, error) {
	m := marks{Base: emptyTree, Last: emptyTree}
	_, err := readJSON(t.path("marks.json"), &m)
	return m, err
}

// adopt begins with a fresh checkout. Its objects are linked and its index is copied, so that no
// file has to be read.
func (t tracker) adopt(ctx context.Context) error {
	if err := errors.Join(renew(t.path()), os.Mkdir(t.path("git"), 0o700)); err != nil {
		return err
	}
	source := filepath.Join(t.tree, ".git")
	err := filepath.WalkDir(source, func(path string, entry fs.DirEntry, err error) error {
		relative, _ := filepath.Rel(source, path)
		top, _, _ := strings.Cut(filepath.ToSlash(relative), "/")
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(t.path("git", relative), 0o700)
		case top == "objects":
			return os.Link(path, t.path("git", relative))
		case slices.Contains([]string{"HEAD", "config", "index", "shallow", filepath.Join("info", "exclude")}, relative):
			return CopyIndex(path, t.path("git", relative))
		}
		return nil
	})
	if err != nil {
		return err
	}
	tree, err := t.git().object(ctx, "write-tree")
	if err != nil {
		return err
	}
	return writeJSON(t.path("marks.json"), marks{Base: tree, Last: tree, AgentsIndex: t.agentsIndex()})
}

// CopyIndex copies a file with its time, by which git knows which entries of an index it can trust.
func CopyIndex(from, to string) error {
	content, err := os.ReadFile(from)
	info, statErr := os.Stat(from)
	if err := errors.Join(err, statErr); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, content, 0o600), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func (t tracker) agentsIndex() string {
	info, err := os.Lstat(filepath.Join(t.tree, ".git", "index"))
	if err != nil || !info.Mode().IsRegular() || t.name == "" {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}
