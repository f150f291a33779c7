package plan

import (
	"cmp"
	"slices"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/node/subagent"
)

const childNote = "Another agent has given you this task. It gets only your last message, so put your whole result there."

var fileNotes = map[v1alpha1.FileAccess]string{
	v1alpha1.FilesRead: "You can change nothing in the working directory.",
	v1alpha1.FilesCopy: "The working directory is your private copy of that agent's. Work only there, whatever paths the task names; what you leave in its files reaches that agent as a patch, and no commit, branch or stash does.",
}

var writingTools = []string{"bash", "edit", "write"}

// SubagentNames lists the Agents that the Session can delegate to. A child can delegate to none.
func (in Inputs) SubagentNames() []v1alpha1.ObjectName {
	if in.Agent == nil || in.Session.Spec.Parent != nil {
		return nil
	}
	return in.Agent.Spec.Subagents
}

func (r *resolver) subagents(in Inputs, parentsModel string) (roles []subagent.Role) {
	for i, name := range in.SubagentNames() {
		if i >= len(in.Subagents) || in.Subagents[i] == nil {
			r.fail(reason.AgentNotFound, "Agent %q does not exist. Apply it, or remove it from spec.subagents of Agent %q.", name, in.Agent.Name)
			continue
		}
		spec := in.Subagents[i].Spec
		if models.IsFamily(spec.Model) && models.Select(&in.Settings.Spec, spec.Model) == nil {
			spec.Model = ""
		}
		tools, _ := offered(spec.Tools)
		roles = append(roles, subagent.Role{
			Name: string(name), Description: spec.Description, Model: cmp.Or(spec.Model, parentsModel),
			// Nothing says what the tools of an MCP server do.
			Writes: tools == nil || len(spec.MCPServers) > 0 || slices.ContainsFunc(tools, func(tool string) bool { return slices.Contains(writingTools, tool) }),
		})
	}
	return roles
}
