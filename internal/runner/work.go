package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/confine"
	"github.com/piloop/piloop/internal/plan"
	"github.com/piloop/piloop/internal/proctree"
	"github.com/piloop/piloop/internal/redact"
	"github.com/piloop/piloop/internal/workspace"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	// maxVerifyBytes leaves the recorder nothing to cut, so the end of the output is whole.
	maxVerifyBytes = MaxToolResultBytes
	recordTimeout  = 5 * time.Minute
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
	if err := cmp.Or(instructionsErr, skillsErr, r.findServers(turn.MCPServers)); err != nil {
		return turn, nil, engine.Errorf(reason.InvalidConfiguration, "Correct this, and send another Turn: %s.", redact.New(w.Secrets...).String(err.Error()))
	}

	turn.WorkDir, turn.OwnDir, turn.Skills, turn.Project = w.Dir(), w.OwnDir(), skills, instructions
	turn.NodeToolsURL, turn.CleanupTimeout = r.Relay.ToolsURL(), r.CleanupTimeout
	turn.Model, turn.Readable, turn.Writable = r.Relay.Disguise(turn.Model, token), slices.Concat(w.Own().Read, readable), w.Own().Write
	turn.Confinement = func() string { return w.Confinement(confine.Paths{Read: readable}) }
	turn.Confine = func(read, write []string) (*os.File, error) {
		return w.Confine(confine.Paths{Read: append(read, readable...), Write: write})
	}
	return turn, layout, nil
}

// findServers catches the commonest fault, since Pi goes on in silence without a server that fails.
func (r *Runner) findServers(servers []engine.MCPServer) error {
	for _, server := range servers {
		onPath := server.Command != "" && filepath.Base(server.Command) == server.Command
		if onPath && confine.LookPath(r.Workspaces.Host.Environment(), server.Command) == "" {
			return fmt.Errorf("MCP server %q: there is no %s on the node's PATH", server.Name, server.Command)
		}
	}
	return nil
}

// work has the agent answer, through the relay, and verifies the result.
func (r *Runner) work(ctx context.Context, run *run) error {
	children := r.delegate(ctx, run)
	defer children.end()
	admit := func(request context.Context) error { return cmp.Or(run.recorder.meter.admit(request), context.Cause(ctx)) }
	revoke, err := r.Relay.Open(run.token, run.Turn.Model, run.recorder.secrets, admit, children.handler())
	if err != nil {
		return err
	}
	run.briefed.Node = node{r, run, children}
	err = r.Engines[run.Engine].Run(ctx, run.briefed, run.recorder)
	revoke()
	run.inbox.close()
	if children.end(); err != nil || run.Verify == "" {
		return err
	}
	return r.verify(ctx, run)
}

func (r *Runner) verify(ctx context.Context, run *run) error {
	output := redact.NewTail(maxVerifyBytes, run.Sandbox.Secrets...)
	failure := run.workspace.Shell(ctx, run.layout, run.Verify, r.CleanupTimeout, output)
	_, exited := errors.AsType[proctree.ExitError](failure)
	run.strays = failure != nil && !exited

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
