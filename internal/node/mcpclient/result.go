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

const unsupportedContent = "[content that is neither text nor an image, and is left out]"

func convertResult(given *mcp.CallToolResult) engine.ToolResult {
	result := engine.ToolResult{Failed: given.IsError}
	var texts []string
	for _, content := range given.Content {
		text, image := unpack(content)
		if image == nil {
			texts = append(texts, text)
		} else if err := addImage(&result, image); err != nil {
			texts = append(texts, fmt.Sprintf("[an image is left out: %v]", err))
		}
	}
	result.Text = strings.Join(texts, "\n")
	if len(given.Content) == 0 && given.StructuredContent != nil {
		structured, _ := json.Marshal(given.StructuredContent) // It was decoded from JSON.
		result.Text = string(structured)
	}
	return result
}

func addImage(result *engine.ToolResult, data []byte) error {
	if len(result.Images) == maxImages {
		return fmt.Errorf("there are more than %d", maxImages)
	}
	image, err := images.Fit(data)
	if err != nil {
		return err
	}
	result.Images = append(result.Images, image)
	return nil
}

// unpack returns either text or an image.
func unpack(content mcp.Content) (text string, image []byte) {
	switch content := content.(type) {
	case *mcp.TextContent:
		return content.Text, nil
	case *mcp.ImageContent:
		return "", content.Data
	case *mcp.ResourceLink:
		return content.URI, nil
	case *mcp.EmbeddedResource:
		resource := content.Resource
		switch {
		case resource == nil:
		case resource.Blob == nil:
			return resource.Text, nil
		case strings.HasPrefix(resource.MIMEType, "image/"):
			return "", resource.Blob
		case utf8.Valid(resource.Blob):
			return string(resource.Blob), nil
		}
	}
	return unsupportedContent, nil
}
