package mcpclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piloop/piloop/pkg/engine"
)

type tool struct {
	engine.NodeTool
	run func(ctx context.Context, input json.RawMessage) (engine.ToolResult, error)
}

// listTools keeps those that the policy and the providers allow, in one order, so that a provider's cache holds.
func (s *server) listTools(ctx context.Context) error {
	offers, byName := cmp.Or(s.session.InitializeResult().Capabilities, &mcp.ServerCapabilities{}), map[string]tool{}
	if offers.Resources != nil {
		maps.Copy(byName, s.resourceTools())
	}
	refused := map[string]string{}
	if offers.Tools != nil {
		for listed, err := range s.session.Tools(ctx, nil) {
			if err != nil {
				return err
			}
			byName[listed.Name], refused[listed.Name] = s.tool(listed), refusedProperty(listed.InputSchema)
		}
	}

	names := slices.Sorted(maps.Keys(byName))
	for _, name := range slices.Sorted(maps.Keys(s.Policies)) {
		if !slices.Contains(names, name) { // A misspelt name would leave the real tool without its policy.
			return fmt.Errorf("it has no tool %q, for which the Agent has a policy. It has: %s", name, strings.Join(names, ", "))
		}
	}
	for _, name := range names {
		t, policy := byName[name], cmp.Or(s.Policies[name], s.Policy)
		t.Name, t.Ask = s.nameOf(name), policy == engine.AlwaysAsk
		switch {
		case policy == engine.NeverAllow:
		case refused[name] != "":
			s.notices = append(s.notices, fmt.Sprintf("The tool %s is withheld from the model, since providers refuse the name of its parameter %s.", t.Name, refused[name]))
		default:
			s.tools = append(s.tools, t)
		}
	}
	return nil
}

// nameOf returns the model's name for a tool. One that had to be changed gets a digest, to stay unique.
func (s *server) nameOf(own string) string {
	name := engine.MCPPrefix + s.Name + "__" + own
	if fit := engine.FitToolName(name); fit != name {
		digest := sha256.Sum256([]byte(name))
		return fmt.Sprintf("%.55s_%x", fit, digest[:4])
	}
	return name
}

func (s *server) tool(listed *mcp.Tool) tool {
	text, _ := json.Marshal(plainSchema(listed.InputSchema)) // It has just been JSON.
	declared := engine.NodeTool{Description: cmp.Or(listed.Description, listed.Name), Schema: text}
	return tool{declared, func(ctx context.Context, input json.RawMessage) (engine.ToolResult, error) {
		result, err := s.session.CallTool(ctx, &mcp.CallToolParams{Name: listed.Name, Arguments: input})
		if err != nil {
			return engine.ToolResult{}, err
		}
		return resultOf(result), nil
	}}
}
