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
	toolPath = regexp.MustCompile(`(?:tools|messages|input)(?:\.\d+|\[\d+\])(?:\.(?:function_declarations|content|tools)(?:\.\d+|\[\d+\]))?`)
)

// toolNamedIn returns the MCP tool that a complaint is about, if it is about one.
func toolNamedIn(complaint, body string) string {
	if name := mcpName.FindString(complaint); name != "" {
		return name
	}
	path := strings.NewReplacer("[", ".", "]", "", "function_declarations", "functionDeclarations").Replace(toolPath.FindString(complaint))
	if name := declaredName(gjson.Get(body, path)); path != "" && strings.HasPrefix(name, engine.MCPPrefix) {
		return name
	}
	return ""
}

// declaredName is that of the tool which an item declares, adds or removes. A call of a tool has none.
func declaredName(item gjson.Result) string {
	if slices.Contains([]string{"tool_use", "function_call"}, item.Get("type").Str) {
		return ""
	}
	return cmp.Or(item.Get("name").Str, item.Get("function.name").Str, item.Get("tool.definition.name").Str, item.Get("tool.name").Str)
}

// dropTool takes a tool out of each place where one of the APIs can declare it. engine.MCPPrefix names all of MCP.
func dropTool(body, name string) string {
	declares := func(item gjson.Result) bool {
		return declaredName(item) == name || name == engine.MCPPrefix && strings.HasPrefix(declaredName(item), name)
	}
	body = dropEach(dropEach(body, "tools", declares), "tools.0.functionDeclarations", declares)
	for _, conversation := range []string{"messages", "input"} {
		body = editEach(body, conversation, func(message gjson.Result) string {
			edited := dropEach(dropEach(message.Raw, "content", declares), "tools", declares)
			if edited != message.Raw && !gjson.Get(edited, "content.0").Exists() && !gjson.Get(edited, "tools.0").Exists() {
				return ""
			}
			return edited
		})
	}
	return body
}

// dropImages puts a note in the place of each image.
func dropImages(body string) string {
	const note = "[An image is left out, since the provider has refused it.]"
	var edit func(item gjson.Result) string
	edit = func(item gjson.Result) string {
		switch kind := item.Get("type").Str; {
		case kind == "input_image":
			return string(encode(object{"type": "input_text", "text": note}))
		case kind == "image" || kind == "image_url":
			return string(encode(object{"type": "text", "text": note}))
		case item.Get("inlineData").Exists():
			return string(encode(object{"text": note}))
		}
		edited := editEach(editEach(editEach(item.Raw, "content", edit), "output", edit), "parts", edit)
		if item.Get("functionResponse.parts").Exists() {
			edited = set(remove(edited, "functionResponse.parts"), "functionResponse.response.note", note)
		}
		return edited
	}
	return editEach(editEach(editEach(body, "messages", edit), "input", edit), "contents", edit)
}
