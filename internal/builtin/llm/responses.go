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

// reasoningModels do so whatever Settings say.
var reasoningModels = regexp.MustCompile(`^(gpt-[5-9]|o[1-9])`)

func (r Request) addsTools() bool { return r.Model.Compat.Has("supportsAdditionalTools") }

func askResponses(ctx context.Context, request Request, reply *Reply) error {
	service := responses.NewResponseService(openAIOptions(request)...)
	stream := service.NewStreaming(ctx, responsesParams(request))
	defer stream.Close()

	for stream.Next() {
		switch event := stream.Current(); event.Type {
		case "response.output_text.delta", "response.refusal.delta":
			request.OnText(int(event.OutputIndex), event.Delta)
		case "response.output_item.done":
			reply.Parts = append(reply.Parts, partOfItem(event.Item))
		case "error":
			return &Failure{Message: event.Code + ": " + event.Message}
		case "response.completed", "response.incomplete":
			conclude(&event.Response, reply)
			return nil
		}
	}
	if stream.Err() != nil {
		return openAIFailure(stream.Err())
	}
	return errIncomplete
}

func conclude(response *responses.Response, reply *Reply) {
	usage := response.Usage
	reply.Usage = openAIUsage(usage.InputTokens, usage.OutputTokens, usage.InputTokensDetails.CachedTokens, usage.InputTokensDetails.CacheWriteTokens)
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
		params.Reasoning.Effort, params.Reasoning.Summary = shared.ReasoningEffort(request.effort()), shared.ReasoningSummaryAuto
	} else if request.forbidsThinking() {
		params.Reasoning.Effort = shared.ReasoningEffort(request.Model.LevelWord(engine.ThinkingOff, "none"))
	}

	var input responses.ResponseInputParam
	ids, inPlace := newCallIDs(request.author()), request.changesToolsInPlace()
	for _, message := range request.Messages {
		switch message.Role {
		case System:
			input = append(input, responses.ResponseInputItemParamOfMessage(message.Text, responses.EasyInputMessageRoleDeveloper))
			if inPlace && len(message.Added) > 0 {
				input = append(input, responses.ResponseInputItemUnionParam{OfAdditionalTools: &responses.ResponseInputItemAdditionalToolsParam{Tools: responsesTools(message.Added)}})
			}
		case User:
			input = append(input, responses.ResponseInputItemParamOfMessage(message.Text, responses.EasyInputMessageRoleUser))
		case Assistant:
			input = append(input, responsesAnswer(message, ids)...)
		case ToolResult:
			input = append(input, responsesResult(message, ids))
		}
	}
	params.Input.OfInputItemList = input
	return params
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

func responsesTools(tools []Tool) (declared []responses.ToolUnionParam) {
	for _, tool := range tools {
		function := &responses.FunctionToolParam{Name: tool.Name, Description: openai.String(tool.Description), Strict: openai.Bool(false)}
		function.SetExtraFields(object{"parameters": json.RawMessage(tool.Schema)})
		declared = append(declared, responses.ToolUnionParam{OfFunction: function})
	}
	return declared
}

// responsesAnswer has reasoning and what followed it either both under their ids, or else no reasoning and no ids.
func responsesAnswer(message Message, ids callIDs) (items []responses.ResponseInputItemUnionParam) {
	complete, reasoned := 0, false
	for _, part := range message.Parts {
		var name itemName
		if message.Author == ids.author {
			_ = json.Unmarshal(part.Native, &name) // Then it has none.
		}
		switch {
		case part.Thinking:
			if reasoned = name.ID != ""; reasoned {
				items = append(items, param.Override[responses.ResponseInputItemUnionParam](part.Native))
			}
			continue
		case part.Call != nil:
			call := responses.ResponseInputItemParamOfFunctionCall(string(part.Call.Object()), ids.assign(message, part.Call), engine.FitToolName(part.Call.Name))
			if reasoned && name.ID != "" {
				call.OfFunctionCall.ID = openai.String(name.ID)
			}
			items = append(items, call)
		case reasoned:
			items = append(items, responses.ResponseInputItemUnionParam{OfOutputMessage: &responses.ResponseOutputMessageParam{
				ID: name.ID, Phase: responses.ResponseOutputMessagePhase(name.Phase), Status: responses.ResponseOutputMessageStatusCompleted,
				Content: []responses.ResponseOutputMessageContentUnionParam{{OfOutputText: &responses.ResponseOutputTextParam{
					Text: part.Text, Annotations: []responses.ResponseOutputTextAnnotationUnionParam{},
				}}},
			}})
		case part.Text != "":
			said := responses.ResponseInputItemParamOfMessage(part.Text, responses.EasyInputMessageRoleAssistant)
			said.OfMessage.Type = responses.EasyInputMessageTypeMessage // llama.cpp cannot do without it.
			said.OfMessage.Phase = responses.EasyInputMessagePhase(name.Phase)
			items = append(items, said)
		}
		complete = len(items)
	}
	return items[:complete]
}
