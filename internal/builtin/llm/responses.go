package llm

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/packages/param"
	"github.com/openai/openai-go/v3/responses"
	"github.com/openai/openai-go/v3/shared"

	"github.com/piloop/piloop/pkg/engine"
)

// reasoningModels reason whatever Settings say.
var reasoningModels = regexp.MustCompile(`^(gpt-[5-9]|o[1-9])`)

func (r Request) addsTools() bool { return r.Model.Compat.Has("supportsAdditionalTools") }

func sendResponses(ctx context.Context, request Request, reply *Reply) error {
	service := responses.NewResponseService(openAIOptions(request)...)
	stream := service.NewStreaming(ctx, responsesParams(request))
	defer stream.Close()

	for stream.Next() {
		event := stream.Current()
		switch event.Type {
		case "response.output_text.delta", "response.refusal.delta":
			request.OnText(int(event.OutputIndex), event.Delta)
		case "response.output_item.done":
			reply.Parts = append(reply.Parts, partOfItem(event.Item))
		case "error":
			return &Failure{Message: event.Code + ": " + event.Message}
		case "response.completed", "response.incomplete":
			finishReply(&event.Response, reply)
			return nil
		}
	}
	if stream.Err() != nil {
		return openAIFailure(stream.Err())
	}
	return errIncomplete
}

func finishReply(response *responses.Response, reply *Reply) {
	usage := response.Usage
	cache := usage.InputTokensDetails
	reply.Usage = openAIUsage(usage.InputTokens, usage.OutputTokens, cache.CachedTokens, cache.CacheWriteTokens)
	reply.CutOff = response.Status == responses.ResponseStatusIncomplete
}

// itemName is what ties a message or a call to the reasoning before it.
type itemName struct {
	ID    string `json:"id,omitempty"`
	Phase string `json:"phase,omitempty"`
}

func partOfItem(item responses.ResponseOutputItemUnion) Part {
	var texts []string
	for _, summary := range item.Summary {
		texts = append(texts, summary.Text)
	}
	for _, content := range item.Content {
		texts = append(texts, content.Text+content.Refusal)
	}
	name, _ := json.Marshal(itemName{item.ID, string(item.Phase)}) // Strings always encode.
	switch item.Type {
	case "reasoning":
		part := Part{Thinking: true, Text: strings.Join(texts, engine.ParagraphBreak)}
		if item.EncryptedContent != "" { // Nothing is stored with the provider, so its id alone would lead nowhere.
			part.Native = json.RawMessage(item.RawJSON())
		}
		return part
	case "function_call":
		call := item.AsFunctionCall()
		return Part{Call: &Call{ID: call.CallID, Name: call.Name, Input: call.Arguments}, Native: name}
	}
	return Part{Text: strings.Join(texts, ""), Native: name}
}

func responsesParams(request Request) responses.ResponseNewParams {
	params := responses.ResponseNewParams{
		Model: request.Model.ID, Instructions: openai.String(request.System), Store: openai.Bool(false),
		Tools: responsesTools(request.topTools()),
	}
	if request.Model.Compat.Allows("supportsMaxOutputTokens") {
		params.MaxOutputTokens = openai.Int(request.MaxTokens)
	}
	if request.Model.Reasoning || reasoningModels.MatchString(request.Model.ID) { // The others refuse it.
		params.Include = []responses.ResponseIncludable{responses.ResponseIncludableReasoningEncryptedContent}
	}
	if request.CacheKey != "" && request.Model.Compat.Word("promptCacheKeyMode") != "disabled" {
		params.PromptCacheKey = openai.String(request.CacheKey)
	}
	if request.thinks() {
		params.Reasoning.Effort = shared.ReasoningEffort(request.effort())
		params.Reasoning.Summary = shared.ReasoningSummaryAuto
	} else if request.forbidsThinking() {
		params.Reasoning.Effort = shared.ReasoningEffort(request.Model.LevelWord(engine.ThinkingOff, "none"))
	}
	params.Input.OfInputItemList = responsesInput(request)
	return params
}

