package relay

import (
	"cmp"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

var messagesStopReasons = map[string]stopReason{
	"end_turn": done, "stop_sequence": done, "tool_use": doneWithCalls,
	"max_tokens": cutOff, "refusal": refused, "sensitive": refused,
	"schema_enforcement_failed": cutOff, // Pi asks again, without strict schemas.
}

// messagesReader follows Anthropic's API.
type messagesReader struct {
	*answer
	stopped bool
	// initialInput is the input with which a call has begun, until a delta follows.
	// Pi takes a call's input from deltas alone.
	initialInput string
}

func newMessagesReader(_ engine.Model, a *answer) reader { return &messagesReader{answer: a} }

func (r *messagesReader) sawLastEvent() bool { return r.stopped }

func (r *messagesReader) missingBefore(e event) (event, bool) {
	if len(r.initialInput) <= len("{}") || gjson.GetBytes(e.data, "type").Str != "content_block_stop" {
		return event{}, false
	}
	return event{data: encode(object{
		"type":  "content_block_delta",
		"index": gjson.GetBytes(e.data, "index").Int(),
		"delta": object{"type": "input_json_delta", "partial_json": r.initialInput},
	})}, true
}

func (r *messagesReader) read(e event) (event, []piece, *failure) {
	data := gjson.ParseBytes(e.data)
	block := data.Get("index").Raw
	e.name = cmp.Or(data.Get("type").Str, e.name) // Clients go by the name, which some servers leave out.
	var pieces []piece
	switch e.name {
	case "message_start":
		r.readUsage(data.Get("message.usage"))
	case "content_block_start":
		if data.Get("content_block.type").Str == "tool_use" {
			r.calls++
			normalised := normaliseToolName(data.Raw, "content_block.name")
			e.data = []byte(setRaw(normalised, "content_block.input", "{}"))
		}
		r.initialInput = data.Get("content_block.input").Raw
		r.addText(data.Get("content_block.text").Str)
		pieces = append(pieceAt(data, "content_block.text", block), pieceAt(data, "content_block.thinking", block)...)
	case "content_block_delta":
		if data.Get("delta.partial_json").Str != "" {
			r.initialInput = ""
		}
		r.addText(data.Get("delta.text").Str)
		for _, path := range []string{"delta.text", "delta.thinking", "delta.partial_json"} {
			pieces = append(pieces, pieceAt(data, path, block)...)
		}
	case "message_delta":
		r.readUsage(data.Get("usage"))
		raw := data.Get("delta.stop_reason").Str
		if raw == "model_context_window_exceeded" { // Pi knows only the other word.
			raw = "max_tokens"
			e.data = []byte(set(data.Raw, "delta.stop_reason", raw))
		}
		if raw != "" {
			r.setStopReason(raw, messagesStopReasons)
		}
	case "message_stop":
		r.stopped = true
		e.data = nil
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

func (*messagesReader) finish() []event {
	return []event{{name: "message_stop", data: []byte(`{"type":"message_stop"}`)}}
}
