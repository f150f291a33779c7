package workspace

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
)

// rebase takes what is there now for what the Session was given.
func (w *Workspace) rebase(ctx context.Context, trackers []tracker) error {
	defer w.lock()()
	for _, t := range trackers {
		m, err := t.marks()
		if err != nil {
			return err
		}
		if m.Base, err = t.snapshot(ctx, &m); errors.Is(err, exec.ErrNotFound) {
			return nil // A Session without repositories can do without git, and without diffs.
		} else if err != nil {
			return err
		}
		m.Last = m.Base
		if err := writeJSON(t.path("marks.json"), m); err != nil {
			return err
		}
	}
	return nil
}

// RecordChanges notes all that has changed since the last Turn as this one's work, and counts the files.
func (w *Workspace) RecordChanges(ctx context.Context, turnUID string) (files int, err error) {
	defer w.lock()()
	layout, err := w.store.Layout(w.session)
	if layout == nil {
		return 0, errors.Join(err, errNotReady)
	}
	for _, t := range w.trackers(layout) {
		done, err := t.record(ctx, turnUID)
		if err != nil {
			return 0, err
		}
		files += done.Files
	}
	return files, nil
}

// record may be repeated after a crash.
func (t tracker) record(ctx context.Context, turnUID string) (change, error) {
	m, err := t.marks()
	before, done := m, change{From: m.Last}
	if _, readErr := readJSON(t.path("turns", turnUID+".json"), &done); errors.Join(err, readErr) != nil {
		return done, errors.Join(err, readErr)
	}
	if done.To, err = t.snapshot(ctx, &m); err != nil {
		return done, err
	}
	if m.Last = done.To; done.To != done.From {
		names, err := t.git().changed(ctx, done.From, done.To)
		if done.Files = len(names); err == nil {
			err = writeJSON(t.path("turns", turnUID+".json"), done)
		}
		if err != nil {
			return done, err
		}
	}
	if m == before {
		return done, nil
	}
	return done, writeJSON(t.path("marks.json"), m)
}

var errNotReady = badRequestf("the Session's workspace is not ready yet")

// Span picks the work to show. Its zero value is all of the Session's, up to now.
type Span struct {
	TurnUID string
	// Running says that the Turn has not been recorded yet.
	Running bool
}

// Diff writes a patch that `git apply` takes at the top of the repository.
func (w *Workspace) Diff(ctx context.Context, repository string, span Span, out io.Writer) error {
	t, checkout, err := w.choose(repository)
	if err != nil {
		return err
	}
	done, err := t.changeIn(ctx, span)
	if t.warnOfSubmodules(ctx, checkout); err != nil {
		return err
	}
	return t.writePatch(ctx, done, out)
}

func (t tracker) writePatch(ctx context.Context, done change, out io.Writer) error {
	if done.From == done.To {
		return nil
	}
	return t.git().stream(ctx, out, "diff-tree", "-r", "--patch", "--binary", "--full-index", "--no-ext-diff", "--no-textconv", done.From, done.To)
}

func (t tracker) changeIn(ctx context.Context, span Span) (done change, err error) {
	defer t.w.lock()()
	if span.TurnUID != "" && !span.Running {
		_, err := readJSON(t.path("turns", span.TurnUID+".json"), &done)
		return done, err
	}
	m, err := t.marks()
	if err != nil {
		return done, err
	}
	if done.From = m.Base; span.Running {
		done.From = m.Last
	}
	done.To, err = t.snapshot(ctx, &m)
	return done, err
}

// choose returns the repository of that name, or for no name the only one.
func (w *Workspace) choose(name string) (tracker, Checkout, error) {
	layout, err := w.store.Layout(w.session)
	if layout == nil {
		return tracker{}, Checkout{}, cmp.Or(err, errNotReady)
	}
	if layout.Shared.Owner != "" {
		return tracker{}, Checkout{}, badRequestf("this subagent worked in its parent's files, so its changes are among the parent's")
	}
	all := layout.Repositories
	if i := slices.IndexFunc(all, func(c Checkout) bool { return c.Name == name || name == "" && len(all) == 1 }); i >= 0 {
		return w.tracker(all[i].Name), all[i], nil
	}
	if len(all) == 0 && name == "" {
		return w.tracker(""), Checkout{}, nil
	}
	names := make([]string, len(all))
	for i := range all {
		names[i] = all[i].Name
	}
	return tracker{}, Checkout{}, badRequestf("name one of the Session's repositories with --repository: it has [%s]", strings.Join(names, ", "))
}

// Checkout returns the repository of that name, or for no name the only one.
func (w *Workspace) Checkout(name string) (Checkout, error) {
	_, checkout, err := w.choose(name)
	return checkout, err
}
