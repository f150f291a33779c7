package piexec

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Run gives the Turn to one Pi process: its standby, or a new one. It returns when that and its
// descendants are gone, or have outlasted the Turn's CleanupTimeout.
func (e *Engine) Run(ctx context.Context, turn engine.Turn, sink engine.Sink) error {
	held := e.holdOf(turn.Session)
	if held == nil {
		return errors.New("the Session was not acquired")
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(held.kept, func() { stop(context.Cause(held.kept)) })()

	state, err := e.checkHistory(ctx, held, turn, sink)
	if err == nil && held.child == nil {
		held.child, err = e.launch(ctx, held, turn)
	}
	if err == nil {
		err = e.offerTools(ctx, turn)
	}
	if err = interruptedOr(ctx, err); err != nil {
		return err
	}
	held.prompted = true
	held.child.Send([]byte(turn.Prompt))

	translator := &translator{sink: sink, model: turn.Model, explain: turn.Node.Explain, expectedID: state.HeaderID, stopped: ctx.Done()}
	stderr := redact.NewTail(maxStderrBytes, append([]string{turn.Model.APIKey}, turn.Secrets...)...)
	failure := readOutput(ctx, held.child, translator, stderr, turn)
	if cause := refusalOfPi(translator.identity, state, stderr.String()); cause != "" {
		return e.refuseForPi(turn.Session, state, cause)
	}
	if failure == nil {
		failure = translator.verdict(held.child.Exit().String(), stderr.String())
	}
	if held.settled = translator.settled && !translator.aborted; held.settled {
		return failure // Pi had finished, whatever happened afterwards.
	}
	return interruptedOr(ctx, failure)
}

func interruptedOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// checkHistory tells of a recovered lease, and checks the conversation.
func (e *Engine) checkHistory(ctx context.Context, held *hold, turn engine.Turn, sink engine.Sink) (*events.Conversation, error) {
	var notice string
	if previous := held.lease.recovered; previous != nil {
		notice = fmt.Sprintf("The lease of %s was recovered, since that owner had died or let it expire. Its last work may be incomplete.", previous)
		if err := sink.Append(events.NewText(events.ContinuityNotice, notice)); err != nil {
			return nil, err
		}
	}
	return e.resume(ctx, turn, notice)
}

func (e *Engine) launch(ctx context.Context, held *hold, turn engine.Turn) (*sandbox.Process, error) {
	pi, err := e.setUp(ctx, turn)
	if err != nil {
		return nil, err
	}
	return e.spawn(pi, held, turn)
}

// setUp finds Pi, and writes what it will read.
func (e *Engine) setUp(ctx context.Context, turn engine.Turn) (program, error) {
	pi, err := e.finder.find(ctx, e.environment())
	if err = interruptedOr(ctx, err); err != nil {
		return pi, err
	}
	return pi, e.writeInputs(turn)
}

func (e *Engine) spawn(pi program, held *hold, turn engine.Turn) (*sandbox.Process, error) {
	command, env, err := pi.command(e.arguments(turn), turn.Sandbox.Environ())
	if err != nil {
		return nil, errNotStarted(err)
	}
	command.Dir = turn.WorkDir
	command.Lock = held.lease.lock
	spec := e.sandbox(turn).WithEnv(env...)
	spec.Mark = held.lease.OwnerID
	process, err := sandbox.Start(spec, command)
	if err != nil {
		return nil, errNotStarted(err)
	}
	return process, nil
}

func errNotStarted(cause error) error {
	return engine.Errorf(reason.LaunchFailed, "Pi could not be started: %v. Check that `pi` runs on the node.", cause)
}

const maxStderrBytes = 64 << 10

func readOutput(ctx context.Context, pi *sandbox.Process, translator *translator, stderr io.Writer, turn engine.Turn) (failure error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pi.ReadOutput(ctx, turn.CleanupTimeout, func(output io.Reader) {
		failure = translator.translate(output)
		stop() // A signal ends Pi sooner than its runtime would.
	}, func(diagnostics io.Reader) { _, _ = io.Copy(stderr, diagnostics) })
	return failure
}
