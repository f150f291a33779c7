package relay

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	doneMark  = "[DONE]"
	deltaPath = "choices.0.delta"
	// movedThinking is the field to which the relay moves thinking that has come as a part of the content. The engines
	// send the thinking back in this field, which such servers do not know, so the relay removes it from requests.
	movedThinking = "reasoning_text"
)

var completionsStopReasons = map[string]stopReason{
	"stop": done, "end": done, "eos": done, "eos_token": done, "end_turn": done, "stop_sequence": done,
	"tool_calls": doneWithCalls, "function_call": doneWithCalls, "tool_use": doneWithCalls,
	"length": cutOff, "max_tokens": cutOff, "model_length": cutOff,
	"content_filter": refused, "safety": refused, "sensitive": refused, "refusal": refused,
}

// completionsReader turns the stream of any server that copies OpenAI's API into the stream that OpenAI itself would send.
type completionsReader struct {
	*answer
	model       engine.Model
	toolCalls   streamedCalls
	sawDoneMark bool
}

func newCompletionsReader(model engine.Model, a *answer) reader {
	return &completionsReader{answer: a, model: model}
}

func (r *completionsReader) sawLastEvent() bool { return r.sawDoneMark }

func (r *completionsReader) read(e event) (event, []piece, *failure) {
	chunk := string(e.data)
	if chunk == doneMark {
		r.sawDoneMark = true
		return event{}, nil, nil
	}
	choice := gjson.Get(chunk, "choices.0")
	if report := choice.Get("error"); report.IsObject() {
		return event{}, nil, classifyEvent(report)
	}
	r.readUsage(gjson.Get(chunk, "usage"))
	r.readUsage(choice.Get("usage"))
	if whole := choice.Get("message"); whole.IsObject() && !choice.Get("delta").IsObject() {
		chunk = setRaw(chunk, deltaPath, whole.Raw)
		chunk = remove(chunk, "choices.0.message")
	}
	if raw := choice.Get("finish_reason").Str; raw != "" {
		r.setStopReason(raw, completionsStopReasons)
		chunk = set(chunk, "choices.0.finish_reason", nil) // The closing event has it, once and in OpenAI's words.
	}
	chunk = flattenContent(chunk)
	chunk = dropRepeatedThinking(chunk)
	chunk = r.toolCalls.normalise(chunk)
	r.calls = len(r.toolCalls)

	parsed := gjson.Parse(chunk)
	r.readText(parsed.Get(deltaPath))
	return event{data: []byte(chunk)}, completionsPieces(parsed), nil
}

// readUsage knows the three fields in which servers count cached tokens.
func (r *completionsReader) readUsage(usage gjson.Result) {
	if !usage.IsObject() {
		return
	}
	cacheRead := cmp.Or(
		usage.Get("prompt_tokens_details.cached_tokens").Int(),
		usage.Get("prompt_cache_hit_tokens").Int(),
		usage.Get("cached_tokens").Int(),
	)
	cacheWrite := usage.Get("prompt_tokens_details.cache_write_tokens").Int()
	r.usage = openAIUsage(usage.Get("prompt_tokens").Int(), usage.Get("completion_tokens").Int(), cacheRead, cacheWrite)
}

// openAIUsage subtracts the cached tokens from the input, which includes them.
func openAIUsage(input, output, cacheRead, cacheWrite int64) events.Usage {
	return events.Usage{
		InputTokens:      max(input-cacheRead-cacheWrite, 0),
		OutputTokens:     output,
		CacheReadTokens:  cacheRead,
		CacheWriteTokens: cacheWrite,
	}
}

func (r *completionsReader) readText(delta gjson.Result) {
	r.addText(delta.Get("content").Str)
	if refusal := delta.Get("refusal").Str; refusal != "" {
		r.addText(refusal)
		r.setStopReason("refusal", completionsStopReasons)
	}
}

// flattenContent turns content that is a list of parts, or one part, into text and thinking.
func flattenContent(chunk string) string {
	content := gjson.Get(chunk, deltaPath+".content")
	if content.Type != gjson.JSON {
		return chunk
	}
	var text, thinking string
	for _, part := range content.Array() {
		if kind := part.Get("type").Str; kind == "thinking" || kind == "reasoning" {
			thinking += textOf(part.Get(kind)) + part.Get("text").Str
		} else {
			text += textOf(part)
		}
	}
	if thinking != "" {
		chunk = set(chunk, deltaPath+"."+movedThinking, thinking)
	}
	return set(chunk, deltaPath+".content", text)
}

// textOf reads a string, a part with text, or a list of either.
func textOf(value gjson.Result) string {
	text := ""
	for _, part := range value.Array() {
		text += cmp.Or(part.Str, part.Get("text").Str)
	}
	return text
}

// thinkingFields are in the order in which the engines look for thinking.
var thinkingFields = []string{"reasoning_content", "reasoning", movedThinking}

// dropRepeatedThinking keeps only the first field with thinking. Some servers send the same thinking in two fields.
func dropRepeatedThinking(chunk string) string {
	if !strings.Contains(chunk, `"reasoning`) {
		return chunk
	}
	found := false
	for _, field := range thinkingFields {
		path := deltaPath + "." + field
		if found {
			chunk = remove(chunk, path)
		} else {
			found = gjson.Get(chunk, path).Str != ""
		}
	}
	return chunk
}

func completionsPieces(chunk gjson.Result) []piece {
	var pieces []piece
	for field, value := range chunk.Get(deltaPath).ForEach {
		path := deltaPath + "." + field.Str
		switch field.Str {
		case "reasoning_content", "reasoning", movedThinking:
			pieces = append(pieces, pieceAt(chunk, path, "thinking")...)
		case "content", "refusal":
			pieces = append(pieces, pieceAt(chunk, path, field.Str)...)
		case "reasoning_details":
			for i := range value.Array() {
				pieces = append(pieces, pieceAt(chunk, fmt.Sprint(path, ".", i, ".text"), "detail")...)
				pieces = append(pieces, pieceAt(chunk, fmt.Sprint(path, ".", i, ".summary"), "summary")...)
			}
		case "tool_calls":
			for i, call := range value.Array() {
				block := "call " + call.Get("index").Raw
				pieces = append(pieces, pieceAt(chunk, fmt.Sprint(path, ".", i, ".function.arguments"), block)...)
			}
		}
	}
	return pieces
}

func (r *completionsReader) finish() []event {
	if r.stopReason == unfinished && !r.model.Compat.Allows("supportsFinishReason") {
		r.stopReason = done
	}
	if r.stopReason != cutOff && r.toolCalls.anyUnnamed() {
		r.stopReason = broken
		r.rawStopReason = "a call with no name"
	}
	finishReason := "stop"
	if r.stopReason == cutOff {
		finishReason = "length"
	} else if r.calls > 0 {
		finishReason = "tool_calls"
	}
	closing := object{
		"choices": []object{{"index": 0, "delta": object{}, "finish_reason": finishReason}},
		"usage": object{
			"prompt_tokens":         r.usage.TotalInput(),
			"completion_tokens":     r.usage.OutputTokens,
			"prompt_tokens_details": object{"cached_tokens": r.usage.CacheReadTokens, "cache_write_tokens": r.usage.CacheWriteTokens},
		},
	}
	return []event{{data: encode(closing)}, {data: []byte(doneMark)}}
}
