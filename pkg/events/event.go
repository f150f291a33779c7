// Package events is the record of what happened on a node: a SQLite log of each Session's events,
// with a live broadcast of them. Events have the shapes of Claude Managed Agents (CMA).
package events

import (
	"crypto/rand"
	"encoding/json"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
)

// Type says what an event reports.
type Type string

// Stored events.
const (
	UserMessage       Type = "user.message"
	UserInterrupt     Type = "user.interrupt"
	ToolConfirmation  Type = "user.tool_confirmation"
	AgentMessage      Type = "agent.message"
	AgentThinking     Type = "agent.thinking"
	ToolUse           Type = "agent.tool_use"
	ToolResult        Type = "agent.tool_result"
	ContextCompacted  Type = "agent.thread_context_compacted"
	ModelRequestStart Type = "span.model_request_start"
	ModelRequestEnd   Type = "span.model_request_end"
	StatusRunning     Type = "session.status_running"
	StatusIdle        Type = "session.status_idle"
	ContinuityNotice  Type = "session.continuity_notice"
	TurnsLost         Type = "session.turns_lost"
	Notice            Type = "session.notice"
	Verification      Type = "session.verification"
	SubagentStarted   Type = "session.subagent_started"
	SubagentFinished  Type = "session.subagent_finished"
	SessionError      Type = "session.error"
)

// Live events preview a message while the model writes it. They have seq 0 and are never stored.
const (
	PreviewStart Type = "event_start"
	PreviewDelta Type = "event_delta"
)

// Event is the union of all shapes. Its Type says which fields are set.
type Event struct {
	// Seq numbers a Session's stored events from 1, with no gaps but before a session.turns_lost. It must stay the first
	// field: see Record.numbered.
	Seq         int64     `json:"seq"`
	ID          string    `json:"id"`
	Type        Type      `json:"type"`
	Turn        string    `json:"turn"`
	ProcessedAt time.Time `json:"processed_at"`

	Content []Block `json:"content,omitzero"`
	// Truncated says that Content is less than what the model was given.
	Truncated bool `json:"truncated,omitempty"`

	// Follows is the seq of the event before a session.turns_lost.
	Follows *int64 `json:"follows,omitempty"`

	// SteeredBy names the Turn that a user.message has come from, if it was delivered into another Turn.
	SteeredBy string `json:"steered_by,omitempty"`

	// Permission is Ask for a call that waits for a user.tool_confirmation, whose Result is allow or deny.
	Permission  string `json:"evaluated_permission,omitempty"`
	Result      string `json:"result,omitempty"`
	DenyMessage string `json:"deny_message,omitempty"`

	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	ToolUseID string          `json:"tool_use_id,omitempty"`
	IsError   *bool           `json:"is_error,omitempty"`

	// WaitsFor is the id of the call that must have its result before this call starts.
	WaitsFor string `json:"waits_for,omitempty"`
	// StartedAt and EndedAt say when a tool or verify really ran. A result is stored only after those of earlier calls.
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// StoppedBy is the reason of the Turn's end, if that has come before the result. With EndedAt, the tool itself had ended.
	StoppedBy string `json:"stopped_by,omitempty"`

	ModelRequestStartID string `json:"model_request_start_id,omitempty"`
	ModelUsage          *Usage `json:"model_usage,omitempty"`
	// CostUSD is set if the model has prices.
	CostUSD *float64 `json:"cost_usd,omitempty"`

	Error       *Error          `json:"error,omitempty"`
	StopReason  *StopReason     `json:"stop_reason,omitempty"`
	StopDetails json.RawMessage `json:"stop_details,omitempty"`

	Subagent *Subagent `json:"subagent,omitempty"`

	Preview *Preview `json:"event,omitempty"`
	EventID string   `json:"event_id,omitempty"`
	Delta   *Delta   `json:"delta,omitempty"`
}

// Ask is the Permission of a call that needs the user's decision.
const Ask = "ask"

// Block is a piece of text in an event's content.
type Block struct {
	Type string `json:"type"`
	Text string `json:"text"`
}

// Usage counts tokens. InputTokens leaves out those read from or written to the cache.
type Usage struct {
	InputTokens      int64 `json:"input_tokens"`
	OutputTokens     int64 `json:"output_tokens"`
	CacheReadTokens  int64 `json:"cache_read_input_tokens"`
	CacheWriteTokens int64 `json:"cache_creation_input_tokens"`
	// Estimated says that some of them were not counted by the provider.
	Estimated bool `json:"estimated,omitempty"`
}

// Plus returns the sum.
func (u Usage) Plus(more Usage) Usage {
	return Usage{
		InputTokens: u.InputTokens + more.InputTokens, OutputTokens: u.OutputTokens + more.OutputTokens,
		CacheReadTokens: u.CacheReadTokens + more.CacheReadTokens, CacheWriteTokens: u.CacheWriteTokens + more.CacheWriteTokens,
		Estimated: u.Estimated || more.Estimated,
	}
}

// Beyond returns by how much each count exceeds the other's, or zero.
func (u Usage) Beyond(other Usage) Usage {
	return Usage{
		InputTokens:      max(u.InputTokens-other.InputTokens, 0),
		OutputTokens:     max(u.OutputTokens-other.OutputTokens, 0),
		CacheReadTokens:  max(u.CacheReadTokens-other.CacheReadTokens, 0),
		CacheWriteTokens: max(u.CacheWriteTokens-other.CacheWriteTokens, 0),
	}
}

// TotalInput counts every token that the model has read, from its cache or not.
func (u Usage) TotalInput() int64 { return u.InputTokens + u.CacheReadTokens + u.CacheWriteTokens }

