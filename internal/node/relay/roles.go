package relay

import (
	"slices"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

// fillerAnswer is put between a tool's result and the user's message, where the model's own answer is missing.
const fillerAnswer = "I have seen the results."

// alternateRoles gives a conversation the form that Mistral and strict chat templates demand: the user never
// speaks twice in a row, nor straight after a tool. A cancelled or failed Turn can break that rule.
func alternateRoles(body string, model engine.Model) string {
	field := "messages"
	textType := "text"
	if model.API == engine.OpenAIResponses {
		field = "input"
		textType = "input_text"
	}
	if model.API == engine.AnthropicMessages {
		body = separateResults(body)
	}

	var messages []string
	changed := false
	previous := ""
	for _, message := range gjson.Get(body, field).Array() {
		role := roleOf(message)
		switch {
		case role == "user" && previous == "user":
			last := len(messages) - 1
			parts := slices.Concat(partsOf(gjson.Parse(messages[last]), textType), partsOf(message, textType))
			messages[last] = setRaw(messages[last], "content", list(parts))
			changed = true
		case role == "user" && previous == "tool":
			messages = append(messages, fillerMessage(model), message.Raw)
			changed = true
		default:
			messages = append(messages, message.Raw)
		}
		previous = role
	}
	if !changed {
		return body
	}
	return setRaw(body, field, list(messages))
}

func roleOf(message gjson.Result) string {
	role := message.Get("role").Str
	switch {
	case role == "" && message.Get("type").Str == "function_call_output":
		return "tool"
	case role == "user" && isResult(message.Get("content.0")):
		return "tool"
	}
	return role
}

func isResult(block gjson.Result) bool { return block.Get("type").Str == "tool_result" }

// partsOf returns a message's content as a list, whichever form it has.
func partsOf(message gjson.Result, textType string) []string {
	var parts []string
	for _, part := range message.Get("content").Array() {
		if part.Type == gjson.String {
			parts = append(parts, setRaw(set("{}", "type", textType), "text", part.Raw))
		} else {
			parts = append(parts, part.Raw)
		}
	}
	return parts
}

func fillerMessage(model engine.Model) string {
	message := object{"role": "assistant", "content": fillerAnswer}
	if model.Reasoning && model.Compat.Has("requiresReasoningContentOnAssistantMessages") {
		message["reasoning_content"] = ""
	}
	return string(encode(message))
}

// separateResults splits each of Anthropic's messages that has both results and the user's words.
func separateResults(body string) string {
	return editEach(body, "messages", func(message gjson.Result) string {
		results := dropEach(message.Raw, "content", func(block gjson.Result) bool { return !isResult(block) })
		if roleOf(message) != "tool" || results == message.Raw {
			return message.Raw
		}
		return results + "," + dropEach(message.Raw, "content", isResult)
	})
}
