package turn

import (
	"context"

	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/server/metrics"
	"github.com/piloop/piloop/pkg/engine"
)

// Input completes a plan's Turn with what only the node knows. The model is at the relay, and its key is the token.
func (s *Services) Input(planned plan.Plan, token string) (engine.Turn, error) {
	input, err := s.Workspaces.PrepareTurn(planned.Turn, planned.WorkspaceConfig, planned.Skills)
	if err != nil {
		return engine.Turn{}, err
	}
	input.Model = s.Relay.ProxiedModel(input.Model, token)
	input.NodeToolsURL = s.Relay.ToolsURL()
	input.CleanupTimeout = s.CleanupTimeout
	return input, nil
}

// Start claims the Turn in the log. If it returns nil, the Turn counts as run, and the caller must call Execute. If it fails, no
// prompt was sent and the engine has been released, but the caller still has the slot. The Turn stops when the session context ends.
func (r *Run) Start(session context.Context) error {
	r.sessionCtx = session
	await.Link(session, r.ctx, r.cancel)
	err := r.services.Registry.add(r)
	if err == nil {
		err = r.acquireAndClaim()
	}
	if err != nil {
		r.Close()
		return err
	}
	r.place.Start()
	r.inbox.setOpen(r.Steerable)
	return nil
}

// Close takes the Run out of the Registry. From then on only the log knows of it.
func (r *Run) Close() {
	r.cancel(nil)
	r.services.Registry.remove(r)
}

func (r *Run) acquireAndClaim() error {
	if err := r.recorder.loadBudget(r.ctx); err != nil {
		return problem.OrStorageFailed(err)
	}
	// This write often meets a conflict. So it comes before the engine, which would have used up the Session's standby.
	if err := r.AddFinalizer(r.ctx); err != nil {
		return err
	}
	launch, err := r.acquireEngine()
	if err != nil {
		return problem.OrStorageFailed(err)
	}
	if err := r.recorder.claim(r.Plan.Turn.Prompt); err != nil {
		r.releaseUnusedEngine()
		return problem.OrStorageFailed(err)
	}
	metrics.Launches.WithLabelValues(launch).Inc()
	return nil
}

// acquireEngine has the engine take the Session, through the Session's standby if that fits, and sets the input.
// It returns metrics.Standby or metrics.Cold.
func (r *Run) acquireEngine() (launch string, err error) {
	if r.layout, err = r.services.Workspaces.Layout(r.SessionID()); err != nil {
		return "", err
	}
	if r.layout == nil { // A Session that has run a Turn goes on even if its layout has been removed.
		r.layout = &workspace.Layout{}
	}
	if input, taken := r.services.Standbys.Take(r.ctx, r.Plan); taken {
		r.input = input
		return metrics.Standby, nil
	}
	if err := r.engine.Acquire(r.SessionID()); err != nil {
		return "", err
	}
	if r.input, err = r.services.Input(r.Plan, relay.NewToken()); err != nil {
		r.releaseUnusedEngine()
		return "", err
	}
	return metrics.Cold, nil
}

// releaseUnusedEngine undoes acquireEngine. No prompt was sent, but a standby's process may take a moment to end.
func (r *Run) releaseUnusedEngine() {
	_, _ = r.releaseWithin(r.services.CleanupTimeout) // Nothing has touched the conversation.
}
