// Package await has the two ways in which the node waits.
//
// A Signal is for anything that happens within the node agent. Retry is for the few things outside it that send no event:
// a process that will not end, a full disk, another owner's lease, a file that a user restores.
package await

import (
	"context"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Signal is a condition variable whose waits end with a context. Its zero value is ready for use.
type Signal struct {
	mu sync.Mutex
	// next is closed by the next Notify. It is nil while nobody waits.
	next chan struct{}
}

// Notify makes every waiter test its condition again. Call it after the change.
func (s *Signal) Notify() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// Until returns nil once the condition holds, or the context's cause if the context ends first.
func (s *Signal) Until(ctx context.Context, condition func() bool) error {
	for {
		next := s.subscribe() // Before the test, so that no change falls in between.
		if condition() {
			return nil
		}
		select {
		case <-next:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *Signal) subscribe() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

const firstRetryDelay = 10 * time.Millisecond

// Retry calls try, at least once, until it reports success or the context ends. The delay doubles up to maxDelay.
func Retry(ctx context.Context, maxDelay time.Duration, try func() bool) (succeeded bool) {
	backoff := wait.Backoff{Duration: firstRetryDelay, Factor: 2, Steps: math.MaxInt, Cap: maxDelay}
	const immediate, sliding = true, true
	err := backoff.DelayFunc().Until(ctx, immediate, sliding, func(context.Context) (bool, error) { return try(), nil })
	return err == nil
}
