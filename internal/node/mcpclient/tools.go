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
	// refused are the names of its parameters that providers do not take.
	refused []string
}

// listTools keeps the tools that the policies and the providers allow. It sorts them, so that a provider's cache stays
// valid.
func (s *server) listTools(ctx context.Context) error {
	byName, err := s.fetchTools(ctx)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(byName))
	for _, name := range slices.Sorted(maps.Keys(s.Policies)) {
		if !slices.Contains(names, name) { // A misspelt name would leave the real tool without its policy.
			return fmt.Errorf("it has no tool %q, for which the Agent has a policy. It has: %s", name, strings.Join(names, ", "))
		}
	}
	for _, name := range names {
		policy := cmp.Or(s.Policies[name], s.Policy)
		t := byName[name]
		t.Name = s.nameOf(name)
		t.Ask = policy == engine.AlwaysAsk
		switch {
		case policy == engine.NeverAllow:
		case len(t.refused) > 0:
			s.notices = append(s.notices, fmt.Sprintf(
				"The tool %s is withheld from the model, since providers refuse the name of its parameter %q.", t.Name, t.refused[0]))
		default:
			s.tools = append(s.tools, t)
		}
	}
	return nil
}

// fetchTools returns all tools, by the server's own names for them.
func (s *server) fetchTools(ctx context.Context) (map[string]tool, error) {
	capabilities := cmp.Or(s.session.InitializeResult().Capabilities, &mcp.ServerCapabilities{})
	byName := map[string]tool{}
	if capabilities.Resources != nil {
		byName = s.resourceTools()
	}
	if capabilities.Tools == nil {
		return byName, nil
	}
	for listed, err := range s.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		byName[listed.Name] = s.newTool(listed)
	}
	return byName, nil
}

// nameOf returns the model's name for a tool. A name that has to be changed gets a digest, so that it stays unique.
func (s *server) nameOf(own string) string {
	name := engine.MCPPrefix + s.Name + "__" + own
	if fit := engine.FitToolName(name); fit != name {
		digest := sha256.Sum256([]byte(name))
		return fmt.Sprintf("%.55s_%x", fit, digest[:4])
	}
	return name
}

func (s *server) newTool(listed *mcp.Tool) tool {
	text, _ := json.Marshal(plainSchema(listed.InputSchema)) // It was decoded from JSON.
	declared := engine.NodeTool{Description: cmp.Or(listed.Description, listed.Name), Schema: text}
	run := func(ctx context.Context, input json.RawMessage) (engine.ToolResult, error) {
		result, err := s.session.CallTool(ctx, &mcp.CallToolParams{Name: listed.Name, Arguments: input})
		if err != nil {
			return engine.ToolResult{}, err
		}
		return convertResult(result), nil
	}
	return tool{NodeTool: declared, run: run, refused: refusedProperties(listed.InputSchema)}
}
