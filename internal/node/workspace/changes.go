package workspace

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"strings"
)

// change is the difference between two snapshots. It is stored for each Turn that has changed a file.
type change struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Files int    `json:"files"`
}

func (t tracker) changePath(turnUID string) string { return t.path("turns", turnUID+".json") }

// resetBase makes the present files the base of all diffs, so that they do not count as the agent's work.
func (w *Workspace) resetBase(ctx context.Context, trackers []tracker) error {
	err := w.locked(ctx, func(ctx context.Context) error {
		for _, t := range trackers {
			if err := t.resetBase(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, exec.ErrNotFound) {
		return nil // A Session without repositories can do without git, and without diffs.
	}
	return err
}

func (t tracker) resetBase(ctx context.Context) error {
	m, err := t.readMarks()
	if err != nil {
		return err
	}
	tree, err := t.snapshot(ctx, &m)
	if err != nil {
		return err
	}
	m.Base = tree
	m.Last = tree
	return t.writeMarks(m)
}

// RecordChanges stores all that has changed since the last Turn as this Turn's work, and returns the number of files.
// It may be repeated after a crash.
func (w *Workspace) RecordChanges(ctx context.Context, turnUID string) (int, error) {
	files := 0
	err := w.locked(ctx, func(ctx context.Context) error {
		layout, err := w.store.requireLayout(w.session)
		if err != nil {
			return err
		}
		for _, t := range w.trackers(layout) {
			changed, err := t.recordChanges(ctx, turnUID)
			if err != nil {
				return err
			}
			files += changed
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return files, nil
}

func (t tracker) recordChanges(ctx context.Context, turnUID string) (int, error) {
	before, err := t.readMarks()
	if err != nil {
		return 0, err
	}
	// An attempt before a crash may have moved the marks already. Its record then has the Turn's true start.
	made := change{From: before.Last}
	if err := readJSON(t.changePath(turnUID), &made); err != nil {
		return 0, err
	}
	after := before
	made.To, err = t.snapshot(ctx, &after)
	if err != nil {
		return 0, err
	}
	if made.To != made.From {
		names, err := t.git().ChangedFiles(ctx, made.From, made.To)
		if err != nil {
			return 0, err
		}
		made.Files = len(names)
		if err := writeJSON(t.changePath(turnUID), made); err != nil {
			return 0, err
		}
	}
	after.Last = made.To
	if after == before {
		return made.Files, nil
	}
	return made.Files, t.writeMarks(after)
}

// Span selects the work to show. Its zero value is all of the Session's work up to now.
type Span struct {
	TurnUID string
	// Running says that the Turn's changes have not been recorded yet.
	Running bool
}

// Diff writes a patch that `git apply` takes at the top of the repository. It holds no lock while it writes.
func (w *Workspace) Diff(ctx context.Context, repository string, span Span, out io.Writer) error {
	checkout, err := w.Checkout(repository)
	if err != nil {
		return err
	}
	t := w.tracker(checkout.Name)
	made, err := t.changeIn(ctx, span)
	if err != nil {
		return err
	}
	t.warnOfSubmodules(ctx, checkout)
	return t.writePatch(ctx, made, out)
}

func (t tracker) changeIn(ctx context.Context, span Span) (change, error) {
	var made change
	err := t.w.locked(ctx, func(ctx context.Context) error {
		if span.TurnUID != "" && !span.Running {
			return readJSON(t.changePath(span.TurnUID), &made)
		}
		m, err := t.readMarks()
		if err != nil {
			return err
		}
		made.From = m.Base
		if span.Running {
			made.From = m.Last
		}
		made.To, err = t.snapshot(ctx, &m)
		return err
	})
	return made, err
}

// writePatch needs no lock, because snapshots never change.
func (t tracker) writePatch(ctx context.Context, made change, out io.Writer) error {
	if made.From == made.To {
		return nil
	}
	return t.git().Stream(ctx, out,
		"diff-tree", "-r", "--patch", "--binary", "--full-index", "--no-ext-diff", "--no-textconv", made.From, made.To)
}

// Checkout returns the repository with this name. An empty name selects the only repository, or the zero Checkout,
// which stands for the whole work directory, if there is none.
func (w *Workspace) Checkout(name string) (Checkout, error) {
	layout, err := w.store.requireLayout(w.session)
	if err != nil {
		return Checkout{}, err
	}
	switch {
	case layout.Shared.Owner != "":
		return Checkout{}, badRequestf("this subagent worked in its parent's files, so its changes are among the parent's")
	case name == "" && len(layout.Repositories) == 0:
		return Checkout{}, nil
	case name == "" && len(layout.Repositories) == 1:
		return layout.Repositories[0], nil
	}
	var names []string
	for _, checkout := range layout.Repositories {
		if checkout.Name == name {
			return checkout, nil
		}
		names = append(names, checkout.Name)
	}
	return Checkout{}, badRequestf("name one of the Session's repositories with --repository: it has [%s]", strings.Join(names, ", "))
}
