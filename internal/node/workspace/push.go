package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/internal/git"
	"github.com/piloop/piloop/internal/sandbox/confine"
)

// Push is a request to push a repository's work.
type Push struct {
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch"`
	// Message is for the commit that holds what the agent has not committed.
	Message string `json:"message,omitempty"`
}

func (p Push) ref() string { return "refs/heads/" + p.Branch }

// Pushed says where the work went.
type Pushed struct {
	URL    string `json:"url"`
	Branch string `json:"branch"`
	Commit string `json:"commit"`
}

// pushedFile records the commit that the Session has last pushed, for each URL and ref.
const pushedFile = "pushed.json"

// Push pushes the agent's commits, and one more if it has left changes uncommitted. It overwrites a branch only if an
// earlier Push of this Session is its tip. It holds the lock while it takes a snapshot, but not while it pushes.
func (w *Workspace) Push(ctx context.Context, push Push, remote Remote) (Pushed, error) {
	var commit string
	err := w.operation(ctx, func(ctx context.Context, _ *activity) error {
		layout, err := w.store.requireLayout(w.session)
		if err != nil {
			return err
		}
		checkout, err := layout.checkout(push.Repository)
		if err != nil {
			return err
		}
		if remote.URL == "" || remote.hostPath() != "" {
			return badRequestf("the repository has no url on a server to push to; set one in the Session's spec, or use piloop diff")
		}
		scratch, err := w.scratchDir()
		if err != nil {
			return err
		}
		defer removeScratch(scratch)
		w.besideTracker(layout).warnOfChanges(ctx, Span{})
		p := pusher{tracker: w.tracker(checkout.Name), checkout: checkout, request: push, remote: remote, scratch: scratch}
		commit, err = p.run(ctx)
		return err
	})
	if err != nil {
		return Pushed{}, err
	}
	return Pushed{URL: remote.URL, Branch: push.Branch, Commit: commit}, nil
}

// pusher carries out one Push.
type pusher struct {
	tracker  tracker
	checkout Checkout
	request  Push
	remote   Remote
	scratch  string
	// git runs in a new, empty repository, so the agent's configuration never meets the credential. It reads only the
	// objects of the agent's repository.
	git git.Runner

	// These are read together, under the lock.
	base       string
	snapshot   snapshot
	ignored    ignoredFiles
	lastPushed string
}

// run returns the commit that it has pushed.
func (p *pusher) run(ctx context.Context) (string, error) {
	if err := p.tracker.w.locked(ctx, p.readState); err != nil {
		return "", err
	}
	if err := p.initRepository(ctx); err != nil {
		return "", err
	}
	if err := p.checkBranch(ctx); err != nil {
		return "", err
	}
	commit, err := p.commit(ctx)
	if err != nil {
		return "", err
	}
	p.tracker.warnOfOmissions(p.snapshot.leftOut)
	p.tracker.warnOfSubmodules(ctx, p.checkout)
	if err := p.send(ctx, commit); err != nil {
		return "", err
	}
	// The branch has moved, so it must be recorded even if the client has left.
	err = p.tracker.w.locked(context.WithoutCancel(ctx), func(context.Context) error { return p.recordPushed(commit) })
	return commit, err
}

func (p *pusher) initRepository(ctx context.Context) error {
	t := p.tracker
	dir := filepath.Join(p.scratch, "repository")
	snapshots := t.path("git", "objects")
	p.git = t.w.git(dir, confine.Paths{Read: []string{t.w.Dir(), snapshots}, Write: []string{dir}}).
		WithEnv(t.w.gitIdentity()...).
		WithEnv("GIT_DIR=" + dir)

	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if err := p.git.Run(ctx, "init", "--quiet", "--bare", git.FormatOption(p.snapshot.tree)); err != nil {
		return err
	}
	shallow, _ := os.ReadFile(t.path("git", "shallow")) // Only a shallow clone has it.
	return writeTextFiles(dir, map[string]string{
		"shallow":                 string(shallow),
		"objects/info/alternates": snapshots + "\n" + t.agentPath("objects"),
	})
}

func (p *pusher) checkBranch(ctx context.Context) error {
	err := p.git.Run(ctx, "check-ref-format", p.request.ref())
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil || strings.HasPrefix(p.request.Branch, "-") {
		return badRequestf("%q is not a name that git takes for a branch", p.request.Branch)
	}
	return nil
}

// readState reads lastPushed with the snapshot. So a slow push cannot overwrite a later one that has overtaken it.
func (p *pusher) readState(ctx context.Context) error {
	m, err := p.tracker.readMarks()
	if err != nil {
		return err
	}
	p.base = m.Base
	p.snapshot, err = p.tracker.snapshot(ctx, &m)
	if err != nil {
		return err
	}
	p.ignored, err = p.tracker.ignored(ctx)
	if err != nil {
		return err
	}
	pushed, err := p.readPushed()
	if err != nil {
		return err
	}
	p.lastPushed = pushed[p.pushedKey()]
	return nil
}

