// Package session is the state machine of each Session on a node. It decides which work may use a Session's files, and when.
//
// A Session does one thing at a time, and returns to Idle in between:
//
//	Idle ─▶ Provisioning ─────────────────▶ Idle
//	Idle ─▶ Running ─▶ (CleaningUp) ──────▶ Idle
//	Idle ─▶ Copying ──────────────────────▶ Idle
//	Idle ─▶ Removing ─▶ Removed
//
// The package does no I/O. Whoever begins a state does the work, and then ends the state.
package session

import (
	"context"
	"fmt"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/events"
)

// State is what a Session is doing on the node.
type State string

const (
	// Idle is the state of any Session that has no work, even one that the node has never seen.
	Idle State = "Idle"
	// Provisioning gives the Session its work directory.
	Provisioning State = "Provisioning"
	// Running lasts from just before a Turn is claimed until the Turn has an outcome.
	Running State = "Running"
	// CleaningUp follows an outcome while the Turn still has processes, or while its outcome cannot be stored.
	CleaningUp State = "CleaningUp"
	// Copying lets a fork copy the Session's files and conversation.
	Copying State = "Copying"
	// Removing deletes the Session's files and events.
	Removing State = "Removing"
	// Removed is final.
	Removed State = "Removed"
)

var transitions = map[State][]State{
	Idle:         {Provisioning, Running, Copying, Removing},
	Provisioning: {Idle},
	Running:      {CleaningUp, Idle},
	CleaningUp:   {Idle},
	Copying:      {Idle},
	Removing:     {Removed, Idle}, // Back to Idle only if the node stops first.
}

// ErrDeleted ends the work in a Session that is deleted, and refuses any more.
var ErrDeleted = problem.New(reason.Cancelled, "The Turn's Session was deleted.")

// Turn is the Turn that has a Session.
type Turn interface{ Snapshot() events.TurnRecord }

// session is guarded by its Table's lock.
type session struct {
	state State
	// ctx is the context of all work in the Session. It ends when the Session is deleted or the node stops.
	ctx    context.Context
	cancel context.CancelCauseFunc

	// turn is set while the state is Running or CleaningUp.
	turn Turn
	// forks names the forks that copy the Session or wait to. No Turn starts before they are done.
	forks []string
	// uploads counts the uploads in progress. They write beside the work directory, and so they can overlap any state.
	uploads int
	// deleted says that the resource is being deleted. The state follows once the work has ended.
	deleted bool
	// removalErr is the last failure while the state is Removing.
	removalErr error
}

func (s *session) moveTo(next State) {
	if !slices.Contains(transitions[s.state], next) {
		panic(fmt.Sprintf("a Session cannot go from %s to %s", s.state, next))
	}
	s.state = next
}

// inUse reports whether any work needs the Session's files.
func (s *session) inUse() bool { return s.state != Idle || len(s.forks) > 0 || s.uploads > 0 }

// checkFree says why a Turn cannot have the Session now.
func (s *session) checkFree() error {
	switch {
	case s.turn != nil:
		last := s.turn.Snapshot()
		if last.Leftover != "" {
			return problem.New(reason.CleanupPending, "Turn %q still has processes. %s", last.Name, last.Leftover)
		}
		return problem.New(reason.SessionBusy, "Turn %q is still ending. This one starts after it.", last.Name)
	case len(s.forks) > 0:
		return problem.New(reason.SessionBusy, "The Session is being forked into %q. The Turn starts after that.", s.forks[0])
	case s.state != Idle:
		return problem.New(reason.WorkspacePending, "The workspace is being prepared.")
	}
	return nil
}
