package relay

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
)

// repair changes a request so that the provider accepts it. Once used, it is applied to all later requests of the Turn.
type repair struct {
	apply func(body string) string
	// withheld names what the repair takes away from the model, if the user should be told.
	withheld string
}

var (
	rolesComplaint    = words(`alternat`, `(unexpected|expected last) role`)
	thinkingComplaint = words(`signature`, `encrypted[_ ]content`, `thinking.{0,40}(modified|bound)`)
	limitComplaint    = words(`max_completion_tokens`)
	nameComplaint     = words(`name.{0,60}(pattern|must be a-z)`)
	imageComplaint    = words(`image`, `\bvision`, `multi-?modal`)
	toolComplaint     = words(`schema`, `tool`, `function`)
)

// prepare makes the changes that are harmless for every server, and the repairs that this server has needed before.
func (r *Route) prepare(request []byte) []byte {
	body := string(request)
	if r.Model.API == engine.OpenAICompletions {
		if strings.Contains(body, movedThinking) {
			body = editEach(body, "messages", func(message gjson.Result) string { return remove(message.Raw, movedThinking) })
		}
		body = alternateRoles(body, r.Model)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, earlier := range r.repairs {
		body = earlier.apply(body)
	}
	return []byte(body)
}

// tryRepair returns the request without what the provider has complained of, and false if no repair changes it.
func (r *Route) tryRepair(request []byte, refusal *failure) ([]byte, bool) {
	if refusal.cause == overflow {
		return halveOutputLimit(request, refusal.text)
	}
	body := string(request)
	chosen := chooseRepair(r.Model, body, refusal)
	if chosen == nil {
		return nil, false
	}
	repaired := chosen.apply(body)
	if repaired == body {
		return nil, false
	}
	if chosen.withheld != "" {
		quoted := clip.Middle(refusal.text, maxQuotedBytes)
		r.Notice(fmt.Sprintf("%s is withheld from the model, since its provider has said: %s", chosen.withheld, quoted))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.repairs = append(r.repairs, chosen)
	return []byte(repaired), true
}

// chooseRepair returns nil if no repair is known for the refusal.
func chooseRepair(model engine.Model, body string, refusal *failure) *repair {
	if refusal.cause != badRequest && refusal.cause != serverFault { // llama.cpp reports some bad requests as its own faults.
		return nil
	}
	complaint := refusal.text
	tool := toolNamedIn(complaint, body)
	switch {
	case tool != "" && toolComplaint.MatchString(complaint):
		return &repair{apply: func(body string) string { return dropTool(body, tool) }, withheld: "The tool " + tool}
	case rolesComplaint.MatchString(complaint):
		return &repair{apply: func(body string) string { return alternateRoles(body, model) }}
	case imageComplaint.MatchString(complaint):
		return &repair{apply: dropImages, withheld: "Each image"}
	case refusal.cause == serverFault:
		return nil
	case limitComplaint.MatchString(complaint):
		return &repair{apply: renameOutputLimit}
	case nameComplaint.MatchString(complaint):
		return &repair{apply: normaliseCallNames}
	case thinkingComplaint.MatchString(complaint):
		return &repair{apply: staleThinking(body).drop}
	case schemaWords.MatchString(complaint) && !toolPath.MatchString(complaint): // The provider does not say which tool.
		return &repair{apply: func(body string) string { return dropTool(body, engine.MCPPrefix) }, withheld: "Each MCP tool"}
	}
	return nil
}

// halveOutputLimit helps with a server that counts the output limit towards a window of unknown size.
// It returns false once the prompt is the larger part, since only the engine can shorten the prompt.
func halveOutputLimit(request []byte, complaint string) ([]byte, bool) {
	const minLimit = 2048
	for _, field := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens"} {
		limit := gjson.GetBytes(request, field)
		if limit.Int() > max(estimateTokens(request), minLimit) && strings.Contains(complaint, limit.Raw) {
			return []byte(set(string(request), field, limit.Int()/2)), true
		}
	}
	return nil, false
}

// normaliseCallNames helps with a conversation that already contains an invalid tool name.
func normaliseCallNames(body string) string {
	nameAt := func(path string) func(gjson.Result) string {
		return func(item gjson.Result) string { return normaliseToolName(item.Raw, path) }
	}
	body = editEach(body, "input", nameAt("name"))
	return editEach(body, "messages", func(message gjson.Result) string {
		edited := editEach(message.Raw, "tool_calls", nameAt("function.name"))
		return editEach(edited, "content", nameAt("name"))
	})
}

// renameOutputLimit helps with one of OpenAI's reasoning models that is served under another name, as on Azure.
func renameOutputLimit(body string) string {
	limit := gjson.Get(body, "max_tokens")
	if !limit.Exists() {
		return body
	}
	return setRaw(remove(body, "max_tokens"), "max_completion_tokens", limit.Raw)
}

// staleThinking is a request whose thinking the provider has refused. The signatures of that thinking are bound to
// a prompt that has changed, or to another account. Later thinking has valid signatures, and stays.
type staleThinking string

func (s staleThinking) contains(thinking gjson.Result) bool {
	return thinking.Exists() && strings.Contains(string(s), thinking.Raw)
}

func (s staleThinking) drop(body string) string {
	body = editEach(body, "messages", s.dropFromMessage)
	return s.dropFromInput(body)
}

// dropFromMessage drops the whole message if it has nothing else.
func (s staleThinking) dropFromMessage(message gjson.Result) string {
	edited := dropEach(message.Raw, "content", func(block gjson.Result) bool {
		return strings.HasSuffix(block.Get("type").Str, "thinking") && s.contains(block)
	})
	if s.contains(message.Get("reasoning_details")) {
		edited = remove(edited, "reasoning_details")
	}
	if edited != message.Raw && gjson.Get(edited, "content").Raw == "[]" {
		return ""
	}
	return edited
}

// dropFromInput also removes the ids of the items that follow. OpenAI refuses an id that refers to missing reasoning.
func (s staleThinking) dropFromInput(body string) string {
	afterDropped := false
	return editEach(body, "input", func(item gjson.Result) string {
		isReasoning := item.Get("type").Str == "reasoning"
		if isReasoning {
			afterDropped = s.contains(item)
		}
		switch {
		case !afterDropped:
			return item.Raw
		case isReasoning:
			return ""
		}
		return remove(item.Raw, "id")
	})
}