func (p *pusher) pushedKey() string { return p.remote.URL + " " + p.request.ref() }

func (p *pusher) readPushed() (map[string]string, error) {
	pushed := map[string]string{}
	err := readJSON(p.tracker.path(pushedFile), &pushed)
	return pushed, err
}

func (p *pusher) recordPushed(commit string) error {
	pushed, err := p.readPushed()
	if err != nil {
		return err
	}
	pushed[p.pushedKey()] = commit
	return writeJSON(p.tracker.path(pushedFile), pushed)
}

// commit returns a commit with the snapshot's files, on top of the agent's own commits.
func (p *pusher) commit(ctx context.Context) (string, error) {
	head, err := p.tracker.agentGit().Object(ctx, "rev-parse", "--verify", "HEAD")
	if err != nil {
		head = p.checkout.Commit // The agent has no commit, so its work goes on top of what was cloned.
	}
	empty, err := p.git.EmptyTree(ctx)
	if err != nil {
		return "", err
	}
	tree, err := p.agentTree(ctx, cmp.Or(p.checkout.Commit, empty), cmp.Or(head, empty))
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", tree}
	if head != "" {
		committed, err := p.git.Object(ctx, "rev-parse", "--verify", head+"^{tree}")
		if err != nil {
			return "", err
		}
		if committed == tree {
			return head, nil
		}
		args = append(args, "-p", head)
	}
	message := cmp.Or(p.request.Message, "Work of the agent")
	return p.git.WithInput(message+"\n").Object(ctx, args...)
}

// agentTree returns the snapshot without what is not the agent's work: uncommitted changes of the user or the set-up
// that the agent has not touched, and ignored files that the agent's index does not have. What the snapshot has left out
// is as the agent has committed it.
func (p *pusher) agentTree(ctx context.Context, cloned, head string) (string, error) {
	untouched, err := p.untouchedChanges(ctx, cloned, head)
	if err != nil {
		return "", err
	}
	if len(untouched) == 0 && len(p.ignored.dropped) == 0 && len(p.snapshot.leftOut) == 0 {
		return p.snapshot.tree, nil
	}
	inHead, err := p.git.List(ctx, "ls-tree", "-r", "-z", head)
	if err != nil {
		return "", err
	}

	// All these files are removed from the index, and the untouched ones are put back as the agent's commit has them.
	removal := "0 " + strings.Repeat("0", len(p.snapshot.tree)) + "\t"
	var entries []string
	for _, path := range p.ignored.dropped {
		entries = append(entries, removal+path)
	}
	restore := map[string]bool{}
	for _, path := range untouched {
		p.tracker.w.warn("%s is not the agent's work, so its uncommitted change is left out", path)
		entries = append(entries, removal+path)
		restore[path] = true
	}
	for _, entry := range inHead {
		_, path, _ := strings.Cut(entry, "\t")
		if restore[path] || slices.ContainsFunc(p.snapshot.leftOut, func(left omission) bool { return left.covers(path) }) {
			entries = append(entries, entry)
		}
	}
	if err := p.git.Run(ctx, "read-tree", p.snapshot.tree); err != nil {
		return "", err
	}
	if err := p.git.WithInputList(entries).Run(ctx, "update-index", "--replace", "-z", "--index-info"); err != nil {
		return "", err
	}
	return p.git.Object(ctx, "write-tree")
}

// untouchedChanges lists the files that had uncommitted changes when the Session was provisioned, and that the agent
// has neither edited nor committed.
func (p *pusher) untouchedChanges(ctx context.Context, cloned, head string) ([]string, error) {
	provisioned, err := p.git.ChangedFiles(ctx, cloned, p.base)
	if err != nil {
		return nil, err
	}
	edited, err := p.git.ChangedFiles(ctx, p.base, p.snapshot.tree)
	if err != nil {
		return nil, err
	}
	committed, err := p.git.ChangedFiles(ctx, cloned, head)
	if err != nil {
		return nil, err
	}
	return without(provisioned, edited, committed), nil
}

func (p *pusher) send(ctx context.Context, commit string) error {
	connected, err := p.tracker.w.withRemote(p.git, p.remote, p.scratch)
	if err != nil {
		return err
	}
	refspec := commit + ":" + p.request.ref()
	err = connected.Run(ctx, "push", "--", p.remote.URL, refspec)
	if isRejected(err) && p.lastPushed != "" {
		err = connected.Run(ctx, "push", "--force-with-lease="+p.request.ref()+":"+p.lastPushed, "--", p.remote.URL, refspec)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case isRejected(err):
		return badRequestf("the branch %s has commits that the Session has not; push to another", p.request.Branch)
	}
	return badRequest{withRemedy(err)}
}

func isRejected(err error) bool { return err != nil && strings.Contains(err.Error(), "[rejected]") }
