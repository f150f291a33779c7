package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"

	"github.com/openai/openai-go/v3"
)

func askCompletions(ctx context.Context, request Request, reply *Reply) error {
	service := openai.NewChatCompletionService(openAIOptions(request)...)
	stream := service.NewStreaming(ctx, completionsParams(request))
	defer stream.Close()

	var whole completion
	for stream.Next() {
		chunk := stream.Current()
		if usage := chunk.Usage; chunk.JSON.Usage.Valid() {
			reply.Usage = openAIUsage(usage.PromptTokens, usage.CompletionTokens, usage.PromptTokensDetails.CachedTokens, usage.PromptTokensDetails.CacheWriteTokens)
		}
		for _, choice := range chunk.Choices {
			request.OnText(0, choice.Delta.Content)
			whole.add(choice)
		}
	}
	if stream.Err() != nil {
		return openAIFailure(stream.Err())
	}
	if whole.ending == "" {
		return errIncomplete
	}
	reply.Parts, reply.CutOff = whole.parts(), whole.ending == "length"
	return nil
}

// completion is an answer as it arrives. The SDK's accumulator would drop the thinking.
type completion struct {
	text, thinking strings.Builder
	origin         thinkingOrigin
	calls          []*growingCall
	ending         string
}

type growingCall struct {
	id, name string
	input    strings.Builder
	// extra is the signature that Gemini wants back.
	extra string
}

func (c *completion) add(choice openai.ChatCompletionChunkChoice) {
	c.ending = cmp.Or(choice.FinishReason, c.ending)
	c.text.WriteString(choice.Delta.Content)
	for _, field := range thinkingFields {
		var piece string
		if raw := choice.Delta.JSON.ExtraFields[field].Raw(); raw != "" && json.Unmarshal([]byte(raw), &piece) == nil && piece != "" {
			c.thinking.WriteString(piece)
			c.origin.Field = field
			break // Some send both.
		}
	}
	c.origin.add(choice.Delta.JSON.ExtraFields["reasoning_details"].Raw())
	for _, delta := range choice.Delta.ToolCalls {
		call := c.callFor(delta)
		call.id, call.name = cmp.Or(call.id, delta.ID), cmp.Or(call.name, delta.Function.Name)
		call.extra = cmp.Or(call.extra, delta.JSON.ExtraFields["extra_content"].Raw())
		call.input.WriteString(delta.Function.Arguments)
	}
}

// callFor relies on the relay, which numbers the calls in their order.
func (c *completion) callFor(delta openai.ChatCompletionChunkChoiceDeltaToolCall) *growingCall {
	for int64(len(c.calls)) <= delta.Index {
		c.calls = append(c.calls, &growingCall{})
	}
	return c.calls[delta.Index]
}

func (c *completion) parts() (parts []Part) {
	if c.origin.Field != "" || c.origin.Details != nil {
		native, _ := json.Marshal(c.origin) // It has just been JSON.
		parts = append(parts, Part{Thinking: true, Text: c.thinking.String(), Native: native})
	}
	if c.text.Len() > 0 {
		parts = append(parts, Part{Text: c.text.String()})
	}
	for _, call := range c.calls {
		parts = append(parts, Part{Call: &Call{ID: call.id, Name: call.name, Input: call.input.String()}, Native: json.RawMessage(call.extra)})
	}
	return parts
}
