package cli

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/pkg/events"
)

const (
	probePrompt  = "This is a check of your tools. Call the ls tool once, and then answer with the word ok."
	probeTimeout = 2 * time.Minute
)

// probeModel runs a Turn that can only list its own empty directory. Afterwards it deletes all that it has created.
func (c *connection) probeModel(ctx context.Context, model string) (err error) {
	cleanUp := func(object client.Object) {
		deleteErr := c.Delete(context.WithoutCancel(ctx), object)
		if err == nil {
			err = client.IgnoreNotFound(deleteErr)
		}
	}
	agent := &v1alpha1.Agent{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, GenerateName: "doctor-"},
		Spec:       v1alpha1.AgentSpec{Model: model, Tools: []v1alpha1.Tool{{Name: "ls"}}},
	}
	if err := c.Create(ctx, agent); err != nil {
		return err
	}
	defer cleanUp(agent)

	session := piloopclient.NewSession(c.key(""), "doctor")
	session.Spec.AgentName = v1alpha1.ObjectName(agent.Name)
	if err := c.Create(ctx, session); err != nil {
		return err
	}
	defer cleanUp(session)

	turn, err := c.Send(ctx, session, piloopclient.Message{Prompt: probePrompt, Timeout: probeTimeout, StartTimeout: probeTimeout})
	if err != nil {
		return err
	}
	defer cleanUp(turn)
	return c.expectToolCall(ctx, turn)
}

// expectToolCall waits for the Turn, and fails unless the Turn succeeds and one of its tool calls does too.
func (c *connection) expectToolCall(ctx context.Context, turn *v1alpha1.Turn) error {
	if err := c.Await(ctx, turn, func() bool { return turn.Finished() || needsUser(turn) }); err != nil {
		return err
	}
	if turn.Status.Phase != v1alpha1.TurnSucceeded {
		return errors.New(piloopclient.Describe(turn))
	}
	for record, err := range c.Read(ctx, piloopclient.EventsOf(turn)) {
		if err != nil {
			return err
		}
		event, err := record.Event()
		if err != nil {
			return err
		}
		if event.Type == events.ToolResult && !event.Failed() {
			return nil
		}
	}
	return errors.New("it answers, but called no tool when asked to. " +
		"Choose a model that supports tools, and check that its server has them turned on")
}
