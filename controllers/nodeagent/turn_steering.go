package nodeagent

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/dependency"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/controllers/status"
	"github.com/piloop/piloop/internal/engines"
	nodeturn "github.com/piloop/piloop/internal/node/turn"
	"github.com/piloop/piloop/internal/problem"
)

// steer offers a Turn's prompt to the Turn that runs in its Session, and then returns a steer_pending problem.
// It returns nil if no running Turn can take the prompt, so that this Turn starts in the ordinary way.
func (r *turnReconciler) steer(ctx context.Context, turn *v1alpha1.Turn) error {
	session, err := sessionOf(ctx, r.api, turn)
	if err != nil {
		return nil //nolint:nilerr // The cache may be behind. The ordinary way reads the Session from the API server.
	}
	if !engines.Capabilities(session.Status.Engine).Steering {
		status.MarkNotSteered(turn, session.Status.Engine)
	}
	running, steerable := r.Node.SteerableTurn(session.ID())
	if !steerable {
		return nil
	}
	if err := r.checkEarlierSteeringOffered(ctx, turn); err != nil {
		return err
	}
	prompt, err := dependency.Prompt(ctx, r.api.Live, turn)
	if err != nil {
		return err
	}
	if err := r.addFinalizer(ctx, turn, session); err != nil {
		return err
	}
	message := nodeturn.Steering{Key: client.ObjectKeyFromObject(turn), UID: turn.UID, Order: turn.Status.Order, Prompt: prompt}
	r.Node.Steer(session.ID(), message)
	return problem.New(reason.SteerPending, "The prompt goes into Turn %q after its present model request and tools.", running)
}

// checkEarlierSteeringOffered keeps the steering prompts of a Session in their order.
func (r *turnReconciler) checkEarlierSteeringOffered(ctx context.Context, turn *v1alpha1.Turn) error {
	steering, err := index.SteeringTurnsBySession.List(ctx, r.api, turn.SessionKey())
	if err != nil {
		return err
	}
	for i := range steering {
		other := &steering[i]
		waitsFor := other.Status.Condition(v1alpha1.ConditionFinished).Reason
		offered := other.Status.Phase != v1alpha1.TurnPending || waitsFor == reason.SteerPending
		if dependency.ComesBefore(other, turn) && !offered {
			return dependency.Behind(other)
		}
	}
	return nil
}
