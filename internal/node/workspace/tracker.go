package workspace

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/storage/disk"
)

// tracker takes snapshots of a repository's files, in a git directory that the agent cannot reach. So the snapshots
// survive whatever the agent does to its own git directory: a commit, a rebase, or its removal.
// The tracker with no name has the files beside the repositories, or all files of a Session without any.
type tracker struct {
	w    *Workspace
	name string
	// dir holds the files.
	dir string
	// excludes are the entries of the work directory that the tracker with no name leaves to others.
	excludes []string
}

// marks are the snapshots that diffs start from, as ids of trees.
type marks struct {
	// Base is what the Session was provisioned with, and Last is what its last Turn left.
	Base string `json:"base"`
	Last string `json:"last"`
	// AgentIndex is a stamp of the agent's own index, as of the last snapshot.
	AgentIndex string `json:"agentsIndex"`
}

func (w *Workspace) tracker(name string) tracker {
	return tracker{w: w, name: name, dir: filepath.Join(w.Dir(), name)}
}

// trackers returns one for each repository, and then the tracker with no name.
func (w *Workspace) trackers(layout *Layout) []tracker {
	var all []tracker
	for _, repository := range layout.Repositories {
		all = append(all, w.tracker(repository.Name))
	}
	return append(all, w.besideTracker(layout))
}

func (w *Workspace) besideTracker(layout *Layout) tracker {
	t := w.tracker("")
	t.excludes = []string{instructionsFile, patchDir}
	for _, repository := range layout.Repositories {
		t.excludes = append(t.excludes, repository.Name)
	}
	return t
}

// excludeOptions overrule any .gitignore of the agent's.
func (t tracker) excludeOptions() (options []string) {
	for _, name := range t.excludes {
		options = append(options, "--exclude=/"+name)
	}
	return options
}

// hasNoFiles spares most Turns the git commands for the files beside their repositories.
func (t tracker) hasNoFiles() bool {
	entries, _ := os.ReadDir(t.dir) // A directory that is gone has none.
	return !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return !slices.Contains(t.excludes, entry.Name()) })
}

// openDir first makes the directory readable, if the agent has taken that right away.
func (t tracker) openDir() (*os.Root, error) {
	work, err := os.OpenRoot(t.w.Dir())
	if err != nil {
		return nil, err
	}
	defer work.Close()
	name := cmp.Or(t.name, ".")
	if info, err := work.Lstat(name); err == nil && !disk.OwnerCanRead(info) {
		if err := work.Chmod(name, info.Mode()|0o500); err != nil {
			return nil, err
		}
	}
	return work.OpenRoot(name)
}

// removeIndexLock is for the holder of the workspace's lock. Only a git that was killed can have left that file.
func (t tracker) removeIndexLock() { _ = os.Remove(t.path("git", "index.lock")) }

// path returns a path in the tracker's private directory.
func (t tracker) path(parts ...string) string {
	return filepath.Join(append([]string{t.w.trackingDir(), "_" + t.name}, parts...)...)
}

// git works on the snapshots. It can read the work directory, but change nothing there.
func (t tracker) git() git.Runner {
	gitDir := t.path("git")
	return t.w.git(gitDir, confine.Paths{Read: []string{t.w.Dir()}, Write: []string{gitDir}}).WithEnv("GIT_DIR=" + gitDir)
}

// workTreeGit is git, with the repository's files as its work tree.
func (t tracker) workTreeGit() git.Runner {
	runner := t.git().WithEnv("GIT_WORK_TREE=" + t.dir)
	runner.Dir = t.dir
	return runner
}

// agentGit reads the agent's own git directory. It obeys the agent's configuration, so it may write nothing, and must
// never be given a credential.
func (t tracker) agentGit() git.Runner {
	return t.w.git(t.w.Dir(), confine.Paths{Read: []string{t.w.Dir()}}).WithEnv("GIT_DIR=" + t.agentPath())
}

// agentPath returns a path in the agent's own git directory.
func (t tracker) agentPath(parts ...string) string {
	return filepath.Join(append([]string{t.dir, ".git"}, parts...)...)
}

// agentIndexStamp changes with the agent's own index. It is empty if there is none.
func (t tracker) agentIndexStamp() string {
	info, err := os.Lstat(t.agentPath("index"))
	if err != nil || !info.Mode().IsRegular() || t.name == "" {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}

func (t tracker) readMarks() (marks, error) {
	m := marks{Base: git.EmptyTree, Last: git.EmptyTree}
	err := readJSON(t.path("marks.json"), &m)
	return m, err
}

func (t tracker) writeMarks(m marks) error { return writeJSON(t.path("marks.json"), m) }

// initFromCheckout starts tracking a fresh checkout. It links the checkout's objects and copies its index, so that
// none of its files has to be read.
func (t tracker) initFromCheckout(ctx context.Context) error {
	if err := disk.ResetDir(t.path()); err != nil {
		return err
	}
	if err := filepath.WalkDir(t.agentPath(), t.copyGitEntry); err != nil {
		return err
	}
	tree, err := t.git().Object(ctx, "write-tree")
	if err != nil {
		return err
	}
	return t.writeMarks(marks{Base: tree, Last: tree, AgentIndex: t.agentIndexStamp()})
}

func (t tracker) copyGitEntry(path string, entry fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	relative, err := filepath.Rel(t.agentPath(), path)
	if err != nil {
		return err
	}
	name := filepath.ToSlash(relative)
	destination := t.path("git", relative)
	switch {
	case entry.IsDir():
		return os.MkdirAll(destination, 0o700)
	case strings.HasPrefix(name, "objects/"):
		return os.Link(path, destination)
	case slices.Contains([]string{"HEAD", "config", "index", "shallow", "info/exclude"}, name):
		return git.CopyFile(path, destination)
	}
	return nil
}

// initialised reports whether the tracker has its git directory.
func (t tracker) initialised() bool {
	_, err := os.Stat(t.path("git", "info", "exclude"))
	return err == nil || t.name != ""
}

// initWithoutRepository makes the git directory of the tracker with no name. Its last file says that it is complete.
func (t tracker) initWithoutRepository(ctx context.Context) error {
	if err := disk.ResetDir(t.path("git")); err != nil {
		return err
	}
	if err := t.git().Run(ctx, "init", "--quiet", "--bare", "--object-format=sha1"); err != nil {
		return err
	}
	return writeTextFiles(t.path("git"), map[string]string{"info/exclude": "# See excludeOptions."})
}
