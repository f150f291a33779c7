package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/storage/disk"
)

const (
	// maxFileBytes is also the most that GitHub takes. git needs seconds for a file of that size.
	maxFileBytes = 100 << 20
	// maxPathBytes is what Linux takes.
	maxPathBytes = 4095
	// maxNesting bounds the repositories within repositories that are looked into.
	maxNesting = 8
)

// The causes for which a path is left out. Each follows the path in a sentence.
const (
	causeUnreadable = "cannot be read"
	causeTooLong    = "has a path that is too long for git"
	causeTooLarge   = "is over 100 MiB"
	causeNoRoom     = "has no room for a copy on the node's disk"
	causeDropped    = "was dropped from this Turn's diff to save disk space"
	causeRefused    = "is refused by git"
)

// indexUpdate brings a tracker's index up to date with the files. It picks the files itself, because git add would read a file of any
// size, and would fail as a whole for one file.
type indexUpdate struct {
	tracker
	root *os.Root
	// room is how much the snapshots may still grow.
	room int64

	// leftOut has the cause for each file or directory whose changes are not in the index.
	leftOut map[string]string
	// rulesChanged says that a .gitignore has changed.
	rulesChanged bool
}

// differences are those between the files and the index.
type differences struct {
	changed, removed []string
	// nested are repositories that the agent has made. git does not look into them.
	nested []string
}

// newIndexUpdate returns an update whose root the caller must close.
func (t tracker) newIndexUpdate() (*indexUpdate, error) {
	space, err := t.w.store.Space()
	if err != nil {
		return nil, err
	}
	root, err := t.openDir()
	if err != nil {
		return nil, err
	}
	return &indexUpdate{tracker: t, root: root, room: space.Free / 2, leftOut: map[string]string{}}, nil
}

func (u *indexUpdate) run(ctx context.Context) error {
	for depth := 0; ; depth++ {
		found, err := u.findDifferences(ctx)
		if err != nil {
			return err
		}
		if err := u.apply(ctx, found); err != nil {
			return err
		}
		if len(found.nested) == 0 {
			return nil
		}
		if depth == maxNesting {
			u.leaveOut(causeRefused, found.nested...)
			return nil
		}
		if err := u.trackNested(ctx, found.nested); err != nil {
			return err
		}
	}
}

func (u *indexUpdate) leaveOut(cause string, paths ...string) {
	for _, each := range paths {
		u.leftOut[each] = cause
	}
}

func (u *indexUpdate) isLeftOut(name string) bool {
	for ; name != "." && len(u.leftOut) > 0; name = path.Dir(name) {
		if u.leftOut[name] != "" {
			return true
		}
	}
	return false
}

// omissions returns leftOut in the order of the paths.
func (u *indexUpdate) omissions() (all []omission) {
	for _, name := range slices.Sorted(maps.Keys(u.leftOut)) {
		all = append(all, omission{Path: name, Cause: u.leftOut[name]})
	}
	return all
}

