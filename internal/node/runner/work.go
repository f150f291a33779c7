package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/mcpclient"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// maxVerifyBytes leaves the recorder nothing to cut, so the end of the output is whole.
	maxVerifyBytes = MaxToolResultBytes
	recordTimeout  = 5 * time.Minute
	// maxBytesPerToken is more than prose or code comes to. Some servers would cut a longer prompt in silence.
	maxBytesPerToken = 5
)

// brief completes a plan's Turn with what only the node knows. Its model is at the relay, under the token.
func (r *Runner) brief(planned plan.Plan, token string) (turn engine.Turn, layout *workspace.Layout, _ *engine.Error) {
	turn, layout, err := r.Workspaces.PrepareTurn(planned.Turn, planned.Sandbox, planned.Skills)
	if err != nil {
		return turn, nil, problemOf(err)
	}
	turn.NodeToolsURL, turn.CleanupTimeout = r.Relay.ToolsURL(), r.CleanupTimeout
	turn.Model = r.Relay.ProxiedModel(turn.Model, token)
	return turn, layout, nil
}

// work has the agent answer, and verifies the result.
func (r *Runner) work(ctx context.Context, run *run) error {
	if err := r.converse(ctx, run); err != nil {
		return err
	}
	if strings.TrimSpace(run.recorder.answer()) == "" {
		return engine.Errorf(reason.EmptyAnswer, "The agent has ended with no answer. Send another Turn, or choose another model.")
	}
	if run.Verify == "" {
		return nil
	}
	return r.verify(ctx, run)
}

// converse runs the engine, with its model at the relay, its MCP servers and its subagents.
func (r *Runner) converse(ctx context.Context, run *run) (err error) {
	defer run.inbox.close()
	if size := int64(len(run.Turn.Prompt)); size > maxBytesPerToken*run.Turn.Model.ContextWindow {
		return engine.Overflow(run.Turn.Model, fmt.Sprintf("it has %d KiB", size>>10))
	}
	n := &node{runner: r, run: run, children: r.delegate(ctx, run), servers: mcpclient.Connect(run.briefed)}
	defer func() { run.strays = !n.servers.Close(ctx) }()
	defer n.children.end()

	n.route, err = r.Relay.Open(ctx, relay.Options{
		Token: run.token, Model: run.Turn.Model, Secrets: run.recorder.secrets, Tools: n,
		Admit: run.recorder.meter.admit, RateLimited: n.showRateLimit, Notice: n.notice,
	})
	if err != nil {
		return err
	}
	defer n.route.Close()
	run.briefed.Node, run.recorder.unreported = n, n.route.TakeUnreportedUsage
	return r.Engines[run.Engine].Run(ctx, run.briefed, run.recorder)
}

func (r *Runner) verify(ctx context.Context, run *run) error {
	output := redact.NewTail(maxVerifyBytes, run.Sandbox.Secrets...)
	failure := run.workspace.RunScript(ctx, run.layout, run.Verify, r.CleanupTimeout, output)
	_, exited := errors.AsType[*sandbox.ExitError](failure)
	run.strays = run.strays || failure != nil && !exited

	event := events.NewText(events.Verification, output.String())
	event.IsError, event.Truncated = new(failure != nil), output.Cut()
	event.Input, _ = json.Marshal(map[string]string{"command": run.Verify}) // Strings always encode.
	switch err := run.recorder.Append(event); {
	case err != nil || failure == nil:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return engine.Errorf(reason.VerificationFailed,
		"spec.verify failed after the agent's answer (%v). Its output is in: piloop logs turn/%s", failure, run.Key.Name)
}

// countChanges records the Turn's work for diffs. Where that fails the count stays unknown, and the
// work is counted with the next Turn's.
func (r *Runner) countChanges(ctx context.Context, run *run) *int64 {
	loan := cmp.Or(run.layout, &workspace.Layout{}).Shared
	if !run.recorder.tally.acted || loan.ReadOnly {
		return new(int64(0))
	}
	if loan.Owner != "" {
		return nil // They count as the lender's.
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	files, err := run.workspace.RecordChanges(ctx, string(run.UID))
	if err != nil {
		r.Logger.Error(errors.New(run.recorder.secrets.String(err.Error())), "The Turn's changes could not be recorded", "turn", run.Key.String())
		return nil
	}
	return new(int64(files))
}
