package controllers

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/pkg/engine"
)

// steer offers a Turn to the one that runs in its Session, and says what it then waits for. With no
// problem, the Turn goes the ordinary way.
func (r *nodeTurnReconciler) steer(ctx context.Context, turn *v1alpha1.Turn) (*engine.Error, error) {
	if !turn.Spec.Steer {
		return nil, nil
	}
	session, err := find[v1alpha1.Session](ctx, r, turn.SessionKey())
	if sessionGone(turn, session) != nil {
		return nil, err
	}
	host := r.node.Runner.Steerable(session.ID())
	if session.Status.Engine != v1alpha1.EngineBuiltin {
		markSteered(turn, "", session.Status.Engine)
	}
	if host == "" {
		return nil, nil
	}
	others, err := r.turnsOf(ctx, turn.SessionKey(), steeringTurnsBySession)
	for _, other := range others {
		offered := other.Status.Phase != v1alpha1.TurnPending || other.Status.Condition(v1alpha1.ConditionFinished).Reason == reason.SteerPending
		if order := other.Status.Order; order != 0 && order < turn.Status.Order && !offered { // One with no place yet will get a later one.
			return errBehind(&other), nil
		}
	}
	if err != nil {
		return nil, err
	}

	prompt, problem, err := promptOf(ctx, r.live, turn)
	if problem == nil && err == nil {
		problem, err = r.hold(ctx, turn, session)
	}
	if problem != nil || err != nil {
		return problem, err
	}
	r.node.Runner.Steer(session.ID(), runner.Steering{Key: client.ObjectKeyFromObject(turn), UID: turn.UID, Order: turn.Status.Order, Prompt: prompt})
	return engine.Errorf(reason.SteerPending, "The prompt goes into Turn %q after its present model request and tools.", host), nil
}

// steeredMeanwhile takes back the offer of a Turn that now has another problem, and reports whether
// that came too late.
func (r *nodeTurnReconciler) steeredMeanwhile(ctx context.Context, turn *v1alpha1.Turn, problem *engine.Error) (bool, error) {
	if !turn.Spec.Steer || problem == nil || problem.Reason == reason.SteerPending {
		return false, nil
	}
	r.node.Runner.Recall(client.ObjectKeyFromObject(turn))
	record, err := r.node.Runner.Turn(ctx, turn.Status.SessionID, turn.UID)
	return record != nil, err
}

// wakeSteering is for a change of any Turn: those that steer wait for it to start, to be offered or to end.
func (r *nodeTurnReconciler) wakeSteering(ctx context.Context, changed client.Object) (requests []reconcile.Request) {
	turns, _ := r.turnsOf(ctx, changed.(*v1alpha1.Turn).SessionKey(), steeringTurnsBySession) // The cache has that index.
	for _, turn := range turns {
		requests = append(requests, requestFor(&turn))
	}
	return requests
}

// markSteered says what has become of spec.steer.
func markSteered(turn *v1alpha1.Turn, host, engineName string) {
	c := conditions{&turn.Status.Observation}
	switch turn.Status.Steered = host; {
	case host != "":
		c.set(v1alpha1.ConditionSteered, metav1.ConditionTrue, reason.Steered, fmt.Sprintf("The prompt went into Turn %q, whose outcome this one shares.", host))
	case engineName == v1alpha1.EngineBuiltin:
		c.set(v1alpha1.ConditionSteered, metav1.ConditionFalse, reason.NotSteered, "No running Turn took the prompt, so this is an ordinary Turn.")
	default:
		c.set(v1alpha1.ConditionSteered, metav1.ConditionFalse, reason.NotSteered, "Pi takes no message while it runs, so this is an ordinary Turn.")
	}
}
