package plan

import (
	"cmp"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/internal/problem"
)

// childNote and one of fileNotes are added to a child's system prompt.
const childNote = "Another agent has given you this task. It gets only your last message, so put your whole result there."

var fileNotes = map[v1alpha1.FileAccess]string{
	v1alpha1.FilesRead: "You can change nothing in the working directory.",
	v1alpha1.FilesCopy: "The working directory is your private copy of that agent's. Work only there, whatever paths the task names; " +
		"what you leave in its files reaches that agent as a patch, and no commit, branch or stash does.",
}

var writingTools = []string{"bash", "edit", "write"}

// SubagentNames lists the Agents that the Session can delegate to. A child can delegate to none.
func (in Inputs) SubagentNames() []v1alpha1.ObjectName {
	if in.Agent == nil || in.Session.Spec.Parent != nil {
		return nil
	}
	return in.Agent.Spec.Subagents
}

func subagentRoles(in Inputs, parentModel string) (roles []subagent.Role, err error) {
	for i, name := range in.SubagentNames() {
		if in.Subagents[i] == nil {
			return nil, problem.New(reason.AgentNotFound,
				"Agent %q does not exist. Apply it, or remove it from spec.subagents of Agent %q.", name, in.Agent.Name)
		}
		spec := in.Subagents[i].Spec
		roles = append(roles, subagent.Role{
			Name:        string(name),
			Description: spec.Description,
			Model:       cmp.Or(withoutUnknownFamily(in.Settings, spec.Model), parentModel),
			Writes:      canWrite(spec),
		})
	}
	return roles, nil
}

func canWrite(agent v1alpha1.AgentSpec) bool {
	tools, _ := offeredTools(agent.Tools)
	if tools == nil || len(agent.MCPServers) > 0 { // The default tools can write, and nothing says what an MCP server's tools do.
		return true
	}
	return slices.ContainsFunc(tools, func(tool string) bool { return slices.Contains(writingTools, tool) })
}
