package scripted

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
)

type object = map[string]any

var dialects = map[string]func(*stream){
	engine.OpenAICompletions:  (*stream).completions,
	engine.OpenAIResponses:    (*stream).responses,
	engine.AnthropicMessages:  (*stream).messages,
	engine.GoogleGenerativeAI: (*stream).gemini,
}

// stream writes one reply as server-sent events.
type stream struct {
	w       http.ResponseWriter
	r       *http.Request
	request *Request
	Reply
}

func (s *stream) send(kind string, event object) {
	if kind != "" {
		event["type"] = kind
		fmt.Fprintf(s.w, "event: %s\n", kind)
	}
	fmt.Fprintf(s.w, "data: %s\n\n", encode(event))
	_ = http.NewResponseController(s.w).Flush()
}

func (s *stream) hold() {
	if s.Hold != nil {
		select {
		case <-s.Hold:
		case <-s.r.Context().Done():
		}
	}
}

// ending picks the dialect's word for why the reply ends.
func (s *stream) ending(done, calls, cutOff string) string {
	switch {
	case s.CutOff:
		return cutOff
	case len(s.Calls) > 0:
		return calls
	}
	return done
}

func (c Call) id(request *Request, index int) string {
	if request.real() {
		return cmp.Or(c.ID, fmt.Sprintf("c%06dn%d", request.number, index))
	}
	return cmp.Or(c.ID, fmt.Sprint("call_", index))
}

func (s *stream) verbatim() {
	for _, data := range s.Events {
		if kind := gjson.Get(data, "type").Str; kind != "" {
			fmt.Fprintf(s.w, "event: %s\n", kind)
		}
		fmt.Fprintf(s.w, "data: %s\n\n", data)
		_ = http.NewResponseController(s.w).Flush()
	}
}

