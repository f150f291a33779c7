package relay

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const (
	doneMark  = "[DONE]"
	deltaPath = "choices.0.delta"
	// listedThinking is where the relay puts thinking that has come as a part of the content. The engines send
	// it back under this name, which no such server knows, so the relay takes it out again.
	listedThinking = "reasoning_text"
)

var completionsEndings = map[string]ending{
	"stop": done, "end": done, "eos": done, "eos_token": done, "end_turn": done, "stop_sequence": done,
	"tool_calls": doneWithCalls, "function_call": doneWithCalls, "tool_use": doneWithCalls,
	"length": cutOff, "max_tokens": cutOff, "model_length": cutOff,
	"content_filter": refused, "safety": refused, "sensitive": refused, "refusal": refused,
}

// completionsReader turns the streams of servers that copy OpenAI's API into the stream of OpenAI itself.
type completionsReader struct {
	*answer
	model  engine.Model
	seen   []*streamedCall
	marked bool
}

type streamedCall struct {
	// index and givenID are the server's. id is that which the engine gets.
	index       int64
	givenID, id string
	name        string
	arguments   strings.Builder
}

func newCompletionsReader(model engine.Model, a *answer) reader {
	return &completionsReader{answer: a, model: model}
}

func (r *completionsReader) over() bool { return r.marked }

func (r *completionsReader) read(e event) (event, []piece, *failure) {
	chunk := string(e.data)
	if chunk == doneMark {
		r.marked = true
		return event{}, nil, nil
	}
	choice := gjson.Get(chunk, "choices.0")
	if report := choice.Get("error"); report.IsObject() {
		return event{}, nil, judgeEvent(report)
	}
	r.readUsage(gjson.Get(chunk, "usage"), choice.Get("usage"))
	if whole := choice.Get("message"); whole.IsObject() && !choice.Get("delta").IsObject() {
		chunk = remove(setRaw(chunk, deltaPath, whole.Raw), "choices.0.message")
	}
	if word := choice.Get("finish_reason").Str; word != "" {
		r.answer.end(word, completionsEndings)
		chunk = set(chunk, "choices.0.finish_reason", nil) // The closing event has it, once and in OpenAI's words.
	}
	chunk = r.mendCalls(thinkOnce(flattenContent(chunk)))
	return event{data: []byte(chunk)}, r.piecesOf(gjson.Parse(chunk)), nil
}

// readUsage knows the places where servers count their cache.
func (r *completionsReader) readUsage(places ...gjson.Result) {
	for _, usage := range places {
		if !usage.IsObject() {
			continue
		}
		cached := cmp.Or(usage.Get("prompt_tokens_details.cached_tokens").Int(), usage.Get("prompt_cache_hit_tokens").Int(), usage.Get("cached_tokens").Int())
		r.usage = openAIUsage(usage.Get("prompt_tokens").Int(), usage.Get("completion_tokens").Int(), cached,
			usage.Get("prompt_tokens_details.cache_write_tokens").Int())
	}
}

// openAIUsage takes the cached tokens out of the input, which counts them too.
func openAIUsage(input, output, cacheRead, cacheWrite int64) events.Usage {
	return events.Usage{InputTokens: max(input-cacheRead-cacheWrite, 0), OutputTokens: output, CacheReadTokens: cacheRead, CacheWriteTokens: cacheWrite}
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
		chunk = set(chunk, deltaPath+"."+listedThinking, thinking)
	}
	return set(chunk, deltaPath+".content", text)
}

// thinkingFields are in the order in which the engines look for thinking.
var thinkingFields = []string{"reasoning_content", "reasoning", listedThinking}

// thinkOnce keeps the first of the fields in which some servers say the same.
func thinkOnce(chunk string) string {
	if !strings.Contains(chunk, `"reasoning`) {
		return chunk
	}
	found := false
	for _, field := range thinkingFields {
		if path := deltaPath + "." + field; found {
			chunk = remove(chunk, path)
		} else {
			found = gjson.Get(chunk, path).Str != ""
		}
	}
	return chunk
}

// textOf reads a string, a part with text, or a list of those.
func textOf(value gjson.Result) (text string) {
	for _, part := range value.Array() {
		text += cmp.Or(part.Str, part.Get("text").Str)
	}
	return text
}

