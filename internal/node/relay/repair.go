package relay

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
)

// repair changes a request so that the provider takes it. One that has helped is made to all later requests of the Turn.
type repair func(body string) string

var (
	rolesComplaint    = words(`alternat`, `(unexpected|expected last) role`)
	thinkingComplaint = words(`signature`, `encrypted[_ ]content`, `thinking.{0,40}(modified|bound)`)
	limitComplaint    = words(`max_completion_tokens`)
	nameComplaint     = words(`name.{0,60}(pattern|must be a-z)`)
	imageComplaint    = words(`image`, `\bvision`, `multi-?modal`)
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
	if refusal.cause == overflow {
		return withHalfTheLimit(request, refusal.text)
	}
	body := string(request)
	fix, withheld := r.repairFor(body, refusal)
	if fix == nil {
		return nil
	}
	fixed := fix(body)
	if fixed == body {
		return nil
	}
	if withheld != "" {
		r.Notice(fmt.Sprintf("%s is withheld from the model, since its provider has said: %s", withheld, clip.Middle(refusal.text, maxQuotedBytes)))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.repairs = append(r.repairs, fix)
	return []byte(fixed)
}

// repairFor returns nil if none is known. withheld names what the repair takes from the model, if the user should know.
func (r *Route) repairFor(body string, refusal *failure) (_ repair, withheld string) {
	if refusal.cause != badRequest && refusal.cause != serverFault { // llama.cpp words some complaints as faults.
		return nil, ""
	}
	switch complaint, tool := refusal.text, toolNamedIn(refusal.text, body); {
	case tool != "" && toolComplaint.MatchString(complaint):
		return func(body string) string { return dropTool(body, tool) }, "The tool " + tool
	case rolesComplaint.MatchString(complaint):
		return func(body string) string { return alternateRoles(body, r.Model) }, ""
	case imageComplaint.MatchString(complaint):
		return dropImages, "Each image"
	case refusal.cause == serverFault:
	case limitComplaint.MatchString(complaint):
		return renameLimit, ""
	case nameComplaint.MatchString(complaint):
		return mendCallNames, ""
	case thinkingComplaint.MatchString(complaint):
		return dropThinkingIn(body), ""
	case schemaWords.MatchString(complaint) && !toolPath.MatchString(complaint): // It does not say which.
		return func(body string) string { return dropTool(body, engine.MCPPrefix) }, "Each MCP tool"
	}
	return nil, ""
}

// withHalfTheLimit is for a server that counts the limit of the answer towards a window that it has not told.
// It returns nil once the prompt is the larger part, which only the engine can shorten.
func withHalfTheLimit(request []byte, complaint string) []byte {
	const least = 2048
	for _, field := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens"} {
		if limit := gjson.GetBytes(request, field); limit.Int() > max(estimateTokens(request), least) && strings.Contains(complaint, limit.Raw) {
			return []byte(set(string(request), field, limit.Int()/2))
		}
	}
	return nil
}

// mendCallNames is for a conversation that holds a name which was never mended.
func mendCallNames(body string) string {
	named := func(path string) func(gjson.Result) string {
		return func(item gjson.Result) string { return mendName(item.Raw, path) }
	}
	return editEach(editEach(body, "input", named("name")), "messages", func(message gjson.Result) string {
		return editEach(editEach(message.Raw, "tool_calls", named("function.name")), "content", named("name"))
	})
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
