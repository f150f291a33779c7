// Package builtin is the engine that runs the agent loop within the node agent.
package builtin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/builtin/tools"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/version"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Capabilities are the builtin engine's.
var Capabilities = engine.Capabilities{Title: "The builtin engine", Steering: true, ToolPolicies: true}

// Engine keeps each Session's history in the event log. The log has only one owner, so the engine needs no lease.
type Engine struct {
	log      *events.Log
	dataDir  string
	acquired sync.Map // From Session id to the *sandbox.Group of its Turn.
}

// New returns an Engine.
func New(log *events.Log, dataDir string) *Engine { return &Engine{log: log, dataDir: dataDir} }

// Check always succeeds, because the engine is part of this program.
func (*Engine) Check(context.Context) (string, error) { return version.String(), nil }

// Acquire notes that the Session's processes belong to this node agent from now on.
func (e *Engine) Acquire(session string) error {
	e.acquired.Store(session, &sandbox.Group{})
	return nil
}

// Run answers the prompt. It returns when the Turn's processes are gone, or have outlasted its CleanupTimeout.
func (e *Engine) Run(ctx context.Context, turn engine.Turn, sink engine.Sink) error {
	if err := checkWorkDir(turn.WorkDir); err != nil {
		return err
	}
	processes := &sandbox.Group{}
	e.acquired.Store(turn.Session, processes)
	defer processes.Close(turn.CleanupTimeout)

	turn.Sandbox.Mark = e.mark(turn.Session)
	err := runTurn(ctx, turn, sink, tools.New(turn, processes))
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// mark is the same for all of a Session's commands, so that a later node agent can find them. It is another in a copy of the
// data directory.
func (e *Engine) mark(session string) string { return "builtin-" + filepath.Join(e.dataDir, session) }

// recoverPanic turns a panic into a problem. A Turn parses what models and servers send, and a fault in that must not
// end all other Turns.
func recoverPanic(err *error) {
	if fault := recover(); fault != nil {
		*err = problem.New(reason.Interrupted,
			"piloop has a fault; please report it, and send another Turn to go on: %v\n%s", fault, debug.Stack())
	}
}

// Release leaves remaining processes to their supervisor, and kills them if they have none.
func (e *Engine) Release(_ context.Context, session, _ string) error {
	processes, acquired := e.acquired.Load(session)
	if acquired && processes.(*sandbox.Group).IsGone() {
		e.acquired.Delete(session)
		return nil
	}
	left := sandbox.Remaining(e.mark(session))
	if !slices.ContainsFunc(left, sandbox.IsSupervisor) {
		left, _ = sandbox.Sweep(e.mark(session))
	}
	if !acquired && len(left) == 0 {
		return nil
	}
	return engine.Leftover(sandbox.Names(left)) // An acquired group that is not gone counts, even if no process can be listed.
}

// Continuity only has to check the work directory, because the history is committed with the events.
func (e *Engine) Continuity(ctx context.Context, session, workDir string) (engine.Continuity, error) {
	origin, found, err := e.log.HistoryOrigin(ctx, session)
	if err != nil || !found {
		return engine.Continuity{}, err
	}
	if refusal, refused := problem.As(checkWorkDir(workDir)); refused {
		return engine.Continuity{Reason: refusal.Reason, Message: refusal.Message}, nil
	}
	message := strings.TrimSpace("The conversation is stored with the events. " + origin)
	return engine.Continuity{Reason: reason.Verified, Message: message}, nil
}

func checkWorkDir(dir string) error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return errRefused(fmt.Sprintf("its work directory %s is missing", dir))
	}
	return nil
}

func errRefused(cause string) error {
	return problem.New(reason.ResumeRefused,
		"The conversation cannot be resumed: %s. Restore that from a back-up, or create another Session.", cause)
}

// Fork copies the history as it was at the end of a Turn.
func (e *Engine) Fork(ctx context.Context, fork engine.Fork, copyWorkspace func() error) error {
	last, err := e.lastTurnToKeep(ctx, fork)
	if err != nil {
		return err
	}
	history, err := e.log.History(ctx, fork.Source)
	if err != nil {
		return err
	}
	if err := copyWorkspace(); err != nil {
		return err
	}
	var seq int64
	if last != nil {
		seq = last.LastSeq
	}
	return e.log.ForkHistory(fork.Session, fork.Source, seq, engine.Origin(last, len(history) > 0))
}

// lastTurnToKeep returns nil if the fork names no Turn and the source has run none.
func (e *Engine) lastTurnToKeep(ctx context.Context, fork engine.Fork) (*events.TurnRecord, error) {
	if fork.TurnUID == "" {
		return e.log.LastTurn(ctx, fork.Source)
	}
	turn, err := e.log.Turn(ctx, fork.TurnUID)
	if err == nil && turn == nil {
		return nil, problem.New(reason.ResumeRefused,
			"That Turn did not run in the source. Create the Session with another spec.forkFrom.turnName, or with none.")
	}
	return turn, err
}

// Delete has nothing to do, because the history is deleted with the events.
func (*Engine) Delete(string) error { return nil }
