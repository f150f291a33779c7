package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
)

func sendCompletions(ctx context.Context, request Request, reply *Reply) error {
	service := openai.NewChatCompletionService(openAIOptions(request)...)
	stream := service.NewStreaming(ctx, completionsParams(request))
	defer stream.Close()

	var whole completion
	for stream.Next() {
		chunk := stream.Current()
		if chunk.JSON.Usage.Valid() {
			cache := chunk.Usage.PromptTokensDetails
			reply.Usage = openAIUsage(chunk.Usage.PromptTokens, chunk.Usage.CompletionTokens, cache.CachedTokens, cache.CacheWriteTokens)
		}
		for _, choice := range chunk.Choices {
			request.OnText(0, choice.Delta.Content)
			whole.add(choice)
		}
	}
	if stream.Err() != nil {
		return openAIFailure(stream.Err())
	}
	if whole.finishReason == "" {
		return errIncomplete
	}
	reply.Parts = whole.parts()
	reply.CutOff = whole.finishReason == "length"
	return nil
}

// completion is an answer as it arrives. The SDK's accumulator would drop the thinking.
type completion struct {
	text, thinking strings.Builder
	origin         thinkingOrigin
	calls          []*partialCall
	finishReason   string
}

type partialCall struct {
	id, name string
	input    strings.Builder
	// extra is the signature that Gemini wants back.
	extra string
}

func (c *completion) add(choice openai.ChatCompletionChunkChoice) {
	c.finishReason = cmp.Or(choice.FinishReason, c.finishReason)
	c.text.WriteString(choice.Delta.Content)
	for _, field := range thinkingFields {
		var piece string
		if raw := choice.Delta.JSON.ExtraFields[field].Raw(); raw != "" {
			_ = json.Unmarshal([]byte(raw), &piece) // A value that is not text is no thinking.
		}
		if piece != "" {
			c.thinking.WriteString(piece)
			c.origin.Field = field
			break // Some servers send the same text in two fields.
		}
	}
	c.origin.add(choice.Delta.JSON.ExtraFields["reasoning_details"].Raw())
	for _, delta := range choice.Delta.ToolCalls {
		call := c.callFor(delta)
		call.id = cmp.Or(call.id, delta.ID)
		call.name = cmp.Or(call.name, delta.Function.Name)
		call.extra = cmp.Or(call.extra, delta.JSON.ExtraFields["extra_content"].Raw())
		call.input.WriteString(delta.Function.Arguments)
	}
}

// callFor relies on the relay, which numbers the calls in their order.
func (c *completion) callFor(delta openai.ChatCompletionChunkChoiceDeltaToolCall) *partialCall {
	for int64(len(c.calls)) <= delta.Index {
		c.calls = append(c.calls, &partialCall{})
	}
	return c.calls[delta.Index]
}

func (c *completion) parts() []Part {
	var parts []Part
	if c.origin.Field != "" || c.origin.Details != nil {
		native, _ := json.Marshal(c.origin) // It was decoded from JSON.
		parts = append(parts, Part{Thinking: true, Text: c.thinking.String(), Native: native})
	}
	if c.text.Len() > 0 {
		parts = append(parts, Part{Text: c.text.String()})
	}
	for _, call := range c.calls {
		whole := &Call{ID: call.id, Name: call.name, Input: call.input.String()}
		parts = append(parts, Part{Call: whole, Native: json.RawMessage(call.extra)})
	}
	return parts
}
