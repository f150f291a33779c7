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

// entry is one item of the stored history: a message, a setup, a summary with the setup of its time, or a withdrawal.
// Its encoding is a stored format.
type entry struct {
	Message *llm.Message `json:"message,omitempty"`
	Setup   *setup       `json:"setup,omitempty"`
	Summary string       `json:"summary,omitempty"`
	// Withdraw shortens the user's messages since the last answer.
	Withdraw bool `json:"withdraw,omitempty"`

	position int64
	// keepsFrom is set for a summary. It is the position of the first message that the summary does not replace.
	keepsFrom int64
}

// history is a Session's conversation: what is stored, and what the model reads of it.
type history struct {
	node         engine.Node
	lastPosition int64
	// unsaved entries are stored with the next events.
	unsaved []events.HistoryEntry

	summary string
	// firstSetup is at the top of the context. currentSetup includes all later changes.
	firstSetup, currentSetup *setup
	steps                    []step
}

// step is a message in the context.
type step struct {
	llm.Message
	position int64
}

func loadHistory(ctx context.Context, node engine.Node) (*history, error) {
	stored, err := node.History(ctx)
	if err != nil {
		return nil, err
	}
	h := &history{node: node}
	for i, row := range stored {
		e := entry{position: row.Position, keepsFrom: row.KeepsFrom}
		gap := i > 0 && e.position != h.lastPosition+1
		if err := json.Unmarshal(row.Body, &e); err != nil || gap {
			return nil, errRefused(fmt.Sprintf("its history in events.db is damaged at entry %d", h.lastPosition+1))
		}
		h.apply(e)
	}
	h.closeOpenCalls()
	return h, nil
}

// closeOpenCalls answers the calls that a crash has left open, because no provider takes a call without its result.
func (h *history) closeOpenCalls() {
	answered := map[string]bool{}
	for _, s := range slices.Backward(h.steps) {
		if s.Role == llm.ToolResult {
			answered[s.UseID] = true
			continue
		}
		for _, call := range s.Calls() {
			if !answered[call.UseID] {
				h.addResult(call, failedResult("The Turn was interrupted. This call may have run in part, in whole or not at all."))
			}
		}
		return
	}
}

func (h *history) apply(e entry) {
	h.lastPosition = e.position
	switch {
	case e.Message != nil:
		h.steps = append(h.steps, step{*e.Message, e.position})
	case e.Withdraw:
		h.applyWithdrawal()
	case e.keepsFrom > 0:
		h.applySummary(e)
	case h.firstSetup == nil:
		h.firstSetup = e.Setup
		h.currentSetup = e.Setup
	default:
		h.steps = append(h.steps, step{e.Setup.changeFrom(h.currentSetup), e.position})
		h.currentSetup = e.Setup
	}
}

func (h *history) applyWithdrawal() {
	for i := len(h.steps) - 1; i >= 0 && h.steps[i].Role != llm.Assistant; i-- {
		if h.steps[i].Role == llm.User {
			h.steps[i].Text = clip.Middle(h.steps[i].Text, withdrawnBytes)
		}
	}
}

func (h *history) applySummary(e entry) {
	h.summary = e.Summary
	h.firstSetup = e.Setup
	h.currentSetup = e.Setup
	h.steps = slices.DeleteFunc(h.steps, func(s step) bool { return s.position < e.keepsFrom || s.Role == llm.System })
	for i := range h.steps {
		h.steps[i].Tokens = 0 // The provider's counts include the steps that are gone.
	}
}

func (h *history) append(e entry) {
	e.position = h.lastPosition + 1
	h.apply(e)
	body, _ := json.Marshal(e) // It is plain data.
	h.unsaved = append(h.unsaved, events.HistoryEntry{Position: e.position, KeepsFrom: e.keepsFrom, Body: body})
}

func (h *history) add(message llm.Message) { h.append(entry{Message: &message}) }

func (h *history) addResult(call *llm.Call, result engine.ToolResult) {
	h.add(llm.Message{Role: llm.ToolResult, UseID: call.UseID, Text: result.Text, Images: result.Images, Failed: result.Failed})
}

// withdrawInput keeps a prompt that cannot be made to fit from failing each later Turn too.
func (h *history) withdrawInput() { h.append(entry{Withdraw: true}) }

// updateSetup adds a change at the end, and not at the top, so that the provider's cache stays valid.
func (h *history) updateSetup(s *setup) {
	if h.currentSetup == nil || !s.equal(h.currentSetup) {
		h.append(entry{Setup: s})
	}
}

// replaceBySummary takes the first steps out of the context. They stay in the log.
func (h *history) replaceBySummary(steps int, summary string) {
	keepsFrom := h.lastPosition + 1
	if steps < len(h.steps) {
		keepsFrom = h.steps[steps].position
	}
	h.append(entry{Summary: summary, Setup: h.currentSetup, keepsFrom: keepsFrom})
}

// commit stores the events together with what has been added.
func (h *history) commit(batch ...events.Event) error {
	if len(batch) == 0 && len(h.unsaved) == 0 {
		return nil
	}
	if err := h.node.AppendHistory(h.unsaved, batch...); err != nil {
		return err
	}
	h.unsaved = nil
	return nil
}

// messages returns the context, as the model is to read it.
func (h *history) messages() []llm.Message {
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
func (h *history) tokens() int64 {
	var sum int64
	for _, s := range slices.Backward(h.steps) {
		if s.Tokens > 0 {
			return sum + s.Tokens
		}
		sum += s.estimate()
	}
	otherBytes := len(h.summary) + len(h.firstSetup.prompt()) + len(fmt.Sprint(h.currentSetup.Tools))
	return sum + int64(otherBytes)/engine.BytesPerToken
}

func (s step) estimate() int64 {
	size := len(s.Text)
	for _, part := range s.Parts {
		size += len(part.Text)
		if part.Call != nil {
			size += len(part.Call.Input)
		}
	}
	return int64(size/engine.BytesPerToken+len(s.Images)*engine.TokensPerImage) + 1
}
