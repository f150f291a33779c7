package workspace

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/text/clip"
)

const (
	// snapshotTimeout bounds the git work on one snapshot.
	snapshotTimeout = 5 * time.Minute
	// maxShownPathBytes keeps a warning readable.
	maxShownPathBytes = 200
)

var errSnapshotTimeout = errors.New("git has worked on the Session's files for five minutes without a result")

// snapshot is the state of a tracker's files at one moment.
type snapshot struct {
	// tree has all files that are not ignored. It has a path that is left out as the last snapshot had it.
	tree    string
	leftOut []omission
}

// omission is a file or a directory whose changes a snapshot lacks.
type omission struct {
	Path  string `json:"path"`
	Cause string `json:"cause"`
}

func (o omission) covers(name string) bool {
	return name == o.Path || strings.HasPrefix(name, o.Path+"/")
}

func (t tracker) warnOfOmissions(omissions []omission) {
	for _, each := range omissions {
		shown := each.Path
		if len(shown) > maxShownPathBytes {
			shown = clip.Head(shown, maxShownPathBytes) + "…/" + path.Base(shown)
		}
		t.w.warn("%s %s, so changes to it are left out", shown, each.Cause)
	}
}

// snapshot also updates m.AgentIndex. The caller holds the lock.
func (t tracker) snapshot(ctx context.Context, m *marks) (snapshot, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, snapshotTimeout, errSnapshotTimeout)
	defer cancel()
	if err := t.w.RestoreAccess(); err != nil {
		return snapshot{}, err
	}
	if t.name == "" && !t.initialised() {
		if t.hasNoFiles() {
			return snapshot{tree: git.EmptyTree}, nil
		}
		if err := t.initWithoutRepository(ctx); err != nil {
			return snapshot{}, err
		}
	}
	if info, err := os.Lstat(t.dir); err != nil || !info.IsDir() { // The agent has removed it, or put a link there.
		tree, err := t.git().EmptyTree(ctx)
		return snapshot{tree: tree}, err
	}

	t.removeIndexLock()
	update, err := t.newIndexUpdate()
	if err != nil {
		return snapshot{}, err
	}
	defer update.root.Close()
	if err := update.run(ctx); err != nil {
		return snapshot{}, err
	}
	if index := t.agentIndexStamp(); update.rulesChanged || index != m.AgentIndex {
		leftOutBefore := len(update.leftOut)
		if err := t.syncIgnored(ctx, m.Base, update); err != nil {
			return snapshot{}, err
		}
		if len(update.leftOut) == leftOutBefore { // Otherwise the next snapshot has to try those files again.
			m.AgentIndex = index
		}
	}
	tree, err := t.workTreeGit().Object(ctx, "write-tree")
	return snapshot{tree: tree, leftOut: update.omissions()}, err
}

// ignoredFiles are files that are in an index although they match an ignore rule.
type ignoredFiles struct {
	// unseen are only in the agent's index, to which it has added them by force.
	unseen []string
	// dropped are only in the tracker's index.
	dropped []string
}

// ignored finds none if the agent has removed its index, or has one that only its own git can read.
func (t tracker) ignored(ctx context.Context) (ignoredFiles, error) {
	list := []string{"ls-files", "-z", "--cached", "--ignored", "--exclude-standard"}
	var forced []string
	if t.name != "" {
		if t.agentIndexStamp() == "" {
			return ignoredFiles{}, nil
		}
		var err error
		forced, err = t.workTreeGit().WithEnv("GIT_INDEX_FILE="+t.agentPath("index")).List(ctx, list...)
		if err != nil {
			return ignoredFiles{}, ctx.Err()
		}
	}
	tracked, err := t.workTreeGit().List(ctx, list...)
	if err != nil {
		return ignoredFiles{}, err
	}
	return ignoredFiles{unseen: without(forced, tracked), dropped: without(tracked, forced)}, nil
}

// syncIgnored adds the ignored files that the agent has added by force, and removes the agent's own files that it now
// ignores. A file that the Session was provisioned with stays, because the patch would otherwise delete the user's.
func (t tracker) syncIgnored(ctx context.Context, base string, update *indexUpdate) error {
	ignored, err := t.ignored(ctx)
	if err != nil {
		return err
	}
	if err := update.apply(ctx, differences{changed: ignored.unseen}); err != nil {
		return err
	}
	if len(ignored.dropped) == 0 {
		return nil
	}
	provisioned, err := t.git().List(ctx, "ls-tree", "-r", "-z", "--name-only", base)
	if err != nil {
		return err
	}
	return t.workTreeGit().WithInputList(without(ignored.dropped, provisioned)).Run(ctx, "update-index", "--force-remove", "-z", "--stdin")
}

// warnOfSubmodules names the submodules that the agent has checked out. No snapshot has their files.
func (t tracker) warnOfSubmodules(ctx context.Context, checkout Checkout) {
	if !slices.Contains(checkout.Missing, missingSubmodules) {
		return
	}
	root, err := os.OpenRoot(t.w.Dir())
	if err != nil {
		return
	}
	defer root.Close()
	submodules, _ := t.git().Submodules(ctx) // The caller's own work fails for the same cause.
	for _, submodule := range submodules {
		path := filepath.Join(t.name, submodule)
		if _, err := root.Lstat(filepath.Join(path, ".git")); err == nil {
			t.w.warn("files and commits within the submodule %s are left out; fetch them with piloop cp", path)
		}
	}
}

func without(all []string, unwanted ...[]string) []string {
	set := map[string]bool{}
	for _, item := range slices.Concat(unwanted...) {
		set[item] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return set[item] })
}
