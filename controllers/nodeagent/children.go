package nodeagent

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/status"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/node/await"
	"github.com/piloop/piloop/internal/node/plan"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/problem"
)

// maxOutageDelay is how soon the watch of a child resumes after an outage of the API server.
const maxOutageDelay = 5 * time.Second

// childAPI is the turn.ChildAPI of one Turn. It has the parent's resources as they were when that Turn started.
type childAPI struct {
	client     *piloopclient.Client
	parent     *v1alpha1.Session
	parentTurn *v1alpha1.Turn
	budget     plan.Budget
}

func (c childAPI) Create(ctx context.Context, key client.ObjectKey, task subagent.Task) error {
	return piloopclient.CreateChild(ctx, c.client, piloopclient.Child{
		Name:       key.Name,
		Parent:     c.parent,
		ParentTurn: c.parentTurn.Name,
		Agent:      task.Role.Name,
		Model:      task.Role.Model,
		Files:      task.Files,
		Budget:     v1alpha1.Budget(c.budget),
		Prompt:     task.Prompt,
		Timeout:    c.parentTurn.Spec.Timeout.Duration,
	})
}

func (c childAPI) AwaitFailure(ctx context.Context, key client.ObjectKey) (err error) {
	await.Retry(ctx, maxOutageDelay, func() bool {
		err = c.watch(ctx, key)
		_, isProblem := problem.As(err)
		return isProblem // An outage says nothing about the child.
	})
	return err
}

func (c childAPI) watch(ctx context.Context, key client.ObjectKey) error {
	var turn v1alpha1.Turn
	err := c.client.Get(ctx, key, &turn)
	if err == nil {
		err = c.client.Await(ctx, &turn, func() bool {
			return turn.Finished() || reason.NeedsUser(turn.Status.Condition(v1alpha1.ConditionFinished).Reason)
		})
	}
	if apierrors.IsNotFound(err) || errors.Is(err, piloopclient.ErrTurnDeleted) {
		return status.ErrTurnDeleted
	}
	if err != nil {
		return err
	}
	shown := turn.Status.Condition(v1alpha1.ConditionFinished)
	return problem.New(shown.Reason, "%s", shown.Message)
}
