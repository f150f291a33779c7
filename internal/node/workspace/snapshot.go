package workspace

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// These match git's messages about a directory that it has not looked into, and a file that it cannot read.
var (
	nestedRepository = regexp.MustCompile(`(?m)adding embedded git repository: (.+)$|'(.+)/' does not have a commit checked out`)
	unreadableFile   = regexp.MustCompile(`(?m)unable to index file '(.+)'$|could not open directory '(.+)':`)
)

// pathsIn returns the paths in all matches of one of those patterns.
func pathsIn(stderr string, pattern *regexp.Regexp) []string {
	var paths []string
	for _, match := range pattern.FindAllStringSubmatch(stderr, -1) {
		paths = append(paths, match[1]+match[2])
	}
	return paths
}

// snapshot returns the tree of all files that are not ignored, and updates m.AgentIndex. The caller holds the lock.
func (t tracker) snapshot(ctx context.Context, m *marks) (string, error) {
	_ = os.Remove(t.path("git", "index.lock")) // Only a git that was killed can have left it.
	if t.name == "" {
		if err := t.initWithoutRepository(ctx); err != nil {
			return "", err
		}
	}
	if info, err := os.Lstat(t.dir); err != nil || !info.IsDir() { // The agent has removed it, or put a link there.
		return t.git().Object(ctx, "hash-object", "-w", "-t", "tree", "--stdin")
	}
	rulesChanged, err := t.addAll(ctx)
	if err != nil {
		return "", err
	}
	if index := t.agentIndexStamp(); rulesChanged || index != m.AgentIndex {
		if err := t.syncIgnored(ctx, m.Base); err != nil {
			return "", err
		}
		m.AgentIndex = index
	}
	return t.workTreeGit().Object(ctx, "write-tree")
}

// addAll updates the tracker's index from the files, and reports whether a .gitignore has changed.
func (t tracker) addAll(ctx context.Context) (bool, error) {
	const maxNesting = 8
	rulesChanged := false
	for depth := 0; ; depth++ {
		var stderr strings.Builder
		runner := t.workTreeGit()
		runner.Stderr = &stderr
		added, addErr := runner.Text(ctx, "add", "--all", "--ignore-errors", "--verbose") // It adds what it can, and then fails.
		rulesChanged = rulesChanged || strings.Contains(added, ".gitignore'")

		nested := pathsIn(stderr.String(), nestedRepository)
		if len(nested) == 0 || depth == maxNesting {
			return rulesChanged, t.tolerateUnreadable(ctx, addErr, stderr.String())
		}
		if err := t.trackNested(ctx, nested); err != nil {
			return false, err
		}
	}
}

// tolerateUnreadable turns a failure of git add into warnings, if missing permissions are its only cause. Any other
// cause, such as a full disk, stays an error.
func (t tracker) tolerateUnreadable(ctx context.Context, addErr error, stderr string) error {
	unreadable := pathsIn(stderr, unreadableFile)
	if len(unreadable) == 0 || ctx.Err() != nil || strings.Count(stderr, "Permission denied") != len(unreadable) {
		return addErr
	}
	for _, path := range unreadable {
		t.w.warn("%s cannot be read, so changes to it are left out", path)
	}
	return nil
}

// trackNested makes git treat repositories that the agent has made within this one as plain directories. Git does that
// for any directory in which its index has a file, so each gets a placeholder.
func (t tracker) trackNested(ctx context.Context, dirs []string) error {
	blob, err := t.workTreeGit().Object(ctx, "hash-object", "-w", "--stdin")
	if err != nil {
		return err
	}
	var entries []string
	for _, dir := range dirs {
		entries = append(entries, "100644 "+blob+"\t"+dir+"/.piloop-placeholder")
	}
	return t.workTreeGit().WithInputList(entries).Run(ctx, "update-index", "--add", "--replace", "-z", "--index-info")
}

// ignoredFiles are files that are in an index although they match an ignore rule.
type ignoredFiles struct {
	// forced are in the agent's index.
	forced []string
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
	return ignoredFiles{forced: forced, dropped: without(tracked, forced)}, nil
}

// syncIgnored adds the ignored files that the agent has added by force, and removes the agent's own files that it now
// ignores. A file that the Session was provisioned with stays, because the patch would otherwise delete the user's.
func (t tracker) syncIgnored(ctx context.Context, base string) error {
	ignored, err := t.ignored(ctx)
	if err != nil {
		return err
	}
	if len(ignored.forced) > 0 {
		err := t.workTreeGit().WithInputList(ignored.forced).Run(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
		if err != nil {
			return err
		}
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
