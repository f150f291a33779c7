package relay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

var responsesEndings = map[string]ending{"completed": done, "max_output_tokens": cutOff, "refusal": refused, "content_filter": refused}

// responsesReader follows OpenAI's Responses API.
type responsesReader struct {
	*answer
	// wholeAt and wholeIDs have the places and the ids of the items that have come whole, and itemBytes their size.
	wholeAt   []int64
	wholeIDs  []string
	itemBytes int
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
	case "response.output_item.added":
		e.data = []byte(mendName(data.Raw, "item.name"))
	case "response.output_item.done":
		index := int64(len(r.wholeAt))
		if given := data.Get("output_index"); given.Exists() {
			index = given.Int()
		}
		r.readItem(index, data.Get("item"))
		e.data = []byte(mendName(data.Raw, "item.name"))
	case "response.completed", "response.incomplete", "response.failed":
		r.readUsage(data.Get("response.usage"))
		if kind == "response.failed" || data.Get("response.status").Str == "failed" {
			return event{}, nil, judgeEvent(data.Get("response.error"))
		}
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
func (r *responsesReader) readItem(index int64, item gjson.Result) {
	r.wholeAt, r.wholeIDs = append(r.wholeAt, index), append(r.wholeIDs, idOf(item))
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

func idOf(item gjson.Result) string { return cmp.Or(item.Get("call_id").Str, item.Get("id").Str) }

func (r *responsesReader) readUsage(usage gjson.Result) {
	r.usage = openAIUsage(usage.Get("input_tokens").Int(), usage.Get("output_tokens").Int(),
		usage.Get("input_tokens_details.cached_tokens").Int(), usage.Get("input_tokens_details.cache_write_tokens").Int())
}

// end gives an event to each item that only the last event has.
func (r *responsesReader) end() (closing []event) {
	const kind = "response.output_item.done"
	for index, item := range gjson.GetBytes(r.last.data, "response.output").Array() {
		if slices.Contains(r.wholeAt, int64(index)) || idOf(item) != "" && slices.Contains(r.wholeIDs, idOf(item)) {
			continue
		}
		r.readItem(int64(index), item)
		data := setRaw(string(encode(object{"type": kind, "output_index": index})), "item", mendName(item.Raw, "name"))
		closing = append(closing, event{kind, []byte(data)})
	}
	return append(closing, r.last)
}
