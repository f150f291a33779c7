package session

import (
	"context"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

// BeginProvisioning moves an Idle Session to Provisioning. ReturnToIdle moves it back.
func (t *Table) BeginProvisioning(id string, isChild bool) (context.Context, error) {
	return t.begin(id, func(s *session) error {
		if err := t.checkOpen(isChild); err != nil {
			return err
		}
		if s.state != Idle {
			return problem.New(reason.WorkspacePending, "The workspace is being prepared.")
		}
		s.moveTo(Provisioning)
		return nil
	})
}

// BeginTurn gives an Idle Session to a Turn, or says why the Turn has to wait. ReturnToIdle takes the Session back.
func (t *Table) BeginTurn(id string, turn Turn, isChild bool) (context.Context, error) {
	return t.begin(id, func(s *session) error {
		if err := t.checkOpen(isChild); err != nil {
			return err
		}
		if err := s.checkFree(); err != nil {
			return err
		}
		s.moveTo(Running)
		s.turn = turn
		return nil
	})
}

// BeginCleanup notes that a Session's Turn has its outcome, but cannot give the Session back yet.
func (t *Table) BeginCleanup(id string) {
	t.update(id, func(s *session) { s.moveTo(CleaningUp) })
}

// ReturnToIdle ends the work that a Session is doing.
func (t *Table) ReturnToIdle(id string) {
	t.update(id, func(s *session) {
		s.moveTo(Idle)
		s.turn = nil
	})
}

// AddFork keeps further Turns of the source from starting, until RemoveFork.
func (t *Table) AddFork(source, fork string) {
	t.update(source, func(s *session) { s.forks = append(s.forks, fork) })
}

// RemoveFork undoes AddFork.
func (t *Table) RemoveFork(source, fork string) {
	t.update(source, func(s *session) {
		if i := slices.Index(s.forks, fork); i >= 0 {
			s.forks = slices.Delete(s.forks, i, i+1)
		}
	})
}

// BeginCopy waits until a fork's source is Idle, and moves it to Copying. ReturnToIdle moves it back.
// It returns ErrDeleted if the source is deleted first.
func (t *Table) BeginCopy(ctx context.Context, source string) error {
	for {
		err := t.changed.Until(ctx, func() bool {
			now := t.Snapshot(source)
			return now.State == Idle || now.Deleted
		})
		if err != nil {
			return err
		}
		copying := false
		_, err = t.begin(source, func(s *session) error {
			if s.state == Idle { // Another fork may have been faster.
				s.moveTo(Copying)
				copying = true
			}
			return nil
		})
		if err != nil || copying {
			return err
		}
	}
}

// BeginUpload keeps a Session from being removed, until EndUpload.
func (t *Table) BeginUpload(id string) (context.Context, error) {
	return t.begin(id, func(s *session) error {
		s.uploads++
		return nil
	})
}

// EndUpload undoes BeginUpload.
func (t *Table) EndUpload(id string) {
	t.update(id, func(s *session) { s.uploads-- })
}

// MarkDeleted cancels the work in a Session, and refuses any more. If there is no work left, it moves the Session to Removing, and
// returns the context for the removal. The caller then removes the files, and calls EndRemoval.
func (t *Table) MarkDeleted(id string) (_ context.Context, removalBegun bool) {
	t.update(id, func(s *session) {
		s.deleted = true
		s.cancel(ErrDeleted)
		if !s.inUse() && t.ctx.Err() == nil {
			s.moveTo(Removing)
			removalBegun = true
		}
	})
	return t.ctx, removalBegun
}

// FailRemoval records why a Session is still Removing.
func (t *Table) FailRemoval(id string, err error) {
	t.update(id, func(s *session) { s.removalErr = err })
}

// EndRemoval moves a Session to Removed.
func (t *Table) EndRemoval(id string) {
	t.update(id, func(s *session) {
		s.moveTo(Removed)
		s.removalErr = nil
	})
	t.forgetLater(id)
}
