package turn

import (
	"maps"

	"github.com/piloop/piloop/pkg/events"
)

// snapshot returns the Turn as its status should show it. The totals include what its children have spent so far.
func (r *recorder) snapshot() events.TurnRecord {
	r.mu.Lock()
	defer r.mu.Unlock()
	turn := r.turn
	if turn.Finished() {
		return turn
	}
	turn.Totals = r.tally.totals
	for _, child := range r.activeChildren {
		turn.Totals = turn.Totals.Plus(child.snapshot().Totals)
	}
	return turn
}

func (r *recorder) setSnapshot(turn events.TurnRecord) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turn = turn
}

// addChild counts the usage of a child that is about to start.
func (r *recorder) addChild(child *recorder) {
	child.parent = r
	r.mu.Lock()
	defer r.mu.Unlock()
	r.activeChildren[child.initial.Name] = child
}

// setPendingApproval shows that the open call with this id waits for the user. An empty id means that none does.
func (r *recorder) setPendingApproval(toolUseID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.turn.PendingApproval = nil
	for _, use := range r.tally.openTools {
		if use.ID == toolUseID {
			r.turn.PendingApproval = &use
		}
	}
}

// setRateLimit shows why the Turn's model requests wait. An empty message means that they do not.
func (r *recorder) setRateLimit(message string) (changed bool) {
	message = r.cleanMessage(message)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.turn.Finished() || r.turn.RateLimit == message {
		return false
	}
	r.turn.RateLimit = message
	return true
}

// starting reports whether the engine has yet to make its first model request.
func (r *recorder) starting() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !r.turn.Finished() && r.tally.totals.Requests == 0 && len(r.tally.openRequests) == 0
}

func (r *recorder) answer() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.answer.Text
}

func (r *recorder) mayHaveChangedFiles() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.mayHaveChangedFiles
}

// openUses returns the ids of the calls of this tool that have no result yet, oldest first.
func (r *recorder) openUses(tool string) (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, use := range r.tally.openTools {
		if use.Name == tool {
			ids = append(ids, use.ID)
		}
	}
	return ids
}

// children returns all children that the Turn has had, by name.
func (r *recorder) children() map[string]events.Subagent {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.tally.children)
}
