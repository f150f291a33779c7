package scripted

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

// StrictTemplate is the id of a model whose chat template demands alternating roles, in any API.
const StrictTemplate = "strict-template"

// The ids under which the model is strict. They are written down here, and not taken from piloop's catalogue.
var (
	claude  = regexp.MustCompile(`claude-`)
	openAI  = regexp.MustCompile(`^gpt-[4-9]`)
	gemini  = regexp.MustCompile(`gemini-`)
	mistral = regexp.MustCompile(`stral-`)
	kimi    = regexp.MustCompile(`kimi-k2\.7`)

	// currentClaude thinks only adaptively, and binds its thinking. thinkingClaude cannot stop.
	currentClaude  = regexp.MustCompile(`claude-[a-z]+-[5-9]`)
	thinkingClaude = regexp.MustCompile(`claude-(fable|(sonnet|opus)-5[-.][5-9])`)
	propertyName   = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,64}$`)
)

// rule returns the provider's words for what it refuses in a request, or nothing.
type rule func(*Request) string

var rules = map[*regexp.Regexp][]rule{
	claude:                             {claudeThinking, claudeSignatures, claudeTools, claudeBlocks, limits(1_000_000, 128_000)},
	openAI:                             {openAIReasoning, openAITools, limits(400_000, 128_000)},
	gemini:                             {oldFields, geminiSignatures},
	mistral:                            {oldFields, alternatingRoles, plainMessages},
	kimi:                               {kimiReasoning, limits(262_144, 262_144)},
	regexp.MustCompile(StrictTemplate): {alternatingRoles},
}

// real reports whether the request is for a model that has a provider's rules.
func (r *Request) real() bool {
	for id := range rules {
		if id.MatchString(r.Model) {
			return true
		}
	}
	return false
}

// brokenRule takes the window that Limit has set, or 0.
func (r *Request) brokenRule(window int) string {
	all := []rule{pairedCalls}
	if window > 0 {
		all = append(all, func(r *Request) string { return r.overflow(int64(window)) })
	}
	for id, ofProvider := range rules {
		if id.MatchString(r.Model) {
			all = append(all, ofProvider...)
		}
	}
	for _, check := range all {
		if refusal := check(r); refusal != "" {
			return refusal
		}
	}
	return ""
}

// pairedCalls is every provider's rule: each call gets its result before anyone speaks again.
func pairedCalls(r *Request) string {
	var open []string
	for _, b := range r.blocks {
		i := slices.Index(open, b.id)
		switch {
		case b.kind == call:
			open = append(open, b.id)
		case b.kind == result && i < 0:
			return fmt.Sprintf("the result for %q follows no such call", b.id)
		case b.kind == result:
			open = slices.Delete(open, i, i+1)
		case b.role == "user" && len(open) > 0:
			return fmt.Sprintf("the calls %q have no result", open)
		}
	}
	return ""
}

func (r *Request) overflow(window int64) string {
	if tokens := r.tokens(); tokens > window {
		return fmt.Sprintf("prompt is too long: %d tokens > %d maximum", tokens, window)
	}
	return ""
}

// OutputLimit returns the field that bounds the answer, and its value.
func (r *Request) OutputLimit() (field string, tokens int64) {
	for _, field := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens", "generationConfig.maxOutputTokens"} {
		if limit := r.field(field); limit.Exists() {
			return field, limit.Int()
		}
	}
	return "", 0
}

// limits counts the answer's limit towards the window, as OpenRouter does.
func limits(window, output int64) rule {
	return func(r *Request) string {
		field, limit := r.OutputLimit()
		if limit > output {
			return fmt.Sprintf("%s: %d > %d, which is the most that this model can write", field, limit, output)
		}
		return r.overflow(window - limit)
	}
}

func claudeThinking(r *Request) string {
	kind := r.field("thinking.type").Str
	switch {
	case kind == "enabled" && currentClaude.MatchString(r.Model), kind == "disabled" && thinkingClaude.MatchString(r.Model):
		return fmt.Sprintf(`"thinking.type.%s" is not supported for this model. Use "thinking.type.adaptive"`, kind)
	case r.field("output_config.effort").Str == "minimal":
		return "output_config.effort: Input should be 'low', 'medium', 'high', 'xhigh' or 'max'"
	case r.field("thinking.block_binding").Exists() && !strings.Contains(r.Header.Get("Anthropic-Beta"), "thinking-binding-controls"):
		return "thinking.block_binding: Extra inputs are not permitted"
	}
	return ""
}

func claudeSignatures(r *Request) string {
	if !currentClaude.MatchString(r.Model) || r.field("thinking.block_binding.prefix_mismatch_behavior").Str == "drop_block" {
		return ""
	}
	for _, b := range r.blocks {
		if b.kind == thinking && b.Get("signature").Str != r.signatureAt(b.message) {
			return fmt.Sprintf(
				"messages.%d.content.0: Invalid `signature` in `thinking` block: it is bound to a different conversation", b.message-1)
		}
	}
	return ""
}

// eachSchema calls check for the schema of each tool at the top, and for each schema within that.
func (r *Request) eachSchema(check func(index int, top, schema gjson.Result) string) (broken string) {
	for index, declared := range r.declaredTools() {
		top := gjson.Parse(declared.Get("input_schema").Raw + declared.Get("parameters").Raw + declared.Get("function.parameters").Raw)
		var walk func(schema gjson.Result)
		walk = func(schema gjson.Result) {
			broken = cmp.Or(broken, check(index, top, schema))
			for _, inner := range slices.Concat(schema.Get("properties.@values").Array(), schema.Get("items").Array()) {
				walk(inner)
			}
		}
		walk(top)
	}
	return broken
}

func claudeTools(r *Request) string {
	return r.eachSchema(func(index int, top, schema gjson.Result) string {
		for name := range schema.Get("properties").Map() {
			if !propertyName.MatchString(name) {
				return fmt.Sprintf("tools.%d.custom.input_schema.properties: Property keys should match pattern '%s'", index, propertyName)
			}
		}
		if schema.Get("items").IsArray() && !strings.Contains(top.Get(`\$schema`).Str, "draft-07") {
			return fmt.Sprintf("tools.%d.custom.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12", index)
		}
		return ""
	})
}

func claudeBlocks(r *Request) string {
	markers := 0
	for _, b := range r.blocks {
		if b.marked() {
			markers++
		}
		if b.kind == result && b.Get("is_error").Bool() && b.images() > 0 {
			return "all content must be of type text if is_error is true"
		}
	}
	if markers > 4 {
		return "A maximum of 4 blocks with cache_control may be provided"
	}
	return ""
}

func openAIReasoning(r *Request) string {
	effort := r.field("reasoning.effort").Str + r.field("reasoning_effort").Str
	reasons := !strings.HasPrefix(r.Model, "gpt-4")
	switch {
	case effort != "" && (!reasons || effort == "minimal" || effort == "none" && strings.HasPrefix(r.Model, "gpt-6.2")):
		return fmt.Sprintf("Unsupported value: the reasoning effort %q is not supported with this model", effort)
	case reasons && r.field("max_tokens").Exists():
		return "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead"
	case slices.ContainsFunc(r.blocks, func(b block) bool { return b.kind == thinking && !b.Get("encrypted_content").Exists() }):
		return "Item not found. Items are not persisted when `store` is set to false"
	}
	return ""
}

func openAITools(r *Request) string {
	return r.eachSchema(func(index int, _, schema gjson.Result) string {
		if schema.Get("type").Str == "array" && !schema.Get("items").Exists() {
			return fmt.Sprintf("Invalid schema for function '%s': array schema missing items", nameOf(r.declaredTools()[index]))
		}
		return ""
	})
}

func kimiReasoning(r *Request) string {
	if r.field("reasoning.effort").Str == "none" {
		return "Reasoning is mandatory for this endpoint and cannot be disabled"
	}
	return ""
}

func oldFields(r *Request) string {
	for _, field := range []string{"store", "max_completion_tokens"} {
		if r.field(field).Exists() {
			return fmt.Sprintf("Unknown name %q: Cannot find field", field)
		}
	}
	return ""
}

// geminiSignatures requires the signature of the first call of each answer since the user last spoke.
func geminiSignatures(r *Request) string {
	if r.API != engine.GoogleGenerativeAI {
		return ""
	}
	signed := map[int]bool{}
	for _, b := range r.blocks {
		if b.role == "user" {
			clear(signed)
		} else if b.kind == call {
			signed[b.message] = signed[b.message] || b.Get("thoughtSignature").Str == thoughtSignature
		}
	}
	for _, isSigned := range signed {
		if !isSigned {
			return "Function call is missing a thought_signature in functionCall parts"
		}
	}
	return ""
}

func alternatingRoles(r *Request) string {
	var before block
	for _, b := range r.blocks {
		if b.role == "user" && (before.role == "tool" || before.role == "user" && before.message != b.message) {
			return fmt.Sprintf("Conversation roles must alternate: unexpected role 'user' after role '%s'", before.role)
		}
		before = b
	}
	return ""
}

func plainMessages(r *Request) string {
	for _, message := range r.field("messages").Array() {
		for field := range message.Map() {
			if !slices.Contains([]string{"role", "content", "tool_calls", "tool_call_id", "name"}, field) {
				return fmt.Sprintf("messages.%s: Extra inputs are not permitted", field)
			}
		}
	}
	return ""
}
