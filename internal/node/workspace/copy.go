package workspace

import (
	"context"
	"errors"
	"os"

	"github.com/piloop/piloop/internal/storage/disk"
)

// CopyFrom gives a new Session a copy of another's work directory and snapshots. The copy counts only after
// CompleteCopy, so a copy that a crash has cut short is never taken for a whole one.
func (w *Workspace) CopyFrom(ctx context.Context, session string) error {
	source := w.store.Workspace(session, Config{})
	return source.locked(ctx, func(ctx context.Context) error {
		err := w.copyFiles(ctx, source)
		if err != nil { // The next attempt starts afresh, so this one need not keep its room on the disk.
			return errors.Join(err, disk.RemoveAll(w.Dir()), disk.RemoveAll(w.trackingDir()))
		}
		return nil
	})
}

func (w *Workspace) copyFiles(ctx context.Context, source *Workspace) error {
	if err := source.RestoreAccess(); err != nil {
		return err
	}
	top, err := os.OpenRoot(w.store.dataDir)
	if err != nil {
		return err
	}
	defer top.Close()
	copier := disk.NewCopier(top)
	if err := copier.Copy(ctx, source.Dir(), w.Dir()); err != nil {
		return err
	}
	return copier.Copy(ctx, source.trackingDir(), w.trackingDir())
}

// CompleteCopy marks the Session as provisioned, with the layout of the Session that it was copied from.
func (w *Workspace) CompleteCopy(source string) error {
	layout, err := w.store.Layout(source)
	if err != nil {
		return err
	}
	if layout == nil {
		layout = &Layout{}
	}
	for _, t := range w.trackers(layout) {
		// The copy has not run the source's Turns, and may not overwrite the source's pushes.
		for _, name := range []string{pushedFile, changesDir} {
			if err := os.RemoveAll(t.path(name)); err != nil {
				return err
			}
		}
	}
	return writeJSON(w.layoutPath(), layout)
}