func encode(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (s *stream) completions() {
	delta := func(delta object) { s.send("", object{"choices": []object{{"index": 0, "delta": delta}}}) }
	if mistral.MatchString(s.request.Model) && s.Thinking != "" {
		delta(object{
			"role": "assistant", "content": []object{{"type": "thinking", "thinking": []object{{"type": "text", "text": s.Thinking}}}},
		})
	} else {
		delta(object{"role": "assistant", "reasoning_content": s.Thinking})
	}
	for i, chunk := range s.Chunks {
		if s.Before != nil {
			s.Before(i)
		}
		delta(object{"content": chunk})
	}
	s.hold()
	for i, call := range s.Calls {
		delta(object{"tool_calls": []object{{
			"index": i, "id": call.id(s.request, i), "type": "function", "function": object{
				"name": call.Name, "arguments": encode(call.Arguments),
			},
		}}})
	}
	last := object{"choices": []object{{"index": 0, "delta": object{}, "finish_reason": s.ending("stop", "tool_calls", "length")}}}
	if usage := s.request.Usage; !s.Uncounted {
		last["usage"] = object{
			"prompt_tokens": usage.TotalInput(), "completion_tokens": OutputTokens,
			"prompt_tokens_details": object{"cached_tokens": usage.CacheReadTokens, "cache_write_tokens": usage.CacheWriteTokens},
		}
	}
	s.send("", last)
	fmt.Fprint(s.w, "data: [DONE]\n\n")
}

func (s *stream) responses() {
	index := 0
	item := func(empty, full object, between func()) {
		s.send("response.output_item.added", object{"output_index": index, "item": empty})
		between()
		s.send("response.output_item.done", object{"output_index": index, "item": full})
		index++
	}
	s.send("response.created", object{"response": object{"id": "resp_1"}})
	if s.Thinking != "" {
		thought := object{"type": "reasoning", "id": "rs_1", "encrypted_content": "sealed", "summary": []object{
			{"type": "summary_text", "text": s.Thinking},
		}}
		item(object{"type": "reasoning", "id": "rs_1"}, thought, func() {})
	}
	if len(s.Chunks) > 0 {
		message := func(content ...object) object {
			return object{"type": "message", "id": "msg_1", "role": "assistant", "content": content}
		}
		item(message(), message(object{"type": "output_text", "text": strings.Join(s.Chunks, "")}), func() {
			for _, chunk := range s.Chunks {
				s.send("response.output_text.delta", object{"output_index": index, "delta": chunk})
			}
		})
	}
	s.hold()
	for i, call := range s.Calls {
		whole := object{"type": "function_call", "id": fmt.Sprint("fc_", i), "call_id": call.id(s.request, i),
			"name": call.Name, "arguments": encode(call.Arguments)}
		item(whole, whole, func() {})
	}
	status := s.ending("completed", "completed", "incomplete")
	s.send("response."+status, object{"response": object{
		"id": "resp_1", "status": status, "incomplete_details": object{"reason": s.ending("", "", "max_output_tokens")},
		"usage": object{
			"input_tokens": s.request.Usage.TotalInput(), "output_tokens": OutputTokens,
			"input_tokens_details": object{"cached_tokens": s.request.Usage.CacheReadTokens},
		},
	}})
}

func (s *stream) messages() {
	index := 0
	block := func(start object, deltas ...object) {
		s.send("content_block_start", object{"index": index, "content_block": start})
		for _, delta := range deltas {
			s.send("content_block_delta", object{"index": index, "delta": delta})
		}
		s.send("content_block_stop", object{"index": index})
		index++
	}
	usage := s.request.Usage
	s.send("message_start", object{"message": object{
		"id": s.request.replyID(), "type": "message", "role": "assistant", "model": s.request.Model, "content": []object{},
		"usage": object{
			"input_tokens": usage.InputTokens, "output_tokens": 1,
			"cache_read_input_tokens": usage.CacheReadTokens, "cache_creation_input_tokens": usage.CacheWriteTokens,
		},
	}})
	if s.Thinking != "" {
		block(object{"type": "thinking", "thinking": ""},
			object{"type": "thinking_delta", "thinking": s.Thinking}, object{"type": "signature_delta", "signature": s.request.signature()})
	}
	var deltas []object
	for _, chunk := range s.Chunks {
		deltas = append(deltas, object{"type": "text_delta", "text": chunk})
	}
	if deltas != nil {
		block(object{"type": "text", "text": ""}, deltas...)
	}
	s.hold()
	for i, call := range s.Calls {
		block(object{"type": "tool_use", "id": call.id(s.request, i), "name": call.Name, "input": object{}},
			object{"type": "input_json_delta", "partial_json": encode(call.Arguments)})
	}
	s.send("message_delta", object{
		"delta": object{"stop_reason": s.ending("end_turn", "tool_use", "max_tokens")}, "usage": object{"output_tokens": OutputTokens},
	})
	s.send("message_stop", object{})
}

// thoughtSignature is in base64, as Google's are.
const thoughtSignature = "c2lnbmVk"

func (s *stream) gemini() {
	candidate := func(parts ...object) object {
		return object{"content": object{"role": "model", "parts": parts}}
	}
	send := func(part object) { s.send("", object{"candidates": []object{candidate(part)}}) }
	if s.Thinking != "" {
		send(object{"text": s.Thinking, "thought": true})
	}
	for _, chunk := range s.Chunks {
		send(object{"text": chunk})
	}
	s.hold()
	for i, call := range s.Calls {
		part := object{"functionCall": object{"id": call.id(s.request, i), "name": call.Name, "args": call.Arguments}}
		if i == 0 {
			part["thoughtSignature"] = thoughtSignature
		}
		send(part)
	}
	last := candidate(object{"text": ""})
	usage := s.request.Usage
	last["finishReason"] = s.ending("STOP", "STOP", "MAX_TOKENS")
	s.send("", object{"candidates": []object{last}, "usageMetadata": object{
		"promptTokenCount": usage.TotalInput(), "cachedContentTokenCount": usage.CacheReadTokens,
		"candidatesTokenCount": OutputTokens, "totalTokenCount": usage.TotalInput() + OutputTokens,
	}})
}
