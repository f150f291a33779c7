package llm

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"

	"github.com/piloop/piloop/pkg/engine"
)

// completionsParams builds the request as plain data, since most of its fields vary by server and the SDK knows only OpenAI's.
func completionsParams(request Request) openai.ChatCompletionNewParams {
	compat := request.Model.Compat
	body := object{"model": request.Model.ID, "messages": completionsMessages(request)}
	if compat.Word("maxTokensField") == "max_tokens" {
		body["max_tokens"] = request.MaxTokens
	} else {
		body["max_completion_tokens"] = request.MaxTokens
	}
	if compat.Allows("supportsUsageInStreaming") {
		body["stream_options"] = object{"include_usage": true}
	}
	if compat.Allows("supportsStore") {
		body["store"] = false
	}
	if request.CacheKey != "" && takesCacheKey(request.Model) {
		body["prompt_cache_key"] = request.CacheKey
	}
	if len(request.Tools) > 0 {
		body["tools"] = completionsTools(request.Tools)
	}
	if len(request.Tools) > 0 && compat.Has("zaiToolStream") {
		body["tool_stream"] = true
	}
	maps.Copy(body, routingFields(compat))
	if request.Model.Reasoning {
		maps.Copy(body, thinkingFieldsOf(request))
	}
	return param.Override[openai.ChatCompletionNewParams](body)
}

func takesCacheKey(model engine.Model) bool {
	mode := model.Compat.Word("promptCacheKeyMode")
	return mode == "enabled" || mode != "disabled" && model.Host == "api.openai.com"
}

func completionsTools(tools []Tool) []object {
	var declared []object
	for _, tool := range tools {
		function := object{"name": tool.Name, "description": tool.Description, "parameters": json.RawMessage(tool.Schema)}
		declared = append(declared, object{"type": "function", "function": function})
	}
	return declared
}

// routingFields say who behind a gateway may serve the request, and how soon.
func routingFields(compat engine.Compat) object {
	fields := object{}
	if routing := compat["openRouterRouting"]; routing != nil {
		fields["provider"] = routing
	}
	if routing := compat["vercelGatewayRouting"]; routing != nil {
		fields["providerOptions"] = object{"gateway": routing}
	}
	if priority := compat["vllmPriority"]; priority != nil {
		fields["priority"] = priority
	}
	return fields
}

func completionsMessages(request Request) []object {
	messages := []object{{"role": "system", "content": request.System}}
	ids := newCallIDs(request.author())
	names := callNames(request.Messages)
	var images []object // Only a user message can have images, and only after all results.
	for i, message := range request.Messages {
		switch message.Role {
		case Assistant:
			if answer := completionsAnswer(request, message, ids); answer != nil {
				messages = append(messages, answer)
			}
		case ToolResult:
			result := object{"role": "tool", "content": message.Text, "tool_call_id": ids.byUse[message.UseID]}
			if request.Model.Compat.Has("requiresToolResultName") {
				result["name"] = names[message.UseID]
			}
			messages = append(messages, result)
		default: // Many chat templates take a system message only at the top.
			messages = append(messages, object{"role": "user", "content": message.Text})
		}

		for _, image := range message.Images {
			images = append(images, object{"type": "image_url", "image_url": object{"url": dataURL(image)}})
		}
		moreResults := i+1 < len(request.Messages) && request.Messages[i+1].Role == ToolResult
		if images != nil && !moreResults {
			messages = append(messages, object{"role": "user", "content": append(images, object{"type": "text", "text": imagesCaption})})
			images = nil
		}
	}
	if request.CacheKey != "" && request.Model.Compat.Word("cacheControlFormat") == "anthropic" {
		markForClaude(messages)
	}
	return messages
}

// markForClaude marks the system prompt, the end of this request and the end of the previous request for the cache.
func markForClaude(messages []object) {
	mark := func(message object) {
		if text, isText := message["content"].(string); isText {
			message["content"] = []object{{"type": "text", "text": text}}
		}
		if parts, _ := message["content"].([]object); len(parts) > 0 {
			parts[len(parts)-1]["cache_control"] = object{"type": "ephemeral"}
		}
	}
	mark(messages[0])
	mark(messages[len(messages)-1])
	for i, message := range slices.Backward(messages) {
		if message["role"] == "assistant" {
			mark(messages[i-1])
			return
		}
	}
}

// completionsAnswer returns nil for an empty answer, which providers refuse.
func completionsAnswer(request Request, message Message, ids callIDs) object {
	answer := object{"role": "assistant"}
	own := message.Author == ids.author
	compat := request.Model.Compat
	if request.Model.Reasoning && compat.Has("requiresReasoningContentOnAssistantMessages") {
		answer["reasoning_content"] = ""
	}
	var calls []object
	for _, part := range message.Parts {
		if part.Thinking && own && !compat.Has("requiresThinkingAsText") {
			maps.Copy(answer, originalThinking(part))
		}
		if part.Call == nil {
			continue
		}
		function := object{"name": engine.FitToolName(part.Call.Name), "arguments": string(part.Call.Object())}
		call := object{"id": ids.assign(message, part.Call), "type": "function", "function": function}
		if len(part.Native) > 0 && own {
			call["extra_content"] = part.Native
		}
		calls = append(calls, call)
	}

	text := message.AnswerText()
	if text == "" && calls == nil {
		return nil
	}
	if text != "" || compat.Has("requiresNonNullAssistantContent") {
		answer["content"] = text
	}
	if calls != nil {
		answer["tool_calls"] = calls
	}
	return answer
}
