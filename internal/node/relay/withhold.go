package relay

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

var (
	mcpName = regexp.MustCompile(engine.MCPPrefix + `[\w-]+`)
	// toolPath finds a tool by its place in the request, as in tools.3.input_schema or tools[0].function_declarations[3].
	toolPath = regexp.MustCompile(
		`(?:tools|messages|input)(?:\.\d+|\[\d+\])(?:\.(?:function_declarations|content|tools)(?:\.\d+|\[\d+\]))?`)
)

// toolNamedIn returns the MCP tool that a complaint is about, if it is about one.
func toolNamedIn(complaint, body string) string {
	if name := mcpName.FindString(complaint); name != "" {
		return name
	}
	toJSONPath := strings.NewReplacer("[", ".", "]", "", "function_declarations", "functionDeclarations")
	path := toJSONPath.Replace(toolPath.FindString(complaint))
	if name := declaredName(gjson.Get(body, path)); path != "" && strings.HasPrefix(name, engine.MCPPrefix) {
		return name
	}
	return ""
}

// declaredName returns the name of the tool that an item declares, adds or removes. It is empty for a call of a tool.
func declaredName(item gjson.Result) string {
	if slices.Contains([]string{"tool_use", "function_call"}, item.Get("type").Str) {
		return ""
	}
	return cmp.Or(item.Get("name").Str, item.Get("function.name").Str, item.Get("tool.definition.name").Str, item.Get("tool.name").Str)
}

// dropTool removes a tool from each place where an API can declare it. The name engine.MCPPrefix stands for all MCP tools.
func dropTool(body, name string) string {
	declares := func(item gjson.Result) bool {
		if name == engine.MCPPrefix {
			return strings.HasPrefix(declaredName(item), name)
		}
		return declaredName(item) == name
	}
	dropFromMessage := func(message gjson.Result) string {
		edited := dropEach(message.Raw, "content", declares)
		edited = dropEach(edited, "tools", declares)
		if edited != message.Raw && !gjson.Get(edited, "content.0").Exists() && !gjson.Get(edited, "tools.0").Exists() {
			return ""
		}
		return edited
	}
	body = dropEach(body, "tools", declares)
	body = dropEach(body, "tools.0.functionDeclarations", declares)
	return editLists(body, dropFromMessage, "messages", "input")
}

// dropImages replaces each image by a note.
func dropImages(body string) string {
	return editLists(body, dropImagesFromItem, "messages", "input", "contents")
}

func dropImagesFromItem(item gjson.Result) string {
	const note = "[An image is left out, since the provider has refused it.]"
	kind := item.Get("type").Str
	switch {
	case kind == "input_image":
		return string(encode(object{"type": "input_text", "text": note}))
	case kind == "image" || kind == "image_url":
		return string(encode(object{"type": "text", "text": note}))
	case item.Get("inlineData").Exists():
		return string(encode(object{"text": note}))
	}
	edited := editLists(item.Raw, dropImagesFromItem, "content", "output", "parts")
	if item.Get("functionResponse.parts").Exists() {
		edited = remove(edited, "functionResponse.parts")
		edited = set(edited, "functionResponse.response.note", note)
	}
	return edited
}
