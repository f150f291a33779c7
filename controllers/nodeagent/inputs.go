package nodeagent

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/apiclient"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/node/plan"
)

// sources returns where the values of a plan come from on this node.
func (r reconciler) sources(ctx context.Context) plan.Sources {
	sources := plan.FromAPI(ctx, r.api.Live)
	sources.Getenv = r.Getenv
	sources.Endpoint = r.Endpoints.Cached
	return sources
}

// readInputs reads the resources that a Session's plan depends on.
func (r reconciler) readInputs(ctx context.Context, reader client.Reader, session *v1alpha1.Session) (_ plan.Inputs, err error) {
	findAgent := func(name v1alpha1.ObjectName) (*v1alpha1.Agent, error) {
		return apiclient.Find[v1alpha1.Agent](ctx, reader, client.ObjectKey{Namespace: session.Namespace, Name: string(name)})
	}
	inputs := plan.Inputs{Session: session, Sources: r.sources(ctx)}
	if inputs.Settings, err = apiclient.Find[v1alpha1.Settings](ctx, reader, piloopclient.SettingsKey); err != nil {
		return plan.Inputs{}, err
	}
	if session.Spec.AgentName != "" {
		if inputs.Agent, err = findAgent(session.Spec.AgentName); err != nil {
			return plan.Inputs{}, err
		}
	}
	for _, name := range inputs.SubagentNames() {
		subagent, err := findAgent(name)
		if err != nil {
			return plan.Inputs{}, err
		}
		inputs.Subagents = append(inputs.Subagents, subagent)
	}
	return inputs, nil
}
