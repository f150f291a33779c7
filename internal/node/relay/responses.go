package relay

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

var responsesStopReasons = map[string]stopReason{
	"completed": done, "max_output_tokens": cutOff, "refusal": refused, "content_filter": refused,
}

// responsesReader follows OpenAI's Responses API.
type responsesReader struct {
	*answer
	// doneIndexes, doneIDs and doneBytes describe the items that have come complete.
	doneIndexes []int64
	doneIDs     []string
	doneBytes   int
	// last is the event that ends the answer.
	last event
}

func newResponsesReader(_ engine.Model, a *answer) reader { return &responsesReader{answer: a} }

func (r *responsesReader) sawLastEvent() bool { return r.last.data != nil }

func (r *responsesReader) read(e event) (event, []piece, *failure) {
	if string(e.data) == doneMark {
		return event{}, nil, nil
	}
	data := gjson.ParseBytes(e.data)
	kind := data.Get("type").Str
	switch kind {
	case "response.output_item.added":
		e.data = []byte(normaliseToolName(data.Raw, "item.name"))
	case "response.output_item.done":
		index := int64(len(r.doneIndexes))
		if given := data.Get("output_index"); given.Exists() {
			index = given.Int()
		}
		r.readItem(index, data.Get("item"))
		e.data = []byte(normaliseToolName(data.Raw, "item.name"))
	case "response.completed", "response.incomplete", "response.failed":
		return event{}, nil, r.readLastEvent(e, kind)
	}
	if strings.HasSuffix(kind, ".delta") {
		return e, pieceAt(data, "delta", kind+data.Get("output_index").Raw), nil
	}
	return e, nil, nil
}

// readLastEvent keeps the event for finish. Servers give the status in the event's type, in the response, or in both.
func (r *responsesReader) readLastEvent(e event, kind string) *failure {
	response := gjson.GetBytes(e.data, "response")
	r.readUsage(response.Get("usage"))
	status := response.Get("status").Str
	switch {
	case kind == "response.failed" || status == "failed":
		return classifyEvent(response.Get("error"))
	case kind == "response.incomplete" || status == "incomplete":
		r.setStopReason(cmp.Or(response.Get("incomplete_details.reason").Str, "max_output_tokens"), responsesStopReasons)
	default:
		r.setStopReason("completed", responsesStopReasons)
	}
	r.last = e
	return nil
}

// readItem takes the answer from complete items, as the engines do.
func (r *responsesReader) readItem(index int64, item gjson.Result) {
	r.doneIndexes = append(r.doneIndexes, index)
	r.doneIDs = append(r.doneIDs, idOf(item))
	r.doneBytes += len(item.Get("content").Raw) + len(item.Get("summary").Raw) + len(item.Get("arguments").Raw)
	r.bytes = max(r.bytes, r.doneBytes) // The item's deltas have been counted, if there were any.
	switch item.Get("type").Str {
	case "function_call", "custom_tool_call":
		r.calls++
	case "message":
		for _, content := range item.Get("content").Array() {
			r.addText(content.Get("text").Str + content.Get("refusal").Str)
			if content.Get("refusal").Str != "" {
				r.setStopReason("refusal", responsesStopReasons)
			}
		}
	}
}

func idOf(item gjson.Result) string { return cmp.Or(item.Get("call_id").Str, item.Get("id").Str) }

func (r *responsesReader) readUsage(usage gjson.Result) {
	r.usage = openAIUsage(usage.Get("input_tokens").Int(), usage.Get("output_tokens").Int(),
		usage.Get("input_tokens_details.cached_tokens").Int(), usage.Get("input_tokens_details.cache_write_tokens").Int())
}

// finish adds an event for each item that only the last event has.
func (r *responsesReader) finish() []event {
	const kind = "response.output_item.done"
	var closing []event
	for index, item := range gjson.GetBytes(r.last.data, "response.output").Array() {
		id := idOf(item)
		if slices.Contains(r.doneIndexes, int64(index)) || (id != "" && slices.Contains(r.doneIDs, id)) {
			continue
		}
		r.readItem(int64(index), item)
		data := string(encode(object{"type": kind, "output_index": index}))
		data = setRaw(data, "item", normaliseToolName(item.Raw, "name"))
		closing = append(closing, event{name: kind, data: []byte(data)})
	}
	return append(closing, r.last)
}
