package mcpclient

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piloop/piloop/pkg/engine"
)

// resourceTools let a model at the server's resources. A tool of the server's own with such a name replaces ours.
func (s *server) resourceTools() map[string]tool {
	return map[string]tool{
		"list_resources": {engine.NodeTool{
			Description: "List the resources of this server.", Schema: json.RawMessage(`{"type":"object","properties":{}}`),
		}, s.listResources},
		"read_resource": {engine.NodeTool{
			Description: "Read a resource of this server.", Schema: json.RawMessage(`{"type":"object","properties":{"uri":{"type":"string"}},"required":["uri"]}`),
		}, s.readResource},
	}
}

func (s *server) listResources(ctx context.Context, _ json.RawMessage) (engine.ToolResult, error) {
	var list strings.Builder
	for resource, err := range s.session.Resources(ctx, nil) {
		if err != nil {
			return engine.ToolResult{}, err
		}
		if fmt.Fprintln(&list, resource.URI, resource.Name, resource.Description); list.Len() > maxResultBytes {
			break
		}
	}
	for template, err := range s.session.ResourceTemplates(ctx, nil) {
		if err != nil || list.Len() > maxResultBytes { // Many servers have no such method.
			break
		}
		fmt.Fprintln(&list, template.URITemplate, template.Name, template.Description)
	}
	return engine.ToolResult{Text: list.String()}, nil
}

func (s *server) readResource(ctx context.Context, input json.RawMessage) (engine.ToolResult, error) {
	var params mcp.ReadResourceParams
	if err := json.Unmarshal(input, &params); err != nil {
		return engine.ToolResult{}, err
	}
	read, err := s.session.ReadResource(ctx, &mcp.ReadResourceParams{URI: params.URI})
	if err != nil {
		return engine.ToolResult{}, err
	}
	var result mcp.CallToolResult
	for _, contents := range read.Contents {
		result.Content = append(result.Content, &mcp.EmbeddedResource{Resource: contents})
	}
	return resultOf(&result), nil
}
