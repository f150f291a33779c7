package client

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

const createRetryInterval = time.Second

// Child describes a subagent, which is a Session with one Turn.
type Child struct {
	// Name is the name of both the Session and the Turn. They are in the parent's namespace.
	Name string
	// Parent is the parent's Session, as it was when the parent's Turn started.
	Parent     *v1alpha1.Session
	ParentTurn string

	Agent  string
	Model  string
	Files  v1alpha1.FileAccess
	Budget v1alpha1.Budget

	Prompt string
	// Timeout bounds both the child's wait to start and its run.
	Timeout time.Duration
}

// CreateChild creates the child's Session and Turn, unless they exist. It retries through an outage until the context ends.
// Every error that it returns is a problem.
func CreateChild(ctx context.Context, c client.Client, child Child) error {
	session := child.session()
	if err := controllerutil.SetOwnerReference(child.Parent, session, c.Scheme()); err != nil {
		return childNotCreated(err.Error())
	}
	if err := createWithRetry(ctx, c, session); err != nil {
		return err
	}
	return createWithRetry(ctx, c, child.turn())
}

func (c Child) session() *v1alpha1.Session {
	session := NewSession(client.ObjectKey{Namespace: c.Parent.Namespace, Name: c.Name}, "")
	session.Spec = inherit(c.Parent.Spec, asChild)
	session.Spec.AgentName = v1alpha1.ObjectName(c.Agent)
	session.Spec.Model = c.Model
	session.Spec.Budget = c.Budget
	session.Spec.Parent = &v1alpha1.Parent{
		SessionName: v1alpha1.ObjectName(c.Parent.Name),
		TurnName:    v1alpha1.ObjectName(c.ParentTurn),
		Files:       c.Files,
	}
	return session
}

func (c Child) turn() *v1alpha1.Turn {
	message := Message{Prompt: c.Prompt, Timeout: c.Timeout, StartTimeout: c.Timeout}
	return &v1alpha1.Turn{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Parent.Namespace, Name: c.Name},
		Spec:       message.spec(c.Name),
	}
}

func createWithRetry(ctx context.Context, c client.Client, object client.Object) error {
	err := wait.PollUntilContextCancel(ctx, createRetryInterval, true, func(ctx context.Context) (bool, error) {
		err := client.IgnoreAlreadyExists(c.Create(ctx, object))
		if isRejection(err) {
			return false, err
		}
		return err == nil, nil
	})
	switch {
	case err == nil:
		return nil
	case isRejection(err):
		return childNotCreated(err.Error())
	}
	return childNotCreated("its parent has ended")
}

// isRejection reports whether the server would refuse the same object again.
func isRejection(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) ||
		apierrors.IsRequestEntityTooLargeError(err) || apierrors.IsBadRequest(err)
}

func childNotCreated(cause string) error {
	return problem.New(reason.InvalidConfiguration, "The subagent could not be created: %s.", cause)
}
