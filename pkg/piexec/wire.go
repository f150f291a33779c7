package piexec

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// The shapes that Pi documents in docs/json.md and docs/message-types.md, as far as they matter here.

// header is the first line both of Pi's output and of its conversation file.
type header struct {
	Type      string `json:"type"`
	Version   int    `json:"version"`
	ID        string `json:"id"`
	Timestamp string `json:"timestamp"`
	Cwd       string `json:"cwd"`
}

// Why an assistant message ended.
const (
	stopDone    = "stop"
	stopToolUse = "toolUse"
	stopLength  = "length"
	stopError   = "error"
	stopAborted = "aborted"
)

type assistantMessage struct {
	Content      blocks `json:"content"`
	Usage        *usage `json:"usage"`
	StopReason   string `json:"stopReason"`
	ErrorMessage string `json:"errorMessage"`
}

func (m *assistantMessage) failed() bool {
	return m.StopReason == stopError || m.StopReason == stopAborted
}

func (m *assistantMessage) validate() error {
	switch {
	case m.StopReason == "":
		return errors.New("an assistant message has no stopReason")
	case m.Content == nil:
		return errors.New("an assistant message has no content")
	case m.Usage == nil:
		return errors.New("an assistant message has no usage")
	case m.failed():
		return nil // Its content breaks off anywhere, and is not used.
	}
	return m.Content.validate()
}

type toolResultMessage struct {
	ToolCallID *string `json:"toolCallId"`
	Content    blocks  `json:"content"`
	IsError    *bool   `json:"isError"`
	Usage      *usage  `json:"usage"`
}

func (m *toolResultMessage) validate() error {
	if m.ToolCallID == nil || m.Content == nil || m.IsError == nil {
		return errors.New("a tool result lacks toolCallId, content or isError")
	}
	return m.Content.validate()
}

// result has the types of its images, but not their data.
func (m *toolResultMessage) result() engine.ToolResult {
	result := engine.ToolResult{Text: m.Content.text(), Failed: *m.IsError}
	for _, b := range m.Content {
		if b.Type == "image" {
			result.Images = append(result.Images, engine.Image{MIMEType: b.MimeType})
		}
	}
	return result
}

type block struct {
	Type     string  `json:"type"`
	Text     *string `json:"text"`
	Thinking *string `json:"thinking"`
	MimeType string  `json:"mimeType"`

	// A model may leave a call's id or name empty. Pi then answers the call with an error.
	ID        *string         `json:"id"`
	Name      *string         `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// input returns a call's arguments as an object, which is not always what a model wrote.
func (b block) input() json.RawMessage {
	if bytes.HasPrefix(b.Arguments, []byte("{")) {
		return b.Arguments
	}
	return json.RawMessage(`{"arguments":` + string(b.Arguments) + `}`)
}

type blocks []block

func (all blocks) validate() error {
	for _, b := range all {
		if !b.complete() {
			return fmt.Errorf("a content block of type %q is incomplete", b.Type)
		}
	}
	return nil
}

func (b block) complete() bool {
	switch b.Type {
	case "text":
		return b.Text != nil
	case "thinking":
		return b.Thinking != nil
	case "toolCall":
		return b.ID != nil && b.Name != nil && b.Arguments != nil
	}
	return b.Type != ""
}

func (all blocks) text() string { return all.join("text", func(b block) string { return *b.Text }) }

func (all blocks) thinking() string {
	return all.join("thinking", func(b block) string { return *b.Thinking })
}

// join makes paragraphs of the blocks of one type, which must be complete.
func (all blocks) join(kind string, content func(block) string) string {
	var parts []string
	for _, b := range all {
		if b.Type == kind && content(b) != "" {
			parts = append(parts, content(b))
		}
	}
	return strings.Join(parts, engine.ParagraphBreak)
}

type usage events.Usage

func (u *usage) UnmarshalJSON(data []byte) error {
	// 32 bits are far above any request, and keep sums from overflowing.
	var counts struct {
		Input      *uint32 `json:"input"`
		Output     *uint32 `json:"output"`
		CacheRead  uint32  `json:"cacheRead"`
		CacheWrite uint32  `json:"cacheWrite"`
	}
	if err := json.Unmarshal(data, &counts); err != nil {
		return fmt.Errorf("usage: %w", err)
	}
	if counts.Input == nil || counts.Output == nil {
		return errors.New("usage lacks input or output")
	}
	*u = usage{
		InputTokens: int64(*counts.Input), OutputTokens: int64(*counts.Output),
		CacheReadTokens: int64(counts.CacheRead), CacheWriteTokens: int64(counts.CacheWrite),
	}
	return nil
}
