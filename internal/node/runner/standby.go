package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	// DefaultStandbys bounds what idle Sessions hold, at about 110 MB each.
	DefaultStandbys = 4
	// DefaultStandbyTimeout is how long a Session keeps its standby.
	DefaultStandbyTimeout = 5 * time.Minute

	// launchTime is about how long an engine takes to start, of which it gives no sign.
	launchTime = 500 * time.Millisecond
	// quietPoll is how soon a standby starts once real work leaves room for it.
	quietPoll = 100 * time.Millisecond
	// fitPoll is how soon one is replaced after a change to a file. A Turn checks for itself.
	fitPoll = 2 * time.Second
)

var errClaimed = errors.New("a Turn has come")

// seat is a Session's right to a standby, from when it falls idle until its next Turn, its eviction or
// its timeout. One goroutine tends it.
type seat struct {
	session string
	starter engine.SlowStarter
	// token is for the relay, which knows nothing of it until a Turn has claimed the seat.
	token   string
	changed chan struct{}
	kept    context.Context
	end     context.CancelCauseFunc

	// The Runner's mutex guards these. launched is zero while there is no standby.
	outlook  *plan.Plan
	launched time.Time

	// standby is the goroutine's until done is closed. It is nil then, unless a Turn has claimed it.
	standby engine.Standby
	done    chan struct{}
}

// giveSeat is for a caller who holds the mutex.
func (r *Runner) giveSeat(key types.NamespacedName, session, engineName string) {
	starter, slow := r.Engines[engineName].(engine.SlowStarter)
	if !slow || r.Standbys == 0 || r.refusal(key, session, engineName) != nil || r.runs[session] != nil || r.forkFrom(session) != nil || r.seatOf(session) != nil {
		return
	}
	s := &seat{session: session, starter: starter, token: relay.NewToken(), changed: make(chan struct{}, 1), done: make(chan struct{})}
	s.kept, s.end = context.WithCancelCause(r.draining)
	r.seats = append(r.seats, s)
	r.evict()
	r.running.Go(func() { r.tend(s) })
}

// evict keeps the newest seats. Those that have no outlook are counted apart, since they may never need
// a standby. The caller holds the mutex.
func (r *Runner) evict() {
	kept := map[bool]int{}
	for _, s := range slices.Backward(r.seats) {
		if kept[s.outlook != nil]++; kept[s.outlook != nil] > r.Standbys {
			s.end(nil)
		}
	}
}

// seatOf is for a caller who holds the mutex.
func (r *Runner) seatOf(session string) *seat {
	if i := slices.IndexFunc(r.seats, func(s *seat) bool { return s.session == session }); i >= 0 {
		return r.seats[i]
	}
	return nil
}

// Expect says how a Session's next Turn would run, or with nil that none could. If the Session has a
// seat, it gets a standby to match.
func (r *Runner) Expect(session string, outlook *plan.Plan) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.seatOf(session); s != nil {
		s.outlook = outlook
		r.evict()
		select {
		case s.changed <- struct{}{}:
		default:
		}
	}
}

// unseat ends a Session's seat. For errClaimed it returns the standby, if there is one, and its token.
func (r *Runner) unseat(session string, cause error) (_ engine.Standby, token string) {
	r.mu.Lock()
	s := r.seatOf(session)
	r.mu.Unlock()
	if s == nil {
		return nil, ""
	}
	s.end(cause)
	<-s.done
	r.leaveSeat(s)
	return s.standby, s.token
}

func (r *Runner) leaveSeat(s *seat) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seats = slices.DeleteFunc(r.seats, func(other *seat) bool { return other == s })
}

func (r *Runner) tend(s *seat) {
	defer close(s.done)
	defer time.AfterFunc(r.StandbyTimeout, func() { s.end(nil) }).Stop()
	for s.kept.Err() == nil {
		var gone <-chan struct{}
		pause := r.refresh(s)
		if s.standby != nil {
			gone = s.standby.Gone()
		}
		select {
		case <-gone: // It has failed, or lost its lease. Another would fare no better.
			s.end(nil)
		case <-s.kept.Done():
		case <-s.changed:
		case <-time.After(pause):
		}
	}
	if !errors.Is(context.Cause(s.kept), errClaimed) {
		r.discard(s.standby)
		s.standby = nil
		r.leaveSeat(s)
	}
}

// refresh makes the standby match the outlook, and says when to look again.
func (r *Runner) refresh(s *seat) time.Duration {
	r.mu.Lock()
	outlook := s.outlook
	r.mu.Unlock()
	// A Turn that comes now waits for this, which does the work that it would have to.
	ctx := context.WithoutCancel(s.kept)
	var turn engine.Turn
	var problem *engine.Error
	if outlook != nil {
		turn, _, problem = r.brief(*outlook, s.token)
	}
	possible := outlook != nil && problem == nil

	if s.standby != nil && (!possible || !s.standby.Fits(ctx, turn)) {
		r.discard(s.standby)
		r.mu.Lock()
		s.standby, s.launched = nil, time.Time{}
		r.mu.Unlock()
	}
	if s.standby != nil || !possible {
		return fitPoll
	}
	if s.kept.Err() != nil || !r.clearToLaunch(s) {
		return quietPoll
	}
	var err error
	if s.standby, err = s.starter.Prepare(ctx, turn); err != nil {
		s.end(nil) // The next Turn meets the same, and tells of it.
	}
	return fitPoll
}

// clearToLaunch lets one standby start at a time, and none while a Turn starts or waits for a slot:
// a start takes a whole core.
func (r *Runner) clearToLaunch(s *seat) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	standbys := 0
	for _, other := range r.seats {
		if time.Since(other.launched) < launchTime {
			return false
		}
		if !other.launched.IsZero() && other.kept.Err() == nil {
			standbys++
		}
	}
	for _, run := range r.runs {
		if run.recorder.starting() {
			return false
		}
	}
	if standbys >= r.Standbys || len(r.slots.line) > r.slots.capacity {
		return false
	}
	s.launched = time.Now()
	return true
}

// discard returns when the standby is gone, or has had its time to go. Until it is, it holds its lease.
func (r *Runner) discard(standby engine.Standby) {
	if standby == nil {
		return
	}
	standby.Discard()
	select {
	case <-standby.Gone():
	case <-time.After(r.CleanupTimeout):
	}
}
