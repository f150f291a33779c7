package relay

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/internal/clip"
	"github.com/piloop/piloop/pkg/engine"
)

// repair changes a request so that the provider takes it. One that has helped is made to all later requests of the Turn.
type repair func(body string) string

var (
	rolesComplaint    = words(`alternat`, `(unexpected|expected last) role`)
	thinkingComplaint = words(`signature`, `encrypted[_ ]content`, `thinking.{0,40}(modified|bound)`)
	limitComplaint    = words(`max_completion_tokens`)
	toolComplaint     = words(`schema`, `tool`, `function`)
)

// prepare makes the changes that no server minds, and those that this one has asked for.
func (r *Route) prepare(request []byte) []byte {
	body := string(request)
	if r.Model.API == engine.OpenAICompletions {
		if strings.Contains(body, listedThinking) {
			body = editEach(body, "messages", func(message gjson.Result) string { return remove(message.Raw, listedThinking) })
		}
		body = alternateRoles(body, r.Model)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, repair := range r.repairs {
		body = repair(body)
	}
	return []byte(body)
}

// repaired returns the request without what the provider has complained of, or nil if that cannot be helped.
func (r *Route) repaired(request []byte, refusal *failure) []byte {
	if refusal.cause != badRequest && refusal.cause != serverFault { // A chat template's complaint comes as a fault.
		return nil
	}
	body, complaint := string(request), refusal.text
	var fix repair
	var withheld string
	switch {
	case rolesComplaint.MatchString(complaint):
		fix = func(body string) string { return alternateRoles(body, r.Model) }
	case refusal.cause == serverFault:
		return nil
	case limitComplaint.MatchString(complaint):
		fix = renameLimit
	case thinkingComplaint.MatchString(complaint) && !strings.Contains(complaint, engine.MCPPrefix):
		fix = dropThinkingIn(body)
	case toolComplaint.MatchString(complaint):
		if withheld = toolNamedIn(complaint, body); withheld == "" {
			return nil
		}
		fix = func(body string) string { return dropTool(body, withheld) }
	default:
		return nil
	}

	fixed := fix(body)
	if fixed == body {
		return nil
	}
	if withheld != "" {
		r.Notice(fmt.Sprintf("The tool %s is withheld from the model, since its provider has refused it: %s", withheld, clip.Middle(complaint, maxQuotedBytes)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.repairs = append(r.repairs, fix)
	return []byte(fixed)
}

// renameLimit is for one of OpenAI's reasoning models under a name that hides it, as a deployment on Azure can.
func renameLimit(body string) string {
	limit := gjson.Get(body, "max_tokens")
	if !limit.Exists() {
		return body
	}
	return setRaw(remove(body, "max_tokens"), "max_completion_tokens", limit.Raw)
}

// dropThinkingIn returns a repair that drops the thinking which this request has. Its signatures are bound to
// a prompt that has changed, or to another account. Later thinking is signed for what is left, and stays.
func dropThinkingIn(refused string) repair {
	stale := func(thinking gjson.Result) bool { return thinking.Exists() && strings.Contains(refused, thinking.Raw) }
	return func(body string) string {
		body = editEach(body, "messages", func(message gjson.Result) string {
			edited := dropEach(message.Raw, "content", func(block gjson.Result) bool {
				return strings.HasSuffix(block.Get("type").Str, "thinking") && stale(block)
			})
			if stale(message.Get("reasoning_details")) {
				edited = remove(edited, "reasoning_details")
			}
			if edited != message.Raw && gjson.Get(edited, "content").Raw == "[]" {
				return ""
			}
			return edited
		})
		orphaned := false // OpenAI refuses an item that has the id which ties it to missing reasoning.
		return editEach(body, "input", func(item gjson.Result) string {
			if item.Get("type").Str == "reasoning" {
				if orphaned = stale(item); orphaned {
					return ""
				}
			}
			if orphaned {
				return remove(item.Raw, "id")
			}
			return item.Raw
		})
	}
}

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

// dropTool takes a tool out of each place where one of the APIs can declare it.
func dropTool(body, name string) string {
	declares := func(item gjson.Result) bool { return declaredName(item) == name }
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
