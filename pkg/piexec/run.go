package piexec

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const maxStderrBytes = 64 << 10

// Run gives the Turn to one Pi process: its standby, or a new one. It returns when Pi and its descendants are gone, or
// have outlasted the Turn's CleanupTimeout.
func (e *Engine) Run(ctx context.Context, turn engine.Turn, sink engine.Sink) error {
	held := e.holdOf(turn.Session)
	if held == nil {
		return errors.New("the Session was not acquired")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopWatching := context.AfterFunc(held.renewing, func() { cancel(context.Cause(held.renewing)) })
	defer stopWatching()

	state, err := e.prepareForPrompt(ctx, held, turn, sink)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	held.prompted = true
	held.pi.Send([]byte(turn.Prompt))

	t := &translator{sink: sink, model: turn.Model, explain: turn.Node.Explain, expectedID: state.HeaderID, stopped: ctx.Done()}
	stderr, err := readOutput(ctx, held.pi, t, turn)
	if cause := refusalByPi(t.header, state, stderr); cause != "" {
		return e.storeRefusalByPi(turn.Session, state, cause)
	}
	if err == nil {
		err = t.result(held.pi.Exit(), stderr)
	}
	held.endedCleanly = t.settled && !t.aborted
	if !held.endedCleanly && ctx.Err() != nil { // A cancellation that comes after Pi has finished changes nothing.
		return context.Cause(ctx)
	}
	return err
}

// prepareForPrompt checks the conversation, starts Pi unless a standby runs already, and offers it the node's tools.
func (e *Engine) prepareForPrompt(ctx context.Context, held *hold, turn engine.Turn, sink engine.Sink) (*events.Conversation, error) {
	var notice string
	if previous := held.lease.recovered; previous != nil {
		notice = fmt.Sprintf("The lease of %s was recovered, since that owner had died or let it expire. "+
			"Its last work may be incomplete.", previous)
		if err := sink.Append(events.NewText(events.ContinuityNotice, notice)); err != nil {
			return nil, err
		}
	}
	state, err := e.resume(ctx, turn, notice)
	if err != nil {
		return nil, err
	}
	if held.pi == nil {
		pi, err := e.prepareLaunch(ctx, turn)
		if err != nil {
			return nil, err
		}
		if err := e.launch(pi, held, turn); err != nil {
			return nil, err
		}
	}
	return state, e.offerTools(ctx, turn)
}

// prepareLaunch finds Pi, and writes the files that it will read.
func (e *Engine) prepareLaunch(ctx context.Context, turn engine.Turn) (program, error) {
	pi, err := e.find(ctx)
	if err != nil {
		return program{}, err
	}
	return pi, e.writeInputs(turn)
}

// launch starts Pi under the hold's lease, and sets held.pi.
func (e *Engine) launch(pi program, held *hold, turn engine.Turn) error {
	command, env, err := pi.command(e.arguments(turn), turn.Sandbox.Environ())
	if err != nil {
		return errNotStarted(err)
	}
	command.Dir = turn.WorkDir
	command.Lock = held.lease.lock
	spec := e.turnSpec(turn).WithEnv(env...)
	spec.Mark = held.lease.OwnerID
	held.pi, err = sandbox.Start(spec, command)
	if err != nil {
		return errNotStarted(err)
	}
	return nil
}

func errNotStarted(cause error) error {
	return problem.New(reason.LaunchFailed, "Pi could not be started: %v. Check that `pi` runs on the node.", cause)
}

// readOutput translates Pi's output until its processes are gone or have had their time to go. It returns the end of
// Pi's stderr, also beside an error.
func readOutput(ctx context.Context, pi *sandbox.Process, t *translator, turn engine.Turn) (string, error) {
	ctx, stopPi := context.WithCancel(ctx)
	defer stopPi()
	var err error
	readStdout := func(stdout io.Reader) {
		err = t.translate(stdout)
		stopPi() // A signal ends Pi sooner than its runtime would.
	}
	tail := redact.NewTail(maxStderrBytes, append([]string{turn.Model.APIKey}, turn.Secrets...)...)
	readStderr := func(stderr io.Reader) { _, _ = io.Copy(tail, stderr) }
	pi.ReadOutput(ctx, turn.CleanupTimeout, readStdout, readStderr)
	return tail.String(), err
}
