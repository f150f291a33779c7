package workspace

import (
	"context"
	"os"
)

// ProvisionShared makes a new child Session work in its parent's directory.
func (w *Workspace) ProvisionShared(shared Shared) error {
	layout, err := w.store.requireLayout(shared.Owner)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(w.OwnDir(), 0o700); err != nil {
		return err
	}
	layout.Shared = shared
	return writeJSON(w.layoutPath(), layout)
}

// ProvisionCopy gives a new child Session a copy of its parent's work directory. The child's diffs start from the copy.
func (w *Workspace) ProvisionCopy(ctx context.Context, parent string) error {
	layout, err := w.store.requireLayout(parent)
	if err != nil {
		return err
	}
	if err := w.CopyFrom(ctx, parent); err != nil {
		return err
	}
	if err := w.resetBase(ctx, w.trackers(layout)); err != nil {
		return err
	}
	return w.CompleteCopy(parent)
}
