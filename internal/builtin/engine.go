// Package builtin is the engine that runs the agent loop within the node agent.
package builtin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/builtin/tools"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/version"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Engine keeps its conversations in the log, which has one owner. So it needs no lease.
type Engine struct {
	log  *events.Log
	held sync.Map // From Session id to *sandbox.Group, which is nil until the Turn runs.
}

// New returns an Engine.
func New(log *events.Log) *Engine { return &Engine{log: log} }

// Check has nothing to find amiss.
func (*Engine) Check(context.Context) (string, error) { return version.String(), nil }

// Acquire notes that whatever processes the Session has from now on are this node agent's.
func (e *Engine) Acquire(session string) error {
	e.held.Store(session, (*sandbox.Group)(nil))
	return nil
}

// Run answers the prompt, and returns when the Turn's processes are gone or have had their time.
func (e *Engine) Run(ctx context.Context, turn engine.Turn, sink engine.Sink) error {
	if refusal := checkWorkDir(turn.WorkDir); refusal != nil {
		return refusal
	}
	kit := tools.NewKit(turn)
	e.held.Store(turn.Session, kit.Processes)
	defer kit.Processes.Close(turn.CleanupTimeout)

	err := converse(ctx, turn, sink, kit)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// survive keeps a fault in one Turn, which reads what models and servers send, from ending all others.
func survive(err *error) {
	if fault := recover(); fault != nil {
		*err = engine.Errorf(reason.Interrupted, "piloop has a fault; please report it, and send another Turn to go on: %v\n%s", fault, debug.Stack())
	}
}

// Release leaves an earlier node agent's trees to their supervisors, and kills what has none.
func (e *Engine) Release(_ context.Context, session, _ string) error {
	held, ours := e.held.Load(session)
	if processes, _ := held.(*sandbox.Group); ours && (processes == nil || processes.IsGone()) {
		e.held.Delete(session)
		return nil
	}
	left := sandbox.Remaining(tools.Mark(session))
	if !slices.ContainsFunc(left, sandbox.IsSupervisor) {
		left, _ = sandbox.Sweep(tools.Mark(session))
	}
	if !ours && len(left) == 0 {
		return nil
	}
	return engine.Leftover(sandbox.Names(left))
}

// Continuity has only the work directory to worry about: the history commits with the events.
func (e *Engine) Continuity(ctx context.Context, session, workDir string) (engine.Continuity, error) {
	origin, begun, err := e.log.HistoryOrigin(ctx, session)
	if !begun {
		return engine.Continuity{}, err
	}
	if refusal := checkWorkDir(workDir); refusal != nil {
		return engine.Continuity{Reason: refusal.Reason, Message: refusal.Message}, nil //nolint:nilerr // A refusal is a finding.
	}
	return engine.Continuity{Reason: reason.Verified, Message: strings.TrimSpace("The conversation is stored with the events. " + origin)}, nil
}

func checkWorkDir(dir string) *engine.Error {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return errUnresumable(fmt.Errorf("its work directory %s is missing", dir))
	}
	return nil
}

func errUnresumable(cause error) *engine.Error {
	return engine.Errorf(reason.ResumeRefused, "The conversation cannot be resumed: %v. Restore that from a back-up, or create another Session.", cause)
}

// Fork copies the history as it was at the end of a Turn.
func (e *Engine) Fork(ctx context.Context, fork engine.Fork, copyWorkspace func() error) error {
	last, err := e.log.LastTurn(ctx, fork.Source)
	if fork.TurnUID != "" {
		if last, err = e.log.Turn(ctx, fork.TurnUID); err == nil && last == nil {
			return engine.Errorf(reason.ResumeRefused, "That Turn did not run in the source. Create the Session with another spec.forkFrom.turnName, or with none.")
		}
	}
	inherited, recallErr := e.log.History(ctx, fork.Source)
	if err := errors.Join(err, recallErr); err != nil {
		return err
	}
	if err := copyWorkspace(); err != nil {
		return err
	}
	var seq int64
	if last != nil {
		seq = last.LastSeq
	}
	return e.log.ForkHistory(fork.Session, fork.Source, seq, engine.Origin(last, len(inherited) > 0))
}

// Delete has nothing to do: the history goes with the events.
func (*Engine) Delete(string) error { return nil }

// Capabilities are the builtin engine's.
var Capabilities = engine.Capabilities{Title: "The builtin engine", Steering: true, ToolPolicies: true}
