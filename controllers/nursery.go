package controllers

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/runner"
	"github.com/piloop/piloop/pkg/engine"
)

// nursery makes the children of one Turn, from its Session as that was when it started.
type nursery struct {
	api
	parent *v1alpha1.Session
}

func (n nursery) Create(ctx context.Context, child runner.Child) *engine.Error {
	named := metav1.ObjectMeta{Namespace: child.Key.Namespace, Name: child.Key.Name}
	session := &v1alpha1.Session{ObjectMeta: named, Spec: v1alpha1.SessionSpec{
		AgentName: v1alpha1.ObjectName(child.Role.Name), Model: child.Role.Model, Env: n.parent.Spec.Env, Budget: v1alpha1.Budget(child.Parent.Budget),
		Parent: &v1alpha1.Parent{SessionName: v1alpha1.ObjectName(n.parent.Name), TurnName: v1alpha1.ObjectName(child.Parent.Key.Name), Files: child.Files},
	}}
	_ = controllerutil.SetOwnerReference(n.parent, session, n.Scheme()) // They share a namespace and a scheme.
	limit := &metav1.Duration{Duration: child.Parent.Timeout}
	turn := &v1alpha1.Turn{ObjectMeta: named, Spec: v1alpha1.TurnSpec{
		SessionName: v1alpha1.ObjectName(session.Name), Prompt: child.Prompt, Timeout: limit, StartTimeout: limit,
	}}

	for _, object := range []client.Object{session, turn} {
		var refusal error
		err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
			err := client.IgnoreAlreadyExists(n.api.Create(ctx, object))
			if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsBadRequest(err) {
				refusal = err
			}
			return err == nil, refusal
		})
		if err != nil {
			return engine.Errorf(reason.InvalidConfiguration, "The subagent could not be created: %v.", cmp.Or(refusal, errors.New("its parent has ended")))
		}
	}
	return nil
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
