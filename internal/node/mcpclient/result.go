package mcpclient

import (
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/piloop/piloop/internal/node/images"
	"github.com/piloop/piloop/pkg/engine"
)

// maxImages keeps one call from filling the context.
const maxImages = 20

const leftOut = "[content that is neither text nor an image, and is left out]"

func resultOf(given *mcp.CallToolResult) engine.ToolResult {
	result := engine.ToolResult{Failed: given.IsError}
	var texts []string
	for _, content := range given.Content {
		text, picture := unpack(content)
		if picture == nil {
			texts = append(texts, text)
		} else if len(result.Images) == maxImages {
			texts = append(texts, fmt.Sprintf("[an image is left out: there are more than %d]", maxImages))
		} else if fit, err := images.Fit(picture); err != nil {
			texts = append(texts, fmt.Sprintf("[an image is left out: %v]", err))
		} else {
			result.Images = append(result.Images, fit)
		}
	}
	if result.Text = strings.Join(texts, "\n"); len(given.Content) == 0 && given.StructuredContent != nil {
		structured, _ := json.Marshal(given.StructuredContent) // It has just been JSON.
		result.Text = string(structured)
	}
	return result
}

// unpack returns text, or else a picture.
func unpack(content mcp.Content) (text string, picture []byte) {
	switch content := content.(type) {
	case *mcp.TextContent:
		return content.Text, nil
	case *mcp.ImageContent:
		return "", content.Data
	case *mcp.ResourceLink:
		return content.URI, nil
	case *mcp.EmbeddedResource:
		switch resource := content.Resource; {
		case resource == nil:
		case resource.Blob == nil:
			return resource.Text, nil
		case strings.HasPrefix(resource.MIMEType, "image/"):
			return "", resource.Blob
		case utf8.Valid(resource.Blob):
			return string(resource.Blob), nil
		}
	}
	return leftOut, nil
}
