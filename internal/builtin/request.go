package builtin

import (
	"cmp"
	"context"
	"slices"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// What an answer is asked to leave free in the window, since the size of the context is an estimate and some
// providers refuse a request whose limit would pass the window.
const (
	minMarginTokens = 4096
	marginPercent   = 15
	// minAnswerTokens is asked for however full the context seems.
	minAnswerTokens = 4096
)

// model makes a Turn's model requests, each within a span.
type model struct {
	turn    engine.Turn
	sink    engine.Sink
	history *history
}

// answer has the model go on with the conversation, and stores what it says.
func (m model) answer(ctx context.Context) (llm.Reply, error) {
	h, declared := m.history, m.turn.Model
	request := llm.Request{
		Model: declared, Thinking: m.turn.Thinking, CacheKey: m.turn.Session,
		MaxTokens: answerTokens(declared, h.tokens()),
		System:    h.first.prompt(), FirstTools: h.first.Tools, Tools: h.present.Tools, Messages: h.context(),
	}
	var draft engine.Draft
	reply, span, err := m.request(ctx, func() llm.Request {
		draft = engine.Draft{}
		request.OnText = func(block int, text string) { draft.Write(m.sink, block, text) }
		return request
	})
	if err != nil {
		return reply, err
	}

	said := append(draft.Finish(m.sink, reply.Thought(), reply.Said()), events.NewRequestEnd(span, reply.Usage, false))
	for _, call := range reply.Calls() {
		call.Name = cmp.Or(call.Name, "unnamed")
		use := events.NewToolUse(call.Name, call.Object())
		if call.UseID = use.ID; slices.Contains(m.turn.Ask, call.Name) {
			use.Permission = events.Ask
		}
		said = append(said, use)
	}
	h.add(reply.Message)
	return reply, h.commit(said...)
}

func answerTokens(declared engine.Model, context int64) int64 {
	room := declared.ContextWindow - context - max(minMarginTokens, context*marginPercent/100)
	return min(declared.MaxTokens, max(room, min(minAnswerTokens, declared.Reserve())))
}

// request tries again for as long as the relay says. It leaves the span of the attempt that succeeds for the
// caller to close. A request that has failed for good is an *engine.Error.
func (m model) request(ctx context.Context, next func() llm.Request) (reply llm.Reply, span string, err error) {
	for {
		if ctx.Err() != nil {
			return reply, "", context.Cause(ctx)
		}
		start := events.New(events.ModelRequestStart)
		if err := m.history.commit(start); err != nil {
			return reply, "", err
		}
		reply, err = llm.Ask(ctx, next())
		switch {
		case err == nil:
			return reply, start.ID, nil
		case ctx.Err() != nil:
			return reply, "", context.Cause(ctx)
		}

		ended, failure := events.NewRequestEnd(start.ID, reply.Usage, true), m.turn.Node.Explain(err.Error())
		if failure == nil {
			return reply, "", cmp.Or(m.history.commit(ended), engine.Unreadable(m.turn.Model, err.Error()))
		}
		if !failure.Retry {
			return reply, "", cmp.Or(m.history.commit(ended), failure.Problem(m.turn.Model))
		}
		if err := m.history.commit(ended, events.NewError(failure.Reason, failure.Message, events.Retrying)); err != nil {
			return reply, "", err
		}
	}
}