// Error is the body of a session.error. Code is our reason. Type is CMA's class of error, or Code where CMA has none.
type Error struct {
	Type        string      `json:"type"`
	Code        string      `json:"code"`
	Message     string      `json:"message"`
	RetryStatus RetryStatus `json:"retry_status"`
}

// RetryStatus says whether the Turn goes on after an error.
type RetryStatus struct {
	Type string `json:"type"`
}

// The values of RetryStatus.
var (
	Retrying  = RetryStatus{"retrying"}
	Exhausted = RetryStatus{"exhausted"}
)

// StopReason says why a Session went idle. Code is our reason. Type is CMA's class of stop, or Code where CMA has none.
type StopReason struct {
	Type string `json:"type"`
	Code string `json:"code"`
}

// Subagent is a child, whose Session and Turn have the same name.
type Subagent struct {
	Session   string `json:"session"`
	Agent     string `json:"agent"`
	ToolUseID string `json:"tool_use_id"`
	// Task is the beginning of its prompt.
	Task string `json:"task,omitempty"`

	// Code is the reason for which it has finished, and Usage all that it has spent.
	Code  string `json:"code,omitempty"`
	Usage Totals `json:"usage,omitzero"`
	// Patches are the files in the parent's work directory that hold its changes.
	Patches []string `json:"patches,omitempty"`
}

// Preview announces the stored event that the following deltas lead up to.
type Preview struct {
	ID   string `json:"id"`
	Type Type   `json:"type"`
}

// Delta is the next piece of a previewed message.
type Delta struct {
	Type    string `json:"type"`
	Index   int    `json:"index"`
	Content Block  `json:"content"`
}

// Text joins the event's content.
func (e *Event) Text() string {
	var text strings.Builder
	for _, block := range e.Content {
		text.WriteString(block.Text)
	}
	return text.String()
}

// Arguments returns a call's input for people to read.
func (e *Event) Arguments() string {
	return strings.NewReplacer(`\\`, `\\`, `\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(string(e.Input))
}

// Failed reports whether a tool result or a model request ended in an error.
func (e *Event) Failed() bool { return e.IsError != nil && *e.IsError }

// NewID returns an id that no other event has.
func NewID() string { return "sevt_" + rand.Text() }

// New returns an event of a type that needs no further field.
func New(kind Type) Event {
	return Event{ID: NewID(), Type: kind, ProcessedAt: time.Now().UTC()}
}

// NewText returns an event whose content is the text.
func NewText(kind Type, text string) Event {
	event := New(kind)
	event.Content = []Block{{Type: "text", Text: text}}
	return event
}

// NewToolUse returns a call of a tool. The input is a JSON object.
func NewToolUse(name string, input json.RawMessage) Event {
	event := New(ToolUse)
	event.Name = name
	event.Input = input
	return event
}

// NewToolResult returns the answer to the agent.tool_use with the id useID.
func NewToolResult(useID, text string, failed bool) Event {
	event := NewText(ToolResult, text)
	event.ToolUseID = useID
	event.IsError = &failed
	return event
}

// NewToolConfirmation returns the user's decision on the agent.tool_use with the id useID.
func NewToolConfirmation(useID string, allowed bool, message string) Event {
	event := New(ToolConfirmation)
	event.ToolUseID = useID
	event.Result = "allow"
	if !allowed {
		event.Result = "deny"
		event.DenyMessage = message
	}
	return event
}

// NewRequestEnd closes the span.model_request_start with the id startID.
func NewRequestEnd(startID string, usage Usage, failed bool) Event {
	event := New(ModelRequestEnd)
	event.ModelRequestStartID = startID
	event.ModelUsage = &usage
	event.IsError = &failed
	return event
}

// NewError returns a session.error.
func NewError(code, message string, retry RetryStatus) Event {
	class := code
	switch code {
	case reason.ModelRequestFailed, reason.ContextOverflow, reason.EmptyAnswer:
		class = "model_request_failed_error"
	case reason.RateLimited:
		class = "model_rate_limited_error"
	}
	event := New(SessionError)
	event.Error = &Error{Type: class, Code: code, Message: message, RetryStatus: retry}
	return event
}

// NewIdle returns the last event of a Turn.
func NewIdle(code string) Event {
	class := code
	switch code {
	case reason.Completed, reason.Cancelled, reason.VerificationFailed:
		class = "end_turn"
	case reason.ModelRequestFailed, reason.ContextOverflow, reason.EmptyAnswer:
		class = "retries_exhausted"
	}
	event := New(StatusIdle)
	event.StopReason = &StopReason{Type: class, Code: code}
	event.StopDetails = json.RawMessage("null") // CMA requires the field.
	return event
}

// NewSubagentStarted reports that a child has been created.
func NewSubagentStarted(child Subagent) Event {
	event := New(SubagentStarted)
	event.Subagent = &child
	return event
}

// NewSubagentFinished closes a session.subagent_started.
func NewSubagentFinished(child Subagent, code string, spent Totals) Event {
	event := New(SubagentFinished)
	child.Code = code
	child.Usage = spent
	event.Subagent = &child
	return event
}

// NewPreviewStart announces the agent.message that will have the id messageID.
func NewPreviewStart(messageID string) Event {
	event := New(PreviewStart)
	event.Preview = &Preview{ID: messageID, Type: AgentMessage}
	return event
}

// NewPreviewDelta returns the next piece of the agent.message that will have the id messageID.
func NewPreviewDelta(messageID, text string) Event {
	event := New(PreviewDelta)
	event.EventID = messageID
	event.Delta = &Delta{Type: "content_delta", Content: Block{Type: "text", Text: text}}
	return event
}
