package runner

import (
	"maps"

	"github.com/piloop/piloop/pkg/events"
)

// What others ask of a recorder while its Turn runs.

func (r *recorder) snapshot() events.Turn {
	totals := r.totals()
	r.mu.Lock()
	defer r.mu.Unlock()
	turn := r.turn
	if !turn.Finished() {
		turn.Totals, turn.PendingApproval, turn.RateLimit = totals, r.asks, r.rateLimit
	}
	return turn
}

// totals include what its children have spent so far.
func (r *recorder) totals() events.Totals {
	r.mu.Lock()
	defer r.mu.Unlock()
	totals := r.tally.totals
	for _, child := range r.working {
		totals = totals.Plus(child.totals())
	}
	return totals
}

// watch counts a child's usage from now on.
func (r *recorder) watch(name string, child *recorder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.working == nil {
		r.working = map[string]*recorder{}
	}
	r.working[name] = child
}

// starting reports whether the engine has yet to make its first request.
func (r *recorder) starting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.turn.Finished() && r.tally.totals.Requests == 0 && len(r.tally.openRequests) == 0
}

func (r *recorder) inSpan() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.tally.openRequests) > 0
}

func (r *recorder) answer() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.answer
}

// openUses returns the ids of the calls of this tool that have no result yet, oldest first.
func (r *recorder) openUses(tool string) (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, open := range r.tally.openTools {
		if open.Name == tool {
			ids = append(ids, open.ID)
		}
	}
	return ids
}

// ask shows that the open call with this id waits for the user, or with an empty one that none does.
func (r *recorder) ask(useID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.asks = nil
	for _, open := range r.tally.openTools {
		if open.ID == useID {
			r.asks = &open
		}
	}
}

func (r *recorder) setRateLimit(why string) (changed bool) {
	why = r.cleanMessage(why)
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, r.rateLimit = why != r.rateLimit, why
	return changed
}

// children are all that the Turn has had, by name.
func (r *recorder) children() map[string]events.Subagent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.tally.children)
}
