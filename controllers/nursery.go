package controllers

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// nursery makes the children of one Turn, from its Session as that was when it started.
type nursery struct {
	api
	parent *v1alpha1.Session
}

func (n nursery) Create(ctx context.Context, child runner.Child) *engine.Error {
	err := piloopclient.CreateChild(ctx, n.api, piloopclient.Child{
		Name:       child.Key.Name,
		Parent:     n.parent,
		ParentTurn: child.Parent.Key.Name,
		Agent:      child.Role.Name,
		Model:      child.Role.Model,
		Files:      child.Files,
		Budget:     v1alpha1.Budget(child.Parent.Budget),
		Prompt:     child.Prompt,
		Timeout:    child.Parent.Timeout,
	})
	failure, _ := problem.As(err)
	return failure
}

func (n nursery) Refusal(ctx context.Context, child client.ObjectKey) *engine.Error {
	turn, err := find[v1alpha1.Turn](ctx, n.api, child)
	if turn == nil && err == nil { // A node's cache has it only once it is bound.
		turn, err = find[v1alpha1.Turn](ctx, n.live, child)
	}
	switch {
	case err != nil:
		return nil //nolint:nilerr // An outage refuses nothing, and the parent asks again.
	case turn == nil:
		return errTurnDeleted
	}
	if outcome := turn.Status.Condition(v1alpha1.ConditionFinished); turn.Finished() || reason.NeedsUser(outcome.Reason) {
		return &engine.Error{Reason: outcome.Reason, Message: outcome.Message}
	}
	return nil
}
