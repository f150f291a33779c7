package builtin

import (
	"cmp"
	"context"

	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// A request leaves a margin of the window free, because the size of the context is an estimate and some providers
// refuse a request whose limit would exceed the window.
const (
	minMarginTokens = 4096
	marginPercent   = 15
	// minAnswerTokens is asked for however full the context seems.
	minAnswerTokens = 4096
)

// requestReply asks the model to go on with the history, and stores its reply.
func (l *loop) requestReply(ctx context.Context) (llm.Reply, error) {
	h := l.history
	request := llm.Request{
		Model:      l.turn.Model,
		Thinking:   l.turn.Thinking,
		CacheKey:   l.turn.Session,
		MaxTokens:  answerTokens(l.turn.Model, h.tokens()),
		System:     h.firstSetup.prompt(),
		FirstTools: h.firstSetup.Tools,
		Tools:      h.currentSetup.Tools,
		Messages:   h.messages(),
	}
	var draft engine.Draft
	request.OnText = func(block int, text string) { draft.Write(l.sink, block, text) }
	reply, spanID, err := l.send(ctx, request, func() { draft = engine.Draft{} })
	if err != nil {
		return llm.Reply{}, err
	}

	batch := draft.Finish(l.sink, reply.ThinkingText(), reply.AnswerText())
	batch = append(batch, events.NewRequestEnd(spanID, reply.Usage, false))
	for _, call := range reply.Calls() {
		call.Name = cmp.Or(call.Name, "unnamed")
		use := events.NewToolUse(call.Name, call.Object())
		call.UseID = use.ID
		if tool, err := l.toolNamed(call.Name); err == nil && tool.Ask {
			use.Permission = events.Ask
		}
		batch = append(batch, use)
	}
	h.add(reply.Message)
	return reply, h.commit(batch...)
}

func answerTokens(model engine.Model, contextTokens int64) int64 {
	margin := max(minMarginTokens, contextTokens*marginPercent/100)
	room := model.ContextWindow - contextTokens - margin
	return min(model.MaxTokens, max(room, min(minAnswerTokens, model.Reserve())))
}

// send makes a request, and repeats it for as long as the relay says to. Each attempt gets a span, and calls onAttempt
// first. The span of the attempt that succeeds is left open, and its id is returned.
func (l *loop) send(ctx context.Context, request llm.Request, onAttempt func()) (llm.Reply, string, error) {
	for ctx.Err() == nil {
		start := events.New(events.ModelRequestStart)
		if err := l.history.commit(start); err != nil {
			return llm.Reply{}, "", err
		}
		onAttempt()
		reply, requestErr := llm.Send(ctx, request)
		if requestErr == nil {
			return reply, start.ID, nil
		}
		if ctx.Err() != nil {
			break
		}
		if err := l.endFailedAttempt(events.NewRequestEnd(start.ID, reply.Usage, true), requestErr); err != nil {
			return llm.Reply{}, "", err
		}
	}
	return llm.Reply{}, "", context.Cause(ctx)
}

// endFailedAttempt stores the end of the attempt's span. It returns a problem unless the request is to be repeated.
func (l *loop) endFailedAttempt(end events.Event, requestErr error) error {
	failure := l.turn.Node.Explain(requestErr.Error())
	if failure != nil && failure.Retry {
		return l.history.commit(end, events.NewError(failure.Reason, failure.Message, events.Retrying))
	}
	if err := l.history.commit(end); err != nil {
		return err
	}
	if failure == nil {
		return engine.Unreadable(l.turn.Model, requestErr.Error())
	}
	return failure.Problem(l.turn.Model)
}
