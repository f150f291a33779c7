package workspace

import (
	"context"
	"io"
	"slices"
	"strings"
)

// Beside stands for the files beside the repositories, in place of a repository's name.
const Beside = "."

// Span selects the work to show. Its zero value is all of the Session's work up to now.
type Span struct {
	TurnUID string
	// Running says that the Turn's changes may not have been recorded yet.
	Running bool
}

// DiffOptions narrow a diff. The zero value is the whole patch of the only repository.
type DiffOptions struct {
	Span
	Repository string
	// Path is a file or a directory in the repository.
	Path string
	// Summary asks for the output of git's --raw --numstat -z in place of the patch.
	Summary bool
}

// Diff writes a patch that `git apply` takes at the top of the repository. It holds no lock while it writes.
func (w *Workspace) Diff(ctx context.Context, options DiffOptions, out io.Writer) error {
	layout, err := w.store.requireLayout(w.session)
	if err != nil {
		return err
	}
	checkout, err := layout.checkout(options.Repository)
	if err != nil {
		return err
	}
	t := w.besideTracker(layout)
	if checkout.Name != "" {
		t = w.tracker(checkout.Name)
	}
	made, err := t.changeIn(ctx, options.Span)
	if err != nil {
		return err
	}
	if made.Dropped {
		return badRequestf("the Turn's changes were dropped, because they took more disk space than the work directory allows; " +
			"ask for the Session's")
	}
	if options.Path != "" { // The warnings are about other paths.
		return t.writeDiff(ctx, made, options, out)
	}
	t.warnOfOmissions(made.LeftOut)
	t.warnOfSubmodules(ctx, checkout)
	if checkout.Name != "" {
		w.besideTracker(layout).warnOfChanges(ctx, options.Span)
	}
	return t.writeDiff(ctx, made, options, out)
}

func (t tracker) changeIn(ctx context.Context, span Span) (change, error) {
	var made change
	err := t.w.locked(ctx, func(ctx context.Context) error {
		if span.TurnUID != "" {
			if err := readJSON(t.changePath(span.TurnUID), &made); err != nil || made.To != "" || !span.Running {
				return err
			}
		}
		m, err := t.readMarks()
		if err != nil {
			return err
		}
		made.From = m.Base
		if span.Running {
			made.From = m.Last
		}
		now, err := t.snapshot(ctx, &m)
		made.To, made.LeftOut = now.tree, now.leftOut
		return err
	})
	return made, err
}

// warnOfChanges names the work of the tracker with no name, which has no place in a repository's patch or commit.
func (t tracker) warnOfChanges(ctx context.Context, span Span) {
	var names []string
	made, err := t.changeIn(ctx, span)
	if err == nil && !made.Dropped {
		names, err = t.changedFiles(ctx, made)
	}
	if err != nil || made.Dropped {
		t.w.warn("changes beside the repository are left out, and cannot be listed; fetch them with piloop cp")
	}
	for _, name := range names {
		t.w.warn("%s is beside the repository, so it is left out; see it with piloop diff --repository %s", name, Beside)
	}
	t.warnOfOmissions(made.LeftOut)
}

// writeDiff needs no lock, because snapshots never change.
func (t tracker) writeDiff(ctx context.Context, made change, options DiffOptions, out io.Writer) error {
	if made.From == made.To {
		return nil
	}
	format := []string{"--patch", "--binary", "--full-index"}
	if options.Summary {
		format = []string{"--raw", "--numstat", "-z"}
	}
	pathspecs, err := t.excludeDropped(ctx, made)
	if err != nil {
		return err
	}
	if options.Path != "" {
		pathspecs = append(pathspecs, ":(literal)"+options.Path)
	}
	args := slices.Concat([]string{"diff-tree", "-r", "--no-ext-diff", "--no-textconv"}, format, []string{made.From, made.To, "--"})
	return t.git().WithEnv("GIT_LITERAL_PATHSPECS=0").Stream(ctx, out, append(args, pathspecs...)...)
}

// Checkout returns the repository with this name, as checkout does.
func (w *Workspace) Checkout(name string) (Checkout, error) {
	layout, err := w.store.requireLayout(w.session)
	if err != nil {
		return Checkout{}, err
	}
	return layout.checkout(name)
}

// checkout takes an empty name for the only repository. The zero Checkout stands for the files beside the repositories, which
// are all files if there is none.
func (l *Layout) checkout(name string) (Checkout, error) {
	switch {
	case l.Shared.Owner != "":
		return Checkout{}, badRequestf("this subagent worked in its parent's files, so its changes are among the parent's")
	case name == Beside || name == "" && len(l.Repositories) == 0:
		return Checkout{}, nil
	case name == "" && len(l.Repositories) == 1:
		return l.Repositories[0], nil
	}
	var names []string
	for _, checkout := range l.Repositories {
		if checkout.Name == name {
			return checkout, nil
		}
		names = append(names, checkout.Name)
	}
	return Checkout{}, badRequestf("name one of the Session's repositories with --repository: it has [%s]", strings.Join(names, ", "))
}

// commitOf returns what the repository with this name was checked out at, or "".
func (l *Layout) commitOf(name string) string {
	for _, checkout := range l.Repositories {
		if checkout.Name == name {
			return checkout.Commit
		}
	}
	return ""
}
