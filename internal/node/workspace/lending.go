package workspace

import (
	"cmp"
	"context"
	"os"
)

// Loan is a Session's use of another's work directory. The borrower's own holds only its instructions.
type Loan struct {
	Lender   string `json:"lender"`
	ReadOnly bool   `json:"readOnly"`
}

// Open returns a Session's Workspace as its Turns see it, and its layout, which is nil until it is ready.
func (s *Store) Open(session string, sandbox Sandbox) (*Workspace, *Layout, error) {
	w := s.Of(session, sandbox)
	layout, err := s.Layout(session)
	if layout != nil {
		w.loan = layout.Loan
	}
	return w, layout, err
}

// Borrow has a new Session work in another's directory.
func (w *Workspace) Borrow(loan Loan) error {
	layout, err := w.store.Layout(loan.Lender)
	if layout == nil {
		return cmp.Or(err, errNotReady)
	}
	layout.Loan = loan
	if err := os.MkdirAll(w.OwnDir(), 0o700); err != nil {
		return err
	}
	return writeJSON(w.private("layout.json"), layout)
}

// Branch gives a new Session a copy of another's work directory, which counts as what it was given.
func (w *Workspace) Branch(ctx context.Context, source string) error {
	layout, err := w.store.Layout(source)
	if layout == nil {
		return cmp.Or(err, errNotReady)
	}
	return inOrder(
		func() error { return w.CopyFrom(ctx, source) },
		func() error { return w.rebase(ctx, w.allTrackers(layout)) },
		func() error { return w.Publish(source) })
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
