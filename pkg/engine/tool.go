package engine

import (
	"encoding/json"
	"fmt"
	"regexp"

	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/events"
)

// MCPPrefix begins the name of each tool of an MCP server.
const MCPPrefix = "mcp__"

var notInToolName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// FitToolName changes a name so that every provider accepts it for a tool.
func FitToolName(name string) string { return clip.Head(notInToolName.ReplaceAllString(name, "_"), 64) }

// NodeTools are the tools that the node agent runs for a Turn.
type NodeTools struct {
	Tools []NodeTool `json:"tools"`
	// Instructions are what the MCP servers tell the model about their use.
	Instructions string `json:"instructions"`
}

// NodeTool is a tool that the node agent runs. Its results are of bounded size.
type NodeTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
	// Sequential says that no other call may run beside one of this tool.
	Sequential bool `json:"sequential"`
	// Ask says that each call waits for the user's decision.
	Ask bool `json:"-"`
}

// NodeToolCall is what an engine posts, after it has reported the agent.tool_use.
type NodeToolCall struct {
	// Number identifies the call within its Turn. Repeating a call for subagents does not start them again.
	Number int             `json:"number"`
	Name   string          `json:"name"`
	Input  json.RawMessage `json:"input"`
}

// ToolResult is what a call has returned.
type ToolResult struct {
	Text   string  `json:"text"`
	Images []Image `json:"images,omitempty"`
	Failed bool    `json:"failed"`
}

// Image is a picture for a model. Its encoding is a stored format.
type Image struct {
	MIMEType string `json:"mimeType"`
	Data     []byte `json:"data"`
}

// Event returns the agent.tool_result. It mentions each image, and says whether the model gets to see it.
func (r ToolResult) Event(useID string, model Model) events.Event {
	note := "shown to the model and not stored here"
	if !model.Images {
		note = fmt.Sprintf("not shown to the model, since model %q takes no images", model.Name)
	}
	text := r.Text
	for _, image := range r.Images {
		text += fmt.Sprintf("\n[an image of type %s, %s]", image.MIMEType, note)
	}
	event := events.NewToolResult(useID, text, r.Failed)
	event.Truncated = len(r.Images) > 0
	return event
}
