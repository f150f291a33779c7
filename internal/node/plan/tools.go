package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// offeredTools returns the names of the tools that the model gets, and of those among them that wait for approval.
// Nil names mean the engine's default tools.
func offeredTools(tools []v1alpha1.Tool) (names, ask []string) {
	if tools != nil {
		names = []string{}
	}
	for _, tool := range tools {
		if !ptr.Deref(tool.Enabled, true) || tool.PermissionPolicy == v1alpha1.PolicyNeverAllow {
			continue
		}
		names = append(names, tool.Name)
		if tool.PermissionPolicy == v1alpha1.PolicyAlwaysAsk {
			ask = append(ask, tool.Name)
		}
	}
	return names, ask
}

// checkToolPolicies refuses the policies that an engine would ignore, because it runs every tool without asking.
func checkToolPolicies(agent *v1alpha1.Agent, capabilities engine.Capabilities) error {
	if capabilities.ToolPolicies {
		return nil
	}
	var declared []string
	for i, tool := range agent.Spec.Tools {
		if !ptr.Deref(tool.Enabled, true) {
			declared = append(declared, fmt.Sprintf("spec.tools[%d] (%s) is disabled", i, tool.Name))
		} else if policy := cmp.Or(tool.PermissionPolicy, v1alpha1.PolicyAlwaysAllow); policy != v1alpha1.PolicyAlwaysAllow {
			declared = append(declared, fmt.Sprintf("spec.tools[%d] (%s) is %s", i, tool.Name, policy))
		}
	}
	for i, server := range agent.Spec.MCPServers {
		policies := []string{cmp.Or(server.PermissionPolicy, v1alpha1.PolicyAlwaysAllow)}
		for _, tool := range server.Tools {
			policies = append(policies, tool.PermissionPolicy)
		}
		if strict := slices.IndexFunc(policies, func(policy string) bool { return policy != v1alpha1.PolicyAlwaysAllow }); strict >= 0 {
			declared = append(declared, fmt.Sprintf("spec.mcpServers[%d] (%s) has %s", i, server.Name, policies[strict]))
		}
	}
	if declared == nil {
		return nil
	}
	return problem.New(reason.ToolPolicyNotSupported,
		"%s cannot enforce tool policies, and in Agent %q %s. Leave such a tool out of the list, allow it, or use the builtin engine.",
		capabilities.Title, agent.Name, strings.Join(declared, " and "))
}
