// Package plan decides, from resources alone, how a Session's next Turn would run or why it cannot.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/node/workspace"
	"github.com/piloop/piloop/pkg/engine"
)

// Inputs are the resources that a plan comes from. Those that do not exist are nil.
type Inputs struct {
	Session *v1alpha1.Session
	Agent   *v1alpha1.Agent
	// Subagents are those that the Agent names, in its order.
	Subagents []*v1alpha1.Agent
	Settings  *v1alpha1.Settings
	Sources
}

// NoSettings holds back everything until there are Settings.
var NoSettings = engine.Errorf(reason.SettingsNotFound,
	`There are no Settings. Apply Settings named "default" with a model, or pass --model and --base-url to piloop up.`)

// forkNote keeps a fork from going on in its source's directory, whose paths its history is full of.
const forkNote = "This conversation was forked. The present working directory is a copy of the one in its earlier messages. " +
	"Work only in the present one."

// defaultThinking is Pi's own default.
const defaultThinking = "medium"

// Plan is how a Session's next Turn runs, but for its prompt and what only the node knows.
type Plan struct {
	Turn      engine.Turn
	Sandbox   workspace.Config
	Skills    []workspace.Skill
	Budget    Budget
	Prices    *models.Prices
	Subagents []subagent.Role
}

// Turn returns the plan, or what holds back or fails the Turn.
func Turn(in Inputs) (Plan, *engine.Error) {
	role, problem := roleOf(in)
	if problem != nil {
		return Plan{}, problem
	}
	if in.Settings == nil {
		return Plan{}, NoSettings
	}
	declared := in.Model()
	if declared == nil {
		return Plan{}, unknownModel(in, cmp.Or(in.Session.Spec.Model, role.Model))
	}

	model, problem := ResolveModel(*declared, in.Sources)
	if problem == nil && model.SessionHeader != "" {
		model.Headers[model.SessionHeader] = in.Session.ID()
	}
	r := resolver{Sources: in.Sources, namespace: in.Session.Namespace, problem: problem}
	p := Plan{Budget: budgetOf(in.Session, in.Settings), Prices: model.Prices, Turn: engine.Turn{
		Session: in.Session.ID(), System: role.System, Model: model.Model,
		Thinking: model.NearestLevel(cmp.Or(string(role.Thinking), defaultThinking)),
	}}
	p.Turn.Tools, p.Turn.Ask = offered(role.Tools)
	r.hide(p.Turn.Model.APIKey)
	r.checkFit(p, role)
	p.Skills, p.Turn.MCPServers = r.skills(role.Skills), r.mcpServers(role.MCPServers)
	if p.Subagents = r.subagents(in, declared.Name); p.Subagents != nil {
		p.Turn.NodeTools = []engine.NodeTool{subagent.Tool(p.Subagents)}
	}
	p.Sandbox = r.sandbox(in)
	p.Turn.Secrets = p.Sandbox.Secrets
	return p, r.problem
}

// Model returns the entry of Settings that the Session's next Turn would use, if there is one.
func (in Inputs) Model() *v1alpha1.Model {
	name := in.Session.Spec.Model
	if in.Agent != nil {
		name = cmp.Or(name, in.Agent.Spec.Model)
	}
	if in.Settings == nil {
		return nil
	}
	selected := models.Select(&in.Settings.Spec, name)
	if selected == nil && models.IsFamily(name) { // An Agent may use no model but those that Settings list.
		return in.Settings.Spec.Model("")
	}
	return selected
}

func roleOf(in Inputs) (role v1alpha1.AgentSpec, problem *engine.Error) {
	if name := in.Session.Spec.AgentName; name != "" {
		if in.Agent == nil {
			return role, engine.Errorf(reason.AgentNotFound,
				"Agent %q does not exist. Apply it, or change spec.agentName of Session %q.", name, in.Session.Name)
		}
		if role = in.Agent.Spec; in.Session.Status.Engine != v1alpha1.EngineBuiltin {
			problem = checkToolPolicy(in.Agent)
		}
	}
	role.Thinking = cmp.Or(in.Session.Spec.Thinking, role.Thinking)
	if in.Session.Spec.ForkFrom != nil {
		role.System = strings.TrimSpace(role.System + "\n\n" + forkNote)
	}
	if parent := in.Session.Spec.Parent; parent != nil {
		role.System = strings.TrimSpace(role.System + "\n\n" + childNote + " " + fileNotes[parent.Files])
	}
	return role, problem
}

// checkFit refuses what would otherwise have no effect, in silence.
func (r *resolver) checkFit(p Plan, role v1alpha1.AgentSpec) {
	switch tools := p.Turn.Tools; {
	case p.Budget.MaxCostUSD != "" && p.Prices == nil:
		r.fail(reason.InvalidConfiguration, "The budget caps the cost, but model %q has no prices. Give it a cost in Settings, or cap tokens.", p.Turn.Model.Name)
	case role.Thinking != "" && role.Thinking != engine.ThinkingOff && !p.Turn.Model.Reasoning:
		r.fail(reason.InvalidConfiguration,
			"Thinking is set to %s, but model %q is not known to think. Give it reasoning: true in Settings, or set thinking to off.", role.Thinking, p.Turn.Model.Name)
	case len(role.Skills) > 0 && tools != nil && !slices.Contains(tools, "read") && !slices.Contains(tools, "bash"):
		r.fail(reason.InvalidConfiguration, "The Agent has skills, but no tool to read them with. Add read to its tools.")
	}
}

func (r *resolver) skills(declared []v1alpha1.Skill) (all []workspace.Skill) {
	for _, each := range declared {
		skill := workspace.Skill{Name: each.Name, Path: string(each.Path), HostPath: string(each.HostPath)}
		if each.ConfigMapName != "" {
			if skill.Files = r.read(r.ConfigMap, each.ConfigMapName); skill.Files == nil {
				r.fail(reason.ConfigMapNotFound, "ConfigMap %q, which holds skill %q, does not exist. Create it.", each.ConfigMapName, each.Name)
			}
		}
		all = append(all, skill)
	}
	return all
}

func (r *resolver) mcpServers(declared []v1alpha1.MCPServer) (all []engine.MCPServer) {
	for _, each := range declared {
		server := engine.MCPServer{
			Name: each.Name, Command: each.Command, Args: each.Args, Env: r.values(each.Env), URL: each.URL, Headers: r.values(each.Headers),
			Policy: engine.Policy(each.PermissionPolicy), Policies: map[string]engine.Policy{},
		}
		for _, tool := range each.Tools {
			server.Policies[tool.Name] = engine.Policy(tool.PermissionPolicy)
		}
		all = append(all, server)
	}
	return all
}

func unknownModel(in Inputs, name string) *engine.Error {
	chooser := fmt.Sprintf("Session %q", in.Session.Name)
	if in.Session.Spec.Model == "" {
		chooser = fmt.Sprintf("Agent %q", in.Session.Spec.AgentName)
	}
	var known []string
	for _, model := range in.Settings.Spec.Models {
		known = append(known, model.Name)
	}
	return engine.Errorf(reason.InvalidConfiguration, "spec.model of %s is %q, which Settings does not have. Add it there, or choose from: %s.",
		chooser, name, strings.Join(known, ", "))
}