func (u *indexUpdate) findDifferences(ctx context.Context) (differences, error) {
	var tracked, untracked []string
	var trackedWarnings, untrackedWarnings strings.Builder
	var both errgroup.Group
	both.Go(func() (err error) {
		tracked, err = u.workTreeGit().WithStderr(&trackedWarnings).
			List(ctx, "diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
		return err
	})
	both.Go(func() (err error) {
		untracked, err = u.workTreeGit().WithStderr(&untrackedWarnings).
			List(ctx, append([]string{"ls-files", "-z", "--others", "--exclude-standard"}, u.excludeOptions()...)...)
		return err
	})
	if err := both.Wait(); err != nil {
		return differences{}, err
	}
	if trackedWarnings.Len()+untrackedWarnings.Len() > 0 { // They cut long paths short, and differ between versions of git.
		if err := u.findUnreachable(ctx); err != nil {
			return differences{}, err
		}
	}

	var found differences
	for entry := range slices.Chunk(tracked, 2) {
		status, name := entry[0], entry[len(entry)-1]
		if status == "D" {
			found.removed = append(found.removed, name)
		} else {
			found.changed = append(found.changed, name)
		}
	}
	for _, name := range untracked {
		if dir, isDir := strings.CutSuffix(name, "/"); !isDir {
			found.changed = append(found.changed, name)
		} else if !u.isLeftOut(dir) {
			found.nested = append(found.nested, dir)
		}
	}
	return found, nil
}

// findUnreachable leaves out the directories that git cannot look into. It goes by their modes, because git runs with no privileges
// even where the node agent has some.
func (u *indexUpdate) findUnreachable(ctx context.Context) error {
	return disk.Walker{Visit: func(entry disk.File) error {
		switch {
		case !entry.IsDir():
			return nil
		case entry.Name() == ".git" || slices.Contains(u.excludes, entry.Path):
		case len(entry.Path) >= maxPathBytes:
			u.leaveOut(causeTooLong, entry.Path)
		case !disk.OwnerCanRead(entry):
			u.leaveOut(causeUnreadable, entry.Path)
		default:
			return nil
		}
		return fs.SkipDir
	}}.Walk(ctx, u.root)
}

// candidate is a file that differs from the index.
type candidate struct {
	fs.FileInfo
	path string
}

func (u *indexUpdate) apply(ctx context.Context, found differences) error {
	isRules := func(name string) bool { return path.Base(name) == ".gitignore" }
	u.rulesChanged = u.rulesChanged || slices.ContainsFunc(found.changed, isRules) || slices.ContainsFunc(found.removed, isRules)

	removed := slices.DeleteFunc(found.removed, u.isLeftOut)
	var candidates []candidate
	for _, name := range slices.DeleteFunc(found.changed, u.isLeftOut) {
		info, err := u.root.Lstat(name)
		switch {
		case len(name) > maxPathBytes:
			u.leaveOut(causeTooLong, name)
		case errors.Is(err, fs.ErrNotExist) || err == nil && isSpecial(info):
			removed = append(removed, name)
		case err != nil || !disk.OwnerCanRead(info):
			u.leaveOut(causeUnreadable, name)
		default:
			candidates = append(candidates, candidate{FileInfo: info, path: name})
		}
	}
	if len(removed) > 0 {
		if err := u.workTreeGit().WithInputList(removed).Run(ctx, "update-index", "--force-remove", "-z", "--stdin"); err != nil {
			return err
		}
	}
	fitting, err := u.pickFitting(ctx, candidates)
	if err != nil {
		return err
	}
	return u.add(ctx, fitting)
}

// isSpecial reports a pipe, a socket or a device. git has no place for those.
func isSpecial(info fs.FileInfo) bool { return info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0 }

// pickFitting takes the smallest files first, as far as the disk has room for them.
func (u *indexUpdate) pickFitting(ctx context.Context, candidates []candidate) (fitting []string, err error) {
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.Size(), b.Size()) })
	var large []string
	for _, file := range candidates {
		switch {
		case file.Size() > maxFileBytes:
			large = append(large, file.path)
		case disk.Allocated(file) > u.room:
			u.leaveOut(causeNoRoom, file.path)
		default:
			u.room -= disk.Allocated(file)
			fitting = append(fitting, file.path)
		}
	}
	if len(large) > 0 { // A large file that came with the repository may have only a new inode, as in a fork.
		large, err = u.workTreeGit().List(ctx, append([]string{"ls-files", "-z", "--modified", "--others", "--"}, large...)...)
		u.leaveOut(causeTooLarge, large...)
	}
	slices.Sort(fitting) // git inserts into its index fastest in this order.
	return fitting, err
}

// add puts the files in the index. If git fails on one, it finds that file by halving, and leaves it out.
func (u *indexUpdate) add(ctx context.Context, files []string) error {
	if len(files) == 0 {
		return nil
	}
	var stderr strings.Builder
	err := u.workTreeGit().WithStderr(&stderr).WithInputList(files).
		Run(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
	if err == nil {
		u.leaveOut(causeRefused, ignoredPaths(stderr.String())...)
		return nil
	}
	if _, exited := errors.AsType[*sandbox.ExitError](err); !exited || problem.IsDiskFull(err) {
		return err
	}
	if len(files) == 1 {
		u.leaveOut(causeRefused, files[0])
		return nil
	}
	half := len(files) / 2
	if err := u.add(ctx, files[:half]); err != nil {
		return err
	}
	return u.add(ctx, files[half:])
}

// ignoredPaths returns the paths that git has passed over because they could be taken for a .git directory on some system.
func ignoredPaths(stderr string) (paths []string) {
	for line := range strings.Lines(stderr) {
		if name, found := strings.CutPrefix(line, "Ignoring path "); found {
			paths = append(paths, strings.TrimSuffix(name, "\n"))
		}
	}
	return paths
}

// trackNested makes git treat repositories that the agent has made within this one as plain directories. git does that
// for any directory in which its index has a file, so each gets a placeholder, which the next round removes.
func (u *indexUpdate) trackNested(ctx context.Context, dirs []string) error {
	blob, err := u.workTreeGit().Object(ctx, "hash-object", "-w", "--stdin")
	if err != nil {
		return err
	}
	var entries []string
	for _, dir := range dirs {
		entries = append(entries, "100644 "+blob+"\t"+dir+"/.piloop-placeholder")
	}
	return u.workTreeGit().WithInputList(entries).Run(ctx, "update-index", "--add", "--replace", "-z", "--index-info")
}