func responsesInput(request Request) responses.ResponseInputParam {
	var input responses.ResponseInputParam
	ids := newCallIDs(request.author())
	inPlace := request.changesToolsInPlace()
	for _, message := range request.Messages {
		switch message.Role {
		case System:
			input = append(input, responses.ResponseInputItemParamOfMessage(message.Text, responses.EasyInputMessageRoleDeveloper))
			if inPlace && len(message.Added) > 0 {
				added := &responses.ResponseInputItemAdditionalToolsParam{Tools: responsesTools(message.Added)}
				input = append(input, responses.ResponseInputItemUnionParam{OfAdditionalTools: added})
			}
		case User:
			input = append(input, responses.ResponseInputItemParamOfMessage(message.Text, responses.EasyInputMessageRoleUser))
		case Assistant:
			input = append(input, responsesAnswer(message, ids)...)
		case ToolResult:
			input = append(input, responsesResult(message, ids))
		}
	}
	return input
}

func responsesResult(message Message, ids callIDs) responses.ResponseInputItemUnionParam {
	result := responses.ResponseInputItemParamOfFunctionCallOutput(message.Text)
	result.OfFunctionCallOutput.CallID = openai.String(ids.byUse[message.UseID])
	if message.Images != nil {
		parts := []object{{"type": "input_text", "text": message.Text}}
		for _, image := range message.Images {
			parts = append(parts, object{"type": "input_image", "detail": "auto", "image_url": dataURL(image)})
		}
		result.OfFunctionCallOutput.SetExtraFields(object{"output": parts})
	}
	return result
}

func responsesTools(tools []Tool) []responses.ToolUnionParam {
	var declared []responses.ToolUnionParam
	for _, tool := range tools {
		function := &responses.FunctionToolParam{Name: tool.Name, Description: openai.String(tool.Description), Strict: openai.Bool(false)}
		function.SetExtraFields(object{"parameters": json.RawMessage(tool.Schema)})
		declared = append(declared, responses.ToolUnionParam{OfFunction: function})
	}
	return declared
}

// responsesAnswer sends reasoning and the items that follow it with their ids, or else sends no reasoning and no ids.
// It drops reasoning that nothing follows.
func responsesAnswer(message Message, ids callIDs) []responses.ResponseInputItemUnionParam {
	var items []responses.ResponseInputItemUnionParam
	complete := 0
	afterReasoning := false
	for _, part := range message.Parts {
		var name itemName
		if message.Author == ids.author {
			_ = json.Unmarshal(part.Native, &name) // A part without Native has no name.
		}
		switch {
		case part.Thinking:
			afterReasoning = name.ID != ""
			if afterReasoning {
				items = append(items, param.Override[responses.ResponseInputItemUnionParam](part.Native))
			}
			continue
		case part.Call != nil:
			id := ids.assign(message, part.Call)
			call := responses.ResponseInputItemParamOfFunctionCall(string(part.Call.Object()), id, engine.FitToolName(part.Call.Name))
			if afterReasoning && name.ID != "" {
				call.OfFunctionCall.ID = openai.String(name.ID)
			}
			items = append(items, call)
		case afterReasoning:
			items = append(items, namedTextItem(part.Text, name))
		case part.Text != "":
			text := responses.ResponseInputItemParamOfMessage(part.Text, responses.EasyInputMessageRoleAssistant)
			text.OfMessage.Type = responses.EasyInputMessageTypeMessage // llama.cpp requires it.
			text.OfMessage.Phase = responses.EasyInputMessagePhase(name.Phase)
			items = append(items, text)
		}
		complete = len(items)
	}
	return items[:complete]
}

func namedTextItem(text string, name itemName) responses.ResponseInputItemUnionParam {
	content := &responses.ResponseOutputTextParam{Text: text, Annotations: []responses.ResponseOutputTextAnnotationUnionParam{}}
	return responses.ResponseInputItemUnionParam{OfOutputMessage: &responses.ResponseOutputMessageParam{
		ID:      name.ID,
		Phase:   responses.ResponseOutputMessagePhase(name.Phase),
		Status:  responses.ResponseOutputMessageStatusCompleted,
		Content: []responses.ResponseOutputMessageContentUnionParam{{OfOutputText: content}},
	}}
}
