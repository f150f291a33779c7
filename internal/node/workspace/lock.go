package workspace

import (
	"context"
	"sync"
)

// activity coordinates the operations on one Session's files. It exists only while it has users.
type activity struct {
	// lock guards the Session's snapshots and the records beside them. It is held only for work on the local disk, and
	// never while waiting for the network or a client.
	lock chan struct{}
	// operations are what Delete cancels and waits for.
	operations sync.WaitGroup
	// deleted ends when Delete begins.
	deleted     context.Context
	markDeleted context.CancelFunc
	// users is guarded by the Store's mutex.
	users int
}

// useActivity must be called with the Store's mutex held.
func (s *Store) useActivity(session string) *activity {
	a := s.activities[session]
	if a == nil {
		a = &activity{lock: make(chan struct{}, 1)}
		a.deleted, a.markDeleted = context.WithCancel(context.Background())
		s.activities[session] = a
	}
	a.users++
	return a
}

func (s *Store) releaseActivity(session string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.activities[session]
	a.users--
	if a.users == 0 {
		delete(s.activities, session)
	}
}

// addOperation counts one more operation, unless the Session is being deleted.
func (s *Store) addOperation(session string) (*activity, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if a := s.activities[session]; a != nil && a.deleted.Err() != nil {
		return nil, errDeleted
	}
	a := s.useActivity(session)
	a.operations.Add(1)
	return a, nil
}

// hasOtherOperation is for a caller within an operation.
func (s *Store) hasOtherOperation(session string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.activities[session].users > 1
}

// cancelOperations returns when the Session's operations have ended. None can begin until release is called.
func (s *Store) cancelOperations(session string) (release func()) {
	s.mu.Lock()
	a := s.useActivity(session)
	a.markDeleted()
	s.mu.Unlock()

	a.operations.Wait()
	a.lock <- struct{}{} // Only another Delete can hold it now.
	return func() {
		<-a.lock
		s.releaseActivity(session)
	}
}

// operation runs work with a context that also ends when the Session is deleted. Delete waits for work, so work must
// return promptly once its context has ended.
func (w *Workspace) operation(ctx context.Context, work func(context.Context, *activity) error) error {
	a, err := w.store.addOperation(w.session)
	if err != nil {
		return err
	}
	defer w.store.releaseActivity(w.session)
	defer a.operations.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stop := context.AfterFunc(a.deleted, func() { cancel(errDeleted) })
	defer stop()
	go w.unblockPipes(ctx)
	return work(ctx, a)
}

// locked is an operation that holds the Session's lock. The wait for the lock ends with the context.
func (w *Workspace) locked(ctx context.Context, work func(context.Context) error) error {
	return w.operation(ctx, func(ctx context.Context, a *activity) error {
		select {
		case a.lock <- struct{}{}:
			defer func() { <-a.lock }()
			return work(ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
}
