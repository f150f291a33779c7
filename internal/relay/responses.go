package relay

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

var responsesEndings = map[string]ending{"completed": done, "max_output_tokens": cutOff, "refusal": refused, "content_filter": refused}

// responsesReader follows OpenAI's Responses API.
type responsesReader struct {
	*answer
	// items counts those that have come whole, and itemBytes their size.
	items, itemBytes int
	// last is the event that ends the answer.
	last event
}

func newResponsesReader(_ engine.Model, a *answer) reader { return &responsesReader{answer: a} }

func (r *responsesReader) over() bool { return r.last.data != nil }

func (r *responsesReader) read(e event) (event, []piece, *failure) {
	if string(e.data) == doneMark {
		return event{}, nil, nil
	}
	data := gjson.ParseBytes(e.data)
	switch kind := data.Get("type").Str; kind {
	case "response.output_item.done":
		r.readItem(data.Get("item"))
	case "response.failed":
		r.readUsage(data.Get("response.usage"))
		return event{}, nil, judgeEvent(data.Get("response.error"))
	case "response.completed", "response.incomplete":
		r.readUsage(data.Get("response.usage"))
		word := "completed"
		if kind == "response.incomplete" || data.Get("response.status").Str == "incomplete" {
			word = cmp.Or(data.Get("response.incomplete_details.reason").Str, "max_output_tokens")
		}
		r.answer.end(word, responsesEndings)
		r.last = e
		return event{}, nil, nil
	default:
		if strings.HasSuffix(kind, ".delta") {
			return e, pieceAt(data, "delta", kind+data.Get("output_index").Raw), nil
		}
	}
	return e, nil, nil
}

// readItem takes the answer from whole items, as the engines do.
func (r *responsesReader) readItem(item gjson.Result) {
	r.items++
	r.itemBytes += len(item.Get("content").Raw) + len(item.Get("summary").Raw) + len(item.Get("arguments").Raw)
	r.bytes = max(r.bytes, r.itemBytes) // Its deltas have been counted, if there were any.
	switch item.Get("type").Str {
	case "function_call", "custom_tool_call":
		r.calls++
	case "message":
		for _, content := range item.Get("content").Array() {
			r.say(content.Get("text").Str + content.Get("refusal").Str)
			if content.Get("refusal").Str != "" {
				r.answer.end("refusal", responsesEndings)
			}
		}
	}
}

func (r *responsesReader) readUsage(usage gjson.Result) {
	r.usage = openAIUsage(usage.Get("input_tokens").Int(), usage.Get("output_tokens").Int(),
		usage.Get("input_tokens_details.cached_tokens").Int(), usage.Get("input_tokens_details.cache_write_tokens").Int())
}

// end gives an event to each item that only the last event has.
func (r *responsesReader) end() (closing []event) {
	output := gjson.GetBytes(r.last.data, "response.output").Array()
	for index := r.items; index < len(output); index++ {
		r.readItem(output[index])
		const kind = "response.output_item.done"
		closing = append(closing, event{kind, []byte(setRaw(string(encode(object{"type": kind, "output_index": index})), "item", output[index].Raw))})
	}
	return append(closing, r.last)
}
