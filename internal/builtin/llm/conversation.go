package llm

import (
	"encoding/json"
	"strings"

	"github.com/piloop/piloop/pkg/engine"
)

// Role says whose a message is.
type Role string

// The roles. A System message announces a change to the instructions or the tools.
const (
	System     Role = "system"
	User       Role = "user"
	Assistant  Role = "assistant"
	ToolResult Role = "tool"
)

// Message is one step of a conversation. Its encoding is a stored format.
type Message struct {
	Role Role `json:"role"`
	// Text is the content for any role but Assistant.
	Text string `json:"text,omitempty"`

	// Parts are what an Assistant has written, and Author its API and model.
	Parts  []Part `json:"parts,omitempty"`
	Author string `json:"author,omitempty"`
	// Tokens is the size of the context with this message, as the provider has counted it.
	Tokens int64 `json:"tokens,omitempty"`
	// Binding is a checksum of the context that the message's thinking is valid in.
	Binding uint32 `json:"binding,omitempty"`

	// UseID identifies the Call that a ToolResult answers.
	UseID  string `json:"useID,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Images belong to a ToolResult.
	Images []engine.Image `json:"images,omitempty"`

	// Added and Removed are the changes to the tools that a System message announces.
	Added   []Tool   `json:"-"`
	Removed []string `json:"-"`
}

// Part is thinking, a call or else text.
type Part struct {
	Thinking bool   `json:"thinking,omitempty"`
	Text     string `json:"text,omitempty"`
	Call     *Call  `json:"call,omitempty"`
	// Native is opaque data that must be sent back to the model that wrote it, and to no other.
	Native json.RawMessage `json:"native,omitempty"`
}

// Call is a use of a tool.
type Call struct {
	// UseID is the id of the agent.tool_use event. ID is the model's own, which may be neither set nor unique.
	UseID string `json:"useID"`
	ID    string `json:"id"`
	Name  string `json:"name"`
	// Input is as the model has written it, and perhaps not JSON.
	Input string `json:"input"`
}

// Tool describes a tool to a model.
type Tool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Schema is JSON, as text, since the order of its properties is the order in which models write them.
	Schema string `json:"schema"`
}

// Calls returns an Assistant's calls, in order.
func (m Message) Calls() []*Call {
	var calls []*Call
	for _, part := range m.Parts {
		if part.Call != nil {
			calls = append(calls, part.Call)
		}
	}
	return calls
}

// AnswerText returns an Assistant's text.
func (m Message) AnswerText() string { return m.join(false) }

// ThinkingText returns an Assistant's thinking.
func (m Message) ThinkingText() string { return m.join(true) }

func (m Message) join(thinking bool) string {
	var texts []string
	for _, part := range m.Parts {
		if part.Thinking == thinking && part.Text != "" {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, engine.ParagraphBreak)
}

// Object returns the input as a JSON object, which is all that events and providers take.
func (c *Call) Object() json.RawMessage {
	input := strings.TrimSpace(c.Input)
	switch {
	case input == "":
		return json.RawMessage("{}")
	case input[0] == '{' && json.Valid([]byte(input)):
		return json.RawMessage(input)
	}
	wrapped, _ := json.Marshal(map[string]string{"unparsed": c.Input}) // Strings always encode.
	return wrapped
}

// imagesCaption goes with the images of results, in an API where only the user can show any.
const imagesCaption = "These are the images of the results above."

// callNames maps each call's UseID to the name of its tool.
func callNames(messages []Message) map[string]string {
	names := map[string]string{}
	for _, message := range messages {
		for _, call := range message.Calls() {
			names[call.UseID] = engine.FitToolName(call.Name)
		}
	}
	return names
}

// callIDs gives each call an id that the provider takes: the model's own if it is usable, because
// some models depend on its form, and otherwise the UseID.
type callIDs struct {
	author string
	byUse  map[string]string
	taken  map[string]bool
}

func newCallIDs(author string) callIDs {
	return callIDs{author: author, byUse: map[string]string{}, taken: map[string]bool{"": true}}
}

func (c callIDs) assign(message Message, call *Call) string {
	id := call.ID
	if message.Author != c.author || c.taken[id] {
		id = call.UseID
	}
	c.byUse[call.UseID] = id
	c.taken[id] = true
	return id
}
