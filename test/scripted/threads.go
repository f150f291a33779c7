package scripted

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"
)

// thread is a request with its answer, as Anthropic keeps them so that the next need send only what is new.
type thread string

var marker = regexp.MustCompile(`,"cache_control":\{[^}]*\}`)

func (r *Request) replyID() string { return fmt.Sprint("msg_", r.number) }

// resumeThread completes a request that continues a thread, or returns why it cannot.
func (m *Model) resumeThread(request *Request) (refusal string) {
	if request.field("thread.type").Str != "continue" {
		return ""
	}
	id := request.field("thread.previous_message_id").Str
	whole := string(m.threads[id])
	if whole == "" {
		return "the thread is not found, or has been continued"
	}
	delete(m.threads, id)
	for _, message := range request.field("messages").Array() {
		whole, _ = sjson.SetRaw(whole, "messages.-1", message.Raw)
	}
	request.read(whole)
	return ""
}

func (m *Model) keepThread(request *Request, reply Reply) {
	if !request.field("thread").Exists() {
		return
	}
	var content []object
	if reply.Thinking != "" {
		content = append(content, object{"type": "thinking", "thinking": reply.Thinking, "signature": request.signature()})
	}
	if len(reply.Chunks) > 0 {
		content = append(content, object{"type": "text", "text": strings.Join(reply.Chunks, "")})
	}
	for i, call := range reply.Calls {
		content = append(content, object{"type": "tool_use", "id": call.id(request, i), "name": call.Name, "input": call.Arguments})
	}
	whole, _ := sjson.Set(request.whole, "messages.-1", object{"role": "assistant", "content": content})
	// A marker within the messages holds for its own request alone.
	whole, _ = sjson.SetRaw(whole, "messages", marker.ReplaceAllString(gjson.Get(whole, "messages").Raw, ""))
	m.threads[request.replyID()] = thread(whole)
}
