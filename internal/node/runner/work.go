package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/mcpclient"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/sandbox/proctree"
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
	turn = planned.Turn
	w, layout, err := r.Workspaces.Open(turn.Session, planned.Sandbox)
	if err == nil {
		turn.Env, err = w.Environment()
	}
	if err != nil {
		return turn, nil, problemOf(err)
	}
	layout = cmp.Or(layout, &workspace.Layout{})
	instructions, instructionsErr := w.Instructions(layout)
	skills, readable, skillsErr := w.Skills(planned.Skills)
	if err := cmp.Or(instructionsErr, skillsErr); err != nil {
		return turn, nil, engine.Errorf(reason.InvalidConfiguration, "Correct this, and send another Turn: %s.", redact.New(w.Secrets...).String(err.Error()))
	}

	turn.WorkDir, turn.OwnDir, turn.Skills, turn.Project = w.Dir(), w.OwnDir(), skills, instructions
	turn.NodeToolsURL, turn.CleanupTimeout = r.Relay.ToolsURL(), r.CleanupTimeout
	turn.Model, turn.Readable, turn.Writable = r.Relay.ProxiedModel(turn.Model, token), slices.Concat(w.Own().Read, readable), w.Own().Write
	turn.Confinement = func() string { return w.Confinement(confine.Paths{Read: readable}) }
	turn.Confine = func(read, write []string) (*os.File, error) {
		return w.Confine(confine.Paths{Read: append(read, readable...), Write: write})
	}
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
	n := &node{runner: r, run: run, children: r.delegate(ctx, run), servers: r.connectServers(run)}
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

func (r *Runner) connectServers(run *run) *mcpclient.Client {
	turn := run.briefed
	return mcpclient.Connect(mcpclient.Options{
		Servers: turn.MCPServers, Secrets: turn.Secrets, CleanupTimeout: turn.CleanupTimeout,
		Command: proctree.Command{
			Dir: turn.WorkDir, Env: slices.Concat(r.Workspaces.Host.Environment(), turn.Env), Mark: run.workspace.Mark(),
			Confine: func() (*os.File, error) { return turn.Confine(nil, nil) },
		},
	})
}

func (r *Runner) verify(ctx context.Context, run *run) error {
	output := redact.NewTail(maxVerifyBytes, run.Sandbox.Secrets...)
	failure := run.workspace.Shell(ctx, run.layout, run.Verify, r.CleanupTimeout, output)
	_, exited := errors.AsType[proctree.ExitError](failure)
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
	loan := cmp.Or(run.layout, &workspace.Layout{}).Loan
	if !run.recorder.tally.acted || loan.ReadOnly {
		return new(int64(0))
	}
	if loan.Lender != "" {
		return nil // They count as the lender's.
	}
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	files, err := run.workspace.Record(ctx, string(run.UID))
	if err != nil {
		r.Logger.Error(errors.New(run.recorder.secrets.String(err.Error())), "The Turn's changes could not be recorded", "turn", run.Key.String())
		return nil
	}
	return new(int64(files))
}
