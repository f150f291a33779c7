package relay

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

var messagesEndings = map[string]ending{
	"end_turn": done, "stop_sequence": done, "tool_use": doneWithCalls,
	"max_tokens": cutOff, "refusal": refused, "sensitive": refused,
	"schema_enforcement_failed": cutOff, // Pi asks again, without strict schemas.
}

// messagesReader follows Anthropic's API.
type messagesReader struct {
	*answer
	stopped bool
	// input is what a call has begun with, until a delta follows. Pi takes a call's input from deltas alone.
	input string
}

func newMessagesReader(_ engine.Model, a *answer) reader { return &messagesReader{answer: a} }

func (r *messagesReader) over() bool { return r.stopped }

func (r *messagesReader) before(e event) event {
	if len(r.input) <= len("{}") || gjson.GetBytes(e.data, "type").Str != "content_block_stop" {
		return event{}
	}
	delta := object{"type": "input_json_delta", "partial_json": r.input}
	return event{data: encode(object{"type": "content_block_delta", "index": gjson.GetBytes(e.data, "index").Int(), "delta": delta})}
}

func (r *messagesReader) read(e event) (_ event, pieces []piece, _ *failure) {
	data := gjson.ParseBytes(e.data)
	block := data.Get("index").Raw
	switch e.name = cmp.Or(data.Get("type").Str, e.name); e.name { // Clients go by the name, which some servers leave out.
	case "message_start":
		r.readUsage(data.Get("message.usage"))
	case "content_block_start":
		if data.Get("content_block.type").Str == "tool_use" {
			r.calls++
			e.data = []byte(setRaw(mendName(data.Raw, "content_block.name"), "content_block.input", "{}"))
		}
		r.input = data.Get("content_block.input").Raw
		r.say(data.Get("content_block.text").Str)
		pieces = append(pieceAt(data, "content_block.text", block), pieceAt(data, "content_block.thinking", block)...)
	case "content_block_delta":
		if data.Get("delta.partial_json").Str != "" {
			r.input = ""
		}
		r.say(data.Get("delta.text").Str)
		for _, path := range []string{"delta.text", "delta.thinking", "delta.partial_json"} {
			pieces = append(pieces, pieceAt(data, path, block)...)
		}
	case "message_delta":
		r.readUsage(data.Get("usage"))
		word := data.Get("delta.stop_reason").Str
		if word == "model_context_window_exceeded" { // Pi knows only the other word.
			word = "max_tokens"
			e.data = []byte(set(data.Raw, "delta.stop_reason", word))
		}
		if word != "" {
			r.answer.end(word, messagesEndings)
		}
	case "message_stop":
		r.stopped, e.data = true, nil
	}
	return e, pieces, nil
}

// readUsage keeps the counts that an event does not repeat.
func (r *messagesReader) readUsage(usage gjson.Result) {
	for field, count := range map[string]*int64{
		"input_tokens": &r.usage.InputTokens, "output_tokens": &r.usage.OutputTokens,
		"cache_read_input_tokens": &r.usage.CacheReadTokens, "cache_creation_input_tokens": &r.usage.CacheWriteTokens,
	} {
		*count = cmp.Or(usage.Get(field).Int(), *count)
	}
}

func (*messagesReader) end() []event {
	return []event{{"message_stop", []byte(`{"type":"message_stop"}`)}}
}
