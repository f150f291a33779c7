package workspace

import (
	"context"
	"errors"
	"os/exec"
)

// change is the difference between two snapshots. It is stored for each Turn that has changed a file.
type change struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Files int    `json:"files"`
	// LeftOut is what the second snapshot lacks.
	LeftOut []omission `json:"leftOut,omitempty"`
	// Dropped says that Tidy has removed the content of the files.
	Dropped bool `json:"dropped,omitempty"`
	// DroppedObjects has the ids of the large files, if Tidy has removed only those.
	DroppedObjects []string `json:"droppedObjects,omitempty"`
}

const (
	changesDir = "turns"
	// maxStoredOmissions is more than a client shows.
	maxStoredOmissions = 100
)

func (t tracker) changePath(turnUID string) string { return t.path(changesDir, turnUID+".json") }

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
	now, err := t.snapshot(ctx, &m)
	if err != nil {
		return err
	}
	m.Base = now.tree
	m.Last = now.tree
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
	now, err := t.snapshot(ctx, &after)
	if err != nil {
		return 0, err
	}
	made.To = now.tree
	made.LeftOut = now.leftOut[:min(len(now.leftOut), maxStoredOmissions)]
	names, err := t.changedFiles(ctx, made)
	if err != nil {
		return 0, err
	}
	made.Files = len(names)
	if made.To != made.From || len(made.LeftOut) > 0 {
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

func (t tracker) changedFiles(ctx context.Context, made change) ([]string, error) {
	if made.From == made.To {
		return nil, nil
	}
	return t.git().ChangedFiles(ctx, made.From, made.To)
}
