package mcpclient

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piloop/piloop/pkg/engine"
)

const (
	listResourcesSchema = `{"type":"object","properties":{}}`
	readResourceSchema  = `{"type":"object","properties":{"uri":{"type":"string"}},"required":["uri"]}`
)

// resourceTools give a model access to the server's resources. A server's own tool with the same name replaces them.
func (s *server) resourceTools() map[string]tool {
	list := engine.NodeTool{Description: "List the resources of this server.", Schema: json.RawMessage(listResourcesSchema)}
	read := engine.NodeTool{Description: "Read a resource of this server.", Schema: json.RawMessage(readResourceSchema)}
	return map[string]tool{
		"list_resources": {NodeTool: list, run: s.listResources},
		"read_resource":  {NodeTool: read, run: s.readResource},
	}
}

func (s *server) listResources(ctx context.Context, _ json.RawMessage) (engine.ToolResult, error) {
	var list strings.Builder
	for resource, err := range s.session.Resources(ctx, nil) {
		if err != nil {
			return engine.ToolResult{}, err
		}
		fmt.Fprintln(&list, resource.URI, resource.Name, resource.Description)
		if list.Len() > maxResultBytes {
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
	return convertResult(&result), nil
}
