package builtin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// withdrawnBytes is what stays of a message that does not fit the model's window.
const withdrawnBytes = 1000

// entry is a step of the stored history: a message, a setup, a summary with the setup of its time, or a withdrawal.
type entry struct {
	Message *llm.Message `json:"message,omitempty"`
	Setup   *setup       `json:"setup,omitempty"`
	Summary string       `json:"summary,omitempty"`
	// Withdraw shortens the user's messages since the last answer.
	Withdraw bool `json:"withdraw,omitempty"`

	position, keeps int64
}

// history is a Session's conversation: what is stored, and what the model reads of it.
type history struct {
	node engine.Node
	last int64
	// unsaved go with the next events.
	unsaved []events.HistoryEntry

	summary string
	// first is the setup at the top of the context, and present that after all changes.
	first, present *setup
	steps          []step
}

// step is a message in the context.
type step struct {
	llm.Message
	position int64
}

func recall(ctx context.Context, node engine.Node) (*history, error) {
	stored, err := node.History(ctx)
	if err != nil {
		return nil, err
	}
	h := &history{node: node}
	for i, each := range stored {
		e := entry{position: each.Position, keeps: each.KeepsFrom}
		if err := json.Unmarshal(each.Body, &e); err != nil || i > 0 && e.position != h.last+1 {
			return nil, errUnresumable(fmt.Errorf("its history in events.db is damaged at entry %d", h.last+1))
		}
		h.apply(e)
	}
	h.closeCalls()
	return h, nil
}

// closeCalls answers those that a crash has left open, since no provider takes a call without its result.
func (h *history) closeCalls() {
	answered := map[string]bool{}
	for _, s := range slices.Backward(h.steps) {
		if answered[s.UseID] = true; s.Role == llm.ToolResult {
			continue
		}
		for _, call := range s.Calls() {
			if !answered[call.UseID] {
				h.add(llm.Message{Role: llm.ToolResult, UseID: call.UseID, Failed: true, Text: "The Turn was interrupted. This call may have run in part, in whole or not at all."})
			}
		}
		return
	}
}

func (h *history) apply(e entry) {
	h.last = e.position
	switch {
	case e.Message != nil:
		h.steps = append(h.steps, step{*e.Message, e.position})
	case e.Withdraw:
		for i := len(h.steps) - 1; i >= 0 && h.steps[i].Role != llm.Assistant; i-- {
			if h.steps[i].Role == llm.User {
				h.steps[i].Text = clip.Middle(h.steps[i].Text, withdrawnBytes)
			}
		}
	case e.keeps > 0:
		h.summary, h.first, h.present = e.Summary, e.Setup, e.Setup
		h.steps = slices.DeleteFunc(h.steps, func(s step) bool { return s.position < e.keeps || s.Role == llm.System })
		for i := range h.steps {
			h.steps[i].Tokens = 0 // They were counted with what is gone.
		}
	case h.first == nil:
		h.first, h.present = e.Setup, e.Setup
	default:
		h.steps, h.present = append(h.steps, step{e.Setup.changeFrom(h.present), e.position}), e.Setup
	}
}

func (h *history) append(e entry) {
	e.position = h.last + 1
	h.apply(e)
	body, _ := json.Marshal(e) // It is plain data.
	h.unsaved = append(h.unsaved, events.HistoryEntry{Position: e.position, KeepsFrom: e.keeps, Body: body})
}

func (h *history) add(message llm.Message) { h.append(entry{Message: &message}) }

// withdrawInput keeps a prompt that cannot be made to fit from failing each later Turn too.
func (h *history) withdrawInput() { h.append(entry{Withdraw: true}) }

// setUp tells of a change at the end, which leaves all that the provider has cached as it is.
func (h *history) setUp(s *setup) {
	if h.present == nil || !s.equal(h.present) {
		h.append(entry{Setup: s})
	}
}

// summarise puts a summary in the place of the first steps. They stay in the log.
func (h *history) summarise(steps int, summary string) {
	keeps := h.last + 1
	if steps < len(h.steps) {
		keeps = h.steps[steps].position
	}
	h.append(entry{Summary: summary, Setup: h.present, keeps: keeps})
}

// commit stores the events together with what has been added.
func (h *history) commit(batch ...events.Event) error {
	if len(batch)+len(h.unsaved) == 0 {
		return nil
	}
	err := h.node.AppendHistory(h.unsaved, batch...)
	if err == nil {
		h.unsaved = nil
	}
	return err
}

func (h *history) context() []llm.Message {
	messages := make([]llm.Message, 0, len(h.steps)+1)
	if h.summary != "" {
		messages = append(messages, llm.Message{Role: llm.User, Text: tagged("summary-of-earlier-conversation", h.summary)})
	}
	for _, s := range h.steps {
		messages = append(messages, s.Message)
	}
	return messages
}

// tokens is the size of the context: the provider's last count, and an estimate of what has come since.
func (h *history) tokens() (sum int64) {
	for _, s := range slices.Backward(h.steps) {
		if s.Tokens > 0 {
			return sum + s.Tokens
		}
		sum += s.estimate()
	}
	return sum + int64(len(h.summary)+len(h.first.prompt())+len(fmt.Sprint(h.present.Tools)))/engine.BytesPerToken
}

func (s step) estimate() int64 {
	size := len(s.Text)
	for _, part := range s.Parts {
		if size += len(part.Text); part.Call != nil {
			size += len(part.Call.Input)
		}
	}
	return int64(size/engine.BytesPerToken+len(s.Images)*engine.TokensPerImage) + 1
}
