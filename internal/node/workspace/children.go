package workspace

import (
	"cmp"
	"context"
	"os"
)

// Shared is a Session's use of another's work directory. The borrower's own holds only its instructions.
type Shared struct {
	Owner    string `json:"lender"`
	ReadOnly bool   `json:"readOnly"`
}

// Open returns a Session's Workspace as its Turns see it, and its layout, which is nil until it is ready.
func (s *Store) Open(session string, config Config) (*Workspace, *Layout, error) {
	w := s.Workspace(session, config)
	layout, err := s.Layout(session)
	if layout != nil {
		w.shared = layout.Shared
	}
	return w, layout, err
}

// ProvisionShared has a new Session work in another's directory.
func (w *Workspace) ProvisionShared(shared Shared) error {
	layout, err := w.store.Layout(shared.Owner)
	if layout == nil {
		return cmp.Or(err, errNotReady)
	}
	layout.Shared = shared
	if err := os.MkdirAll(w.OwnDir(), 0o700); err != nil {
		return err
	}
	return writeJSON(w.private("layout.json"), layout)
}

// ProvisionCopy gives a new Session a copy of another's work directory, which counts as what it was given.
func (w *Workspace) ProvisionCopy(ctx context.Context, source string) error {
	layout, err := w.store.Layout(source)
	if layout == nil {
		return cmp.Or(err, errNotReady)
	}
	return inOrder(
		func() error { return w.CopyFrom(ctx, source) },
		func() error { return w.rebase(ctx, w.allTrackers(layout)) },
		func() error { return w.CompleteCopy(source) })
}

// allTrackers also cover what lies beside the repositories.
func (w *Workspace) allTrackers(layout *Layout) []tracker {
	all := w.trackers(layout)
	if len(layout.Repositories) == 0 {
		return all
	}
	rest := w.tracker("")
	for _, repository := range layout.Repositories {
		rest.without = append(rest.without, "/"+repository.Name)
	}
	return append(all, rest)
}
