package workspace

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/sandbox/confine"
)

// Push is a request to push a repository's work.
type Push struct {
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch"`
	// Message is for the commit that holds what the agent has not committed.
	Message string `json:"message,omitempty"`
}

// Pushed says where the work went.
type Pushed struct {
	URL    string `json:"url"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
}

// Push pushes the agent's commits, and one more if it has left changes uncommitted. It replaces only
// what an earlier Push of this Session put on the branch.
//
// The git that has the credential runs in a new, empty repository. Of the agent's it reads only objects.
func (w *Workspace) Push(ctx context.Context, push Push, remote Remote) (Pushed, error) {
	t, checkout, err := w.choose(push.Repository)
	switch {
	case err != nil:
		return Pushed{}, err
	case remote.URL == "" || remote.hostPath() != "":
		return Pushed{}, badRequestf("the repository has no url on a server to push to; set one in the Session's spec, or use piloop diff")
	}
	defer w.lock()()
	clean, err := t.emptyRepository()
	if err != nil {
		return Pushed{}, err
	}
	defer os.RemoveAll(clean.dir)
	ref := "refs/heads/" + push.Branch
	if strings.HasPrefix(push.Branch, "-") || clean.run(ctx, "check-ref-format", ref) != nil {
		return Pushed{}, badRequestf("%q is not a name that git takes for a branch", push.Branch)
	}
	commit, err := t.commitAll(ctx, clean, checkout, cmp.Or(push.Message, "Work of the agent"))
	if err != nil {
		return Pushed{}, err
	}

	t.warnOfSubmodules(ctx, checkout)
	ours := map[string]string{}
	if _, err := readJSON(t.path("pushed.json"), &ours); err != nil {
		return Pushed{}, err
	}
	pusher, forget, err := clean.reach(remote)
	defer forget()
	if err != nil {
		return Pushed{}, err
	}
	key, target := remote.URL+" "+ref, []string{"--", remote.URL, commit + ":" + ref}
	err = pusher.run(ctx, append([]string{"push"}, target...)...)
	if err != nil && ours[key] != "" && strings.Contains(err.Error(), "[rejected]") {
		err = pusher.run(ctx, append([]string{"push", "--force-with-lease=" + ref + ":" + ours[key]}, target...)...)
	}
	if err != nil && strings.Contains(err.Error(), "[rejected]") {
		return Pushed{}, badRequestf("the branch %s has commits that the Session has not; push to another", push.Branch)
	}
	if err != nil {
		return Pushed{}, badRequest{remote.advise(err)}
	}
	ours[key] = commit
	return Pushed{remote.URL, push.Branch, commit}, writeJSON(t.path("pushed.json"), ours)
}

// emptyRepository borrows the objects of the snapshots and of the agent.
func (t tracker) emptyRepository() (git, error) {
	dir := t.w.private("push")
	clean := git{w: t.w, dir: dir, paths: confine.Paths{Read: []string{t.w.Dir(), t.path("git", "objects")}, Write: []string{dir}}}.
		with(append(t.w.gitIdentity(), "GIT_DIR="+dir)...)
	shallow, _ := os.ReadFile(t.path("git", "shallow")) // Only a shallow clone has it.
	return clean, inOrder(
		func() error { return renew(dir) },
		func() error { return os.MkdirAll(filepath.Join(dir, "objects", "info"), 0o700) },
		func() error { return os.Mkdir(filepath.Join(dir, "refs"), 0o700) },
		func() error { return writeLines(filepath.Join(dir, "HEAD"), "ref: refs/heads/main") },
		func() error { return writeLines(filepath.Join(dir, "shallow"), string(shallow)) },
		func() error {
			return writeLines(filepath.Join(dir, "objects", "info", "alternates"), t.path("git", "objects")+"\n"+filepath.Join(t.tree, ".git", "objects"))
		})
}

// commitAll returns a commit with the files as they are now, on top of the agent's own.
func (t tracker) commitAll(ctx context.Context, clean git, checkout Checkout, message string) (string, error) {
	m, err := t.marks()
	if err != nil {
		return "", err
	}
	tree, err := t.snapshot(ctx, &m)
	if err != nil {
		return "", err
	}
	// This git obeys the agent's configuration, and so can write nothing and has no credential.
	agents := git{w: t.w, dir: t.w.Dir(), paths: confine.Paths{Read: []string{t.w.Dir()}}}.with("GIT_DIR=" + filepath.Join(t.tree, ".git"))
	head, _ := agents.object(ctx, "rev-parse", "--verify", "HEAD") // Without one, the work goes on top of what was cloned.
	head = cmp.Or(head, checkout.Commit)
	if tree, err = t.agentsPart(ctx, clean, tree, m.Base, cmp.Or(checkout.Commit, emptyTree), cmp.Or(head, emptyTree)); err != nil {
		return "", err
	}
	args := []string{"commit-tree", tree}
	if head != "" {
		if committed, err := clean.object(ctx, "rev-parse", "--verify", head+"^{tree}"); err != nil || committed == tree {
			return head, err
		}
		args = append(args, "-p", head)
	}
	return clean.given(message+"\n").object(ctx, args...)
}

// agentsPart takes out of a snapshot what is not the agent's work, and so was in no diff: what the
// user or the set-up had left uncommitted and the agent has not touched, and what it has untracked.
func (t tracker) agentsPart(ctx context.Context, clean git, snapshot, base, cloned, head string) (string, error) {
	given, givenErr := clean.changed(ctx, cloned, base)
	edited, editedErr := clean.changed(ctx, base, snapshot)
	committed, committedErr := clean.changed(ctx, cloned, head)
	_, dropped, droppedErr := t.ignored(ctx)
	untouched := without(given, edited, committed)
	if err := errors.Join(givenErr, editedErr, committedErr, droppedErr); err != nil || len(untouched)+len(dropped) == 0 {
		return snapshot, err
	}
	for _, path := range untouched {
		t.w.warn("%s is not the agent's work, so its uncommitted change is left out", path)
	}

	// All are removed, and the untouched ones are put back as the agent's commit has them.
	inHead, err := clean.list(ctx, "ls-tree", "-r", "-z", head)
	slices.Sort(untouched)
	var entries []string
	for _, path := range slices.Concat(untouched, dropped) {
		entries = append(entries, "0 "+strings.Repeat("0", len(snapshot))+"\t"+path)
	}
	for _, entry := range inHead {
		_, path, _ := strings.Cut(entry, "\t")
		if _, found := slices.BinarySearch(untouched, path); found {
			entries = append(entries, entry)
		}
	}
	if err := cmp.Or(err, clean.run(ctx, "read-tree", snapshot)); err != nil {
		return "", err
	}
	if err := clean.givenList(entries).run(ctx, "update-index", "--replace", "-z", "--index-info"); err != nil {
		return "", err
	}
	return clean.object(ctx, "write-tree")
}