// mendCalls gives each call an index and an id of its own, and its arguments as text.
func (r *completionsReader) mendCalls(chunk string) string {
	if legacy := gjson.Get(chunk, deltaPath+".function_call"); legacy.IsObject() && !gjson.Get(chunk, deltaPath+".tool_calls.0").Exists() {
		chunk = setRaw(remove(chunk, deltaPath+".function_call"), deltaPath+".tool_calls", `[{"function":`+legacy.Raw+`}]`)
	}
	return editEach(chunk, deltaPath+".tool_calls", func(delta gjson.Result) string {
		mended := mendName(delta.Raw, "function.name")
		if arguments := delta.Get("function.arguments"); arguments.IsObject() {
			mended = set(mended, "function.arguments", arguments.Raw)
		}
		number := r.numberOf(gjson.Parse(mended))
		call := r.seen[number]
		call.name = cmp.Or(call.name, gjson.Get(mended, "function.name").Str)
		call.arguments.WriteString(gjson.Get(mended, "function.arguments").Str)
		return set(set(mended, "index", number), "id", call.id)
	})
}

// numberOf returns the call that a delta continues, or a new one.
func (r *completionsReader) numberOf(delta gjson.Result) int {
	index, id := delta.Get("index").Int(), delta.Get("id").Str
	last := r.latest(func(call *streamedCall) bool { return call.index == index && call.givenID == id && id != "" })
	if last < 0 {
		last = r.latest(func(call *streamedCall) bool { return call.index == index })
	}
	if last >= 0 && r.seen[last].continuedBy(delta) {
		return last
	}

	call := &streamedCall{index: index, givenID: id, id: id}
	if id == "" || slices.ContainsFunc(r.seen, func(other *streamedCall) bool { return other.id == id }) {
		call.id = rand.Text()[:9] // Mistral takes no other length.
	}
	r.seen, r.calls = append(r.seen, call), r.calls+1
	return len(r.seen) - 1
}

func (r *completionsReader) latest(picks func(*streamedCall) bool) int {
	for number, call := range slices.Backward(r.seen) {
		if picks(call) {
			return number
		}
	}
	return -1
}

// continuedBy is for a delta at the call's index. Some servers give every call the index 0, some give every
// delta a new id or the name again, and some give no call an id.
func (c *streamedCall) continuedBy(delta gjson.Result) bool {
	switch id, name := delta.Get("id").Str, delta.Get("function.name").Str; {
	case name == "" || c.name == "":
		return true
	case name != c.name, id != "" && c.givenID != "" && id != c.givenID:
		return false
	}
	beginsArguments := strings.HasPrefix(delta.Get("function.arguments").Str, "{")
	return !beginsArguments || !gjson.Valid(c.arguments.String())
}

func (r *completionsReader) piecesOf(chunk gjson.Result) (pieces []piece) {
	for field, value := range chunk.Get(deltaPath).ForEach {
		switch path := deltaPath + "." + field.Str; field.Str {
		case "reasoning_content", "reasoning", listedThinking:
			pieces = append(pieces, pieceAt(chunk, path, "thinking")...)
		case "content", "refusal":
			pieces = append(pieces, pieceAt(chunk, path, field.Str)...)
			r.say(value.Str)
			if field.Str == "refusal" && value.Str != "" {
				r.answer.end(field.Str, completionsEndings)
			}
		case "reasoning_details":
			for i := range value.Array() {
				pieces = append(pieces, pieceAt(chunk, fmt.Sprint(path, ".", i, ".text"), "detail")...)
				pieces = append(pieces, pieceAt(chunk, fmt.Sprint(path, ".", i, ".summary"), "summary")...)
			}
		case "tool_calls":
			for i, call := range value.Array() {
				pieces = append(pieces, pieceAt(chunk, fmt.Sprint(path, ".", i, ".function.arguments"), "call "+call.Get("index").Raw)...)
			}
		}
	}
	return pieces
}

func (r *completionsReader) end() []event {
	if r.ending == unfinished && !r.model.Compat.Allows("supportsFinishReason") {
		r.ending = done
	}
	if r.ending != cutOff && slices.ContainsFunc(r.seen, func(call *streamedCall) bool { return call.name == "" }) {
		r.ending, r.endingWord = broken, "a call with no name"
	}
	word := "stop"
	if r.ending == cutOff {
		word = "length"
	} else if r.calls > 0 {
		word = "tool_calls"
	}
	closing := object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": word}}, "usage": object{
		"prompt_tokens": r.usage.TotalInput(), "completion_tokens": r.usage.OutputTokens,
		"prompt_tokens_details": object{"cached_tokens": r.usage.CacheReadTokens, "cache_write_tokens": r.usage.CacheWriteTokens},
	}}
	return []event{{data: encode(closing)}, {data: []byte(doneMark)}}
}
