package scripted

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Request is what the model was sent.
type Request struct {
	Path   string
	Header http.Header
	Body   string
	At     time.Time

	API   string
	Model string
	Key   string
	// Prompt is the last thing that the user said, but for the caption of an image.
	Prompt string
	Tools  []string
	// Images counts those in the conversation.
	Images int

	// Refusal is the rule that the request has broken, if any. Usage is what its answer was billed.
	Refusal string
	Usage   events.Usage

	number int
	// whole is the body with all that its thread has left out.
	whole  string
	blocks []block
}

// block is the smallest part of a request that can be cached: a tool, or a part of a message.
type block struct {
	// message numbers its message from 1, and is 0 for the tools and the system prompt.
	message int
	role    string
	kind    kind
	// id ties a call to its result.
	id string
	gjson.Result
}

type kind int

const (
	text kind = iota
	tool
	thinking
	call
	result
	image
)

var apis = map[string]string{
	"/chat/completions": engine.OpenAICompletions, "/responses": engine.OpenAIResponses,
	"/v1/messages": engine.AnthropicMessages, ":streamGenerateContent": engine.GoogleGenerativeAI,
}

func parse(r *http.Request) (*Request, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	request := &Request{Path: r.URL.Path, Header: r.Header, Body: string(body), At: time.Now()}
	for action, api := range apis {
		if strings.HasSuffix(r.URL.Path, action) {
			request.API = api
		}
	}
	if request.API == "" || !gjson.Valid(request.Body) {
		return nil, errors.New("it has an unknown path, or no JSON")
	}
	inPath, _, _ := strings.Cut(path.Base(r.URL.Path), ":")
	request.Model = cmp.Or(gjson.Get(request.Body, "model").Str, inPath)
	request.Key = cmp.Or(r.Header.Get("X-Api-Key"), r.Header.Get("X-Goog-Api-Key"),
		strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
	request.read(request.Body)
	return request, nil
}

func (r *Request) field(path string) gjson.Result { return gjson.Get(r.whole, path) }

// declaredTools has those at the top, and those that OpenAI lets a conversation add.
func (r *Request) declaredTools() []gjson.Result {
	if r.API == engine.GoogleGenerativeAI {
		return r.field("tools.0.functionDeclarations").Array()
	}
	return append(r.field("tools").Array(), r.field(`input.#(type=="additional_tools")#.tools|@flatten`).Array()...)
}

func nameOf(tool gjson.Result) string {
	return cmp.Or(tool.Get("name").Str, tool.Get("function.name").Str)
}

// read takes the conversation apart.
func (r *Request) read(whole string) {
	r.whole = whole
	r.blocks = nil
	r.Tools = nil
	r.Images = 0
	fields := gjson.Parse(whole).Map()
	for _, declared := range r.declaredTools() {
		if !declared.Get("defer_loading").Bool() {
			r.Tools = append(r.Tools, nameOf(declared))
		}
		r.blocks = append(r.blocks, block{kind: tool, Result: declared})
	}
	system := slices.Concat(fields["system"].Array(), fields["instructions"].Array(), fields["systemInstruction"].Get("parts").Array())
	for _, part := range system {
		r.blocks = append(r.blocks, block{role: "system", Result: part})
	}
	for i, message := range slices.Concat(fields["messages"].Array(), fields["input"].Array(), fields["contents"].Array()) {
		blocks := blocksOf(message, i+1)
		r.blocks = append(r.blocks, blocks...)
		showsImage := slices.ContainsFunc(blocks, func(b block) bool { return b.kind == image })
		for _, b := range blocks {
			r.Images += b.images()
			if b.role == "user" && b.kind == text && !showsImage {
				r.Prompt = cmp.Or(b.text(), r.Prompt)
			}
		}
	}
}

func blocksOf(message gjson.Result, number int) (blocks []block) {
	fields := message.Map()
	role := strings.NewReplacer("model", "assistant", "developer", "system").Replace(fields["role"].Str)
	itemType := fields["type"].Str
	switch {
	case role == "tool":
		return []block{{message: number, role: role, kind: result, id: fields["tool_call_id"].Str, Result: fields["content"]}}
	case strings.HasSuffix(itemType, "_call_output"):
		return []block{{message: number, role: "tool", kind: result, id: fields["call_id"].Str, Result: fields["output"]}}
	case strings.HasSuffix(itemType, "_call"):
		return []block{{message: number, role: "assistant", kind: call, id: fields["call_id"].Str, Result: message}}
	case itemType == "reasoning":
		return []block{{message: number, role: "assistant", kind: thinking, Result: message}}
	}
	for _, part := range slices.Concat(fields["content"].Array(), fields["parts"].Array()) {
		blocks = append(blocks, blockOf(part, number, role))
	}
	for _, each := range fields["tool_calls"].Array() {
		blocks = append(blocks, block{message: number, role: role, kind: call, id: each.Get("id").Str, Result: each})
	}
	return blocks
}

func blockOf(part gjson.Result, number int, role string) block {
	b := block{message: number, role: role, Result: part}
	if !part.IsObject() {
		return b
	}
	partType := part.Get("type").Str
	switch {
	case strings.HasSuffix(partType, "thinking") || part.Get("thought").Bool():
		b.kind = thinking
	case strings.Contains(partType, "image") || part.Get("inlineData").Exists():
		b.kind = image
	case partType == "tool_use":
		b.kind = call
		b.id = part.Get("id").Str
	case partType == "tool_result":
		b.kind = result
		b.id = part.Get("tool_use_id").Str
		b.role = "tool"
	case partType == "tool_addition":
		b.kind = tool
	case part.Get("functionCall").Exists():
		b.kind = call
		b.id = part.Get("functionCall.name").Str
	case part.Get("functionResponse").Exists():
		b.kind = result
		b.id = part.Get("functionResponse.name").Str
		b.role = "tool"
	}
	return b
}

func (b block) text() string {
	if b.Type == gjson.String {
		return b.Str
	}
	return b.Get("text").Str
}

// images counts the block itself, or those within a result.
func (b block) images() (count int) {
	if b.kind == image {
		return 1
	}
	if b.kind != result || b.Type == gjson.String {
		return 0
	}
	for _, part := range slices.Concat(b.Array(), b.Get("content").Array(), b.Get("functionResponse.parts").Array()) {
		if blockOf(part, 0, "").kind == image {
			count++
		}
	}
	return count
}
