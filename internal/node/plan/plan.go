// Package plan decides, from resources alone, how a Session's next Turn would run or why it cannot.
package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// ErrNoSettings holds back all work until there are Settings.
var ErrNoSettings = problem.New(reason.SettingsNotFound,
	`There are no Settings. Apply Settings named "default" with a model, or let piloop run make them: `+
		`export a provider's key, such as ANTHROPIC_API_KEY, or pass it --model and --base-url.`)

// forkNote keeps a fork from going on in its source's directory, whose paths fill its history.
const forkNote = "This conversation was forked. The present working directory is a copy of the one in its earlier messages. " +
	"Work only in the present one."

// defaultThinking is Pi's own default.
const defaultThinking = "medium"

// Inputs are the resources that a plan comes from. Those that do not exist are nil.
type Inputs struct {
	Session *v1alpha1.Session
	Agent   *v1alpha1.Agent
	// Subagents are the Agents that SubagentNames lists, in its order.
	Subagents []*v1alpha1.Agent
	Settings  *v1alpha1.Settings
	Sources   Sources
}

// Plan is how a Session's next Turn runs. It lacks the prompt, and what only the node knows.
type Plan struct {
	Turn            engine.Turn
	WorkspaceConfig workspace.Config
	Skills          []workspace.Skill
	Budget          Budget
	Prices          *models.Prices
	Subagents       []subagent.Role
}

// Resolve returns the plan of the Session's next Turn, or the problem that holds back or fails the Turn. Any other error is the API's.
func Resolve(in Inputs) (Plan, error) {
	agent, err := effectiveAgent(in)
	if err != nil {
		return Plan{}, err
	}
	model, err := in.resolveModel()
	if err != nil {
		return Plan{}, err
	}
	p := Plan{
		Budget: budgetOf(in.Session, in.Settings),
		Prices: model.Prices,
		Turn: engine.Turn{
			Session:  in.Session.ID(),
			System:   agent.System,
			Model:    model.Model,
			Thinking: model.NearestLevel(cmp.Or(string(agent.Thinking), defaultThinking)),
		},
	}
	p.Turn.Tools, p.Turn.Ask = offeredTools(agent.Tools)
	if err := checkEffective(p, agent); err != nil {
		return Plan{}, err
	}

	r := resolver{sources: in.Sources, namespace: in.Session.Namespace}
	r.addSecret(model.APIKey)
	if p.Skills, err = r.skills(agent.Skills); err != nil {
		return Plan{}, err
	}
	if p.Turn.MCPServers, err = r.mcpServers(agent.MCPServers); err != nil {
		return Plan{}, err
	}
	if p.Subagents, err = subagentRoles(in, model.Name); err != nil {
		return Plan{}, err
	}
	if p.Subagents != nil {
		p.Turn.NodeTools = []engine.NodeTool{subagent.Tool(p.Subagents)}
	}
	// This comes last, because it takes the secrets that have been resolved so far.
	if p.WorkspaceConfig, err = r.workspaceConfig(in); err != nil {
		return Plan{}, err
	}
	p.Turn.Secrets = p.WorkspaceConfig.Secrets
	return p, nil
}

// effectiveAgent returns the spec of the Session's Agent, which may be empty, with what the Session adds to it.
func effectiveAgent(in Inputs) (v1alpha1.AgentSpec, error) {
	var agent v1alpha1.AgentSpec
	if name := in.Session.Spec.AgentName; name != "" {
		if in.Agent == nil {
			return agent, problem.New(reason.AgentNotFound,
				"Agent %q does not exist. Apply it, or change spec.agentName of Session %q.", name, in.Session.Name)
		}
		if err := checkToolPolicies(in.Agent, engines.Capabilities(in.Session.Status.Engine)); err != nil {
			return agent, err
		}
		agent = in.Agent.Spec
	}
	agent.Thinking = cmp.Or(in.Session.Spec.Thinking, agent.Thinking)
	if in.Session.Spec.ForkFrom != nil {
		agent.System = strings.TrimSpace(agent.System + "\n\n" + forkNote)
	}
	if parent := in.Session.Spec.Parent; parent != nil {
		agent.System = strings.TrimSpace(agent.System + "\n\n" + childNote + " " + fileNotes[parent.Files])
	}
	return agent, nil
}

// checkEffective refuses settings that would otherwise have no effect, in silence.
func checkEffective(p Plan, agent v1alpha1.AgentSpec) error {
	model, tools := p.Turn.Model, p.Turn.Tools
	canRead := tools == nil || slices.Contains(tools, "read") || slices.Contains(tools, "bash")
	switch {
	case p.Budget.MaxCostUSD != "" && p.Prices == nil:
		return problem.New(reason.InvalidConfiguration,
			"The budget caps the cost, but model %q has no prices. Give it a cost in Settings, or cap tokens.", model.Name)
	case agent.Thinking != "" && agent.Thinking != engine.ThinkingOff && !model.Reasoning:
		return problem.New(reason.InvalidConfiguration,
			"Thinking is set to %s, but model %q is not known to think. Give it reasoning: true in Settings, or set thinking to off.",
			agent.Thinking, model.Name)
	case len(agent.Skills) > 0 && !canRead:
		return problem.New(reason.InvalidConfiguration, "The Agent has skills, but no tool to read them with. Add read to its tools.")
	}
	return nil
}

func (r *resolver) skills(declared []v1alpha1.Skill) (skills []workspace.Skill, err error) {
	for _, each := range declared {
		skill := workspace.Skill{Name: each.Name, Path: string(each.Path), HostPath: string(each.HostPath)}
		if each.ConfigMapName != "" {
			notFound := problem.New(reason.ConfigMapNotFound,
				"ConfigMap %q, which holds skill %q, does not exist. Create it.", each.ConfigMapName, each.Name)
			if skill.Files, err = r.read(r.sources.ConfigMap, each.ConfigMapName, notFound); err != nil {
				return nil, err
			}
		}
		skills = append(skills, skill)
	}
	return skills, nil
}

func (r *resolver) mcpServers(declared []v1alpha1.MCPServer) (servers []engine.MCPServer, err error) {
	for _, each := range declared {
		server := engine.MCPServer{
			Name:     each.Name,
			Command:  each.Command,
			Args:     each.Args,
			URL:      each.URL,
			Policy:   engine.Policy(each.PermissionPolicy),
			Policies: map[string]engine.Policy{},
		}
		if server.Env, err = r.values(each.Env); err != nil {
			return nil, err
		}
		if server.Headers, err = r.values(each.Headers); err != nil {
			return nil, err
		}
		for _, tool := range each.Tools {
			server.Policies[tool.Name] = engine.Policy(tool.PermissionPolicy)
		}
		servers = append(servers, server)
	}
	return servers, nil
}
