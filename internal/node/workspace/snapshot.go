package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// How git tells of a directory that it has not looked into, and of a file that it cannot read.
var (
	nestedRepository = regexp.MustCompile(`(?m)adding embedded git repository: (.+)$|'(.+)/' does not have a commit checked out`)
	unreadableFile   = regexp.MustCompile(`(?m)unable to index file '(.+)'$|could not open directory '(.+)':`)
)

// files works on the snapshots and the repository's files together.
func (t tracker) files() git {
	files := t.git().with("GIT_WORK_TREE=" + t.tree)
	files.dir = t.tree
	return files
}

// snapshot returns the tree of all files that are not ignored. The caller holds the lock.
func (t tracker) snapshot(ctx context.Context, m *marks) (string, error) {
	if err := t.prepare(ctx); err != nil {
		return "", err
	}
	if info, err := os.Lstat(t.tree); err != nil || !info.IsDir() { // The agent has removed it, or put a link there.
		return t.git().object(ctx, "hash-object", "-w", "-t", "tree", "--stdin")
	}
	rulesChanged, err := t.addAll(ctx)
	if index := t.agentsIndex(); err == nil && (rulesChanged || index != m.AgentsIndex) {
		m.AgentsIndex, err = index, t.settleIgnored(ctx, m.Base)
	}
	if err != nil {
		return "", err
	}
	return t.files().object(ctx, "write-tree")
}

// addAll reports whether a .gitignore was among what had changed.
func (t tracker) addAll(ctx context.Context) (rulesChanged bool, err error) {
	const maxNesting = 8
	for depth := 0; ; depth++ {
		var said strings.Builder
		adding := t.files()
		adding.diagnostics = &said
		added, err := adding.text(ctx, "add", "--all", "--ignore-errors", "--verbose")
		rulesChanged = rulesChanged || strings.Contains(added, ".gitignore'")
		if nested := nestedRepository.FindAllStringSubmatch(said.String(), -1); nested != nil && depth < maxNesting {
			if err := openNested(ctx, t.files(), nested); err != nil {
				return false, err
			}
			continue
		}
		// A file that nobody may read is passed over. One that fails for another cause, such as a full disk, is not.
		unreadable := unreadableFile.FindAllStringSubmatch(said.String(), -1)
		if unreadable != nil && ctx.Err() == nil && strings.Count(said.String(), "Permission denied") == len(unreadable) {
			for _, match := range unreadable {
				t.w.warn("%s cannot be read, so changes to it are left out", match[1]+match[2])
			}
			return rulesChanged, nil
		}
		return rulesChanged, err
	}
}

// prepare makes the git directory of a Session without repositories, when it is first needed.
func (t tracker) prepare(ctx context.Context) error {
	_ = os.Remove(t.path("git", "index.lock")) // Only a git that was killed can have left it.
	if _, err := os.Stat(t.path("git", "info", "exclude")); err == nil || t.name != "" {
		return nil
	}
	return inOrder(
		func() error { return os.MkdirAll(t.path("git", "info"), 0o700) },
		func() error { return t.git().run(ctx, "init", "--quiet", "--bare") },
		func() error {
			return writeLines(t.path("git", "info", "exclude"), strings.Join(append(t.without, "/"+instructionsFile, "/"+patchDir), "\n"))
		})
}

// openNested makes git take repositories that the agent has made within this one for plain
// directories, which it does for any that it believes to hold a file.
func openNested(ctx context.Context, files git, found [][]string) error {
	blob, err := files.object(ctx, "hash-object", "-w", "--stdin")
	var entries strings.Builder
	for _, match := range found {
		fmt.Fprintf(&entries, "100644 %s\t%s/.piloop-placeholder\x00", blob, match[1]+match[2])
	}
	if err != nil {
		return err
	}
	return files.given(entries.String()).run(ctx, "update-index", "--add", "--replace", "-z", "--index-info")
}

// ignored returns the ignored files that the agent's index has, and those that only the snapshots
// have. Both are nil if the agent has an index that only its own git can read, or has removed it.
func (t tracker) ignored(ctx context.Context) (forced, dropped []string, err error) {
	list := []string{"ls-files", "-z", "--cached", "--ignored", "--exclude-standard"}
	if t.name != "" {
		if t.agentsIndex() == "" {
			return nil, nil, nil
		}
		if forced, err = t.files().with("GIT_INDEX_FILE="+filepath.Join(t.tree, ".git", "index")).list(ctx, list...); err != nil {
			return nil, nil, ctx.Err()
		}
	}
	ours, err := t.files().list(ctx, list...)
	return forced, without(ours, forced), err
}

// settleIgnored follows the agent where it has added an ignored file, or has come to ignore one of
// its own. A file that the Session was given stays, or the patch would delete the user's.
func (t tracker) settleIgnored(ctx context.Context, base string) error {
	forced, dropped, err := t.ignored(ctx)
	if err == nil && len(forced) > 0 {
		err = t.files().givenList(forced).run(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin")
	}
	if err != nil || len(dropped) == 0 {
		return err
	}
	given, err := t.git().list(ctx, "ls-tree", "-r", "-z", "--name-only", base)
	if err != nil {
		return err
	}
	return t.files().givenList(without(dropped, given)).run(ctx, "update-index", "--force-remove", "-z", "--stdin")
}

// warnOfSubmodules names those that the agent has filled, whose files no snapshot has.
func (t tracker) warnOfSubmodules(ctx context.Context, checkout Checkout) {
	root, err := os.OpenRoot(t.w.Dir())
	if err != nil {
		return
	}
	defer root.Close()
	if !slices.Contains(checkout.Missing, submodules) {
		return
	}
	entries, _ := t.git().list(ctx, "ls-files", "-z", "--stage") // The work itself fails on the same fault.
	for _, entry := range entries {
		_, path, _ := strings.Cut(entry, "\t")
		if path = filepath.Join(t.name, path); strings.HasPrefix(entry, "160000 ") {
			if _, err := root.Lstat(filepath.Join(path, ".git")); err == nil {
				t.w.warn("files and commits within the submodule %s are left out; fetch them with piloop cp", path)
			}
		}
	}
}

func without(all []string, unwanted ...[]string) []string {
	set := map[string]bool{}
	for _, each := range slices.Concat(unwanted...) {
		set[each] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(each string) bool { return set[each] })
}
