package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const summaryRole = `You write the summary from which a coding agent will go on, once the conversation below is gone from its context.
Do not answer or continue the conversation. Keep, with exact paths, names and error messages:
what the user has asked for and ruled out; what is done, and which files were changed; what was learnt and decided; what comes next.
If it begins with an earlier summary, carry over all of that which still matters.`

const (
	// maxQuotedBytes bounds each call and result in what is summarised. Their gist is at their ends.
	maxQuotedBytes = 2000
	// minExcerptBytes is the least that is worth summarising for a model that keeps refusing more.
	minExcerptBytes = 8 << 10
)

// compactor keeps the context within the model's window.
type compactor struct{ model }

// fit replaces all but the recent messages by a summary, if the context is too long. A summary that
// fails is told of, and the Turn goes on without it. If that cannot be, an excerpt takes its place.
func (c compactor) fit(ctx context.Context, overflowed bool) (changed bool, err error) {
	h, declared := c.history, c.turn.Model
	limit, keep := declared.ContextWindow-declared.Reserve(), declared.KeepRecent()
	if overflowed { // The window is smaller than it was taken for, or the estimate was too low.
		limit = min(limit, estimate(h.steps)/2)
		keep = min(keep, limit/2)
	} else if h.tokens() <= limit {
		return false, nil
	}
	older := cut(h.steps, keep, limit/2)
	if summaryMayShrink := overflowed && len(h.summary) > minExcerptBytes; older == 0 && !summaryMayShrink {
		return false, nil
	}

	text := excerpt(h.summary, h.steps[:older])
	err = c.summarise(ctx, older, text)
	failure, failed := errors.AsType[*engine.Error](err)
	hopeless := failed && (failure.Reason == reason.ContextOverflow || failure.Reason == reason.EmptyAnswer)
	switch {
	case hopeless && overflowed:
		h.summarise(older, clip.Middle(text, min(len(text)/3, int(declared.ContextWindow))))
		return true, h.commit(events.NewText(events.Notice, engine.CutNotice))
	case hopeless || failed && failure.Reason == reason.ModelRequestFailed && !overflowed:
		return false, h.commit(events.NewError(failure.Reason, "The conversation could not be compacted: "+failure.Message, events.Retrying))
	}
	return err == nil, err
}

// summarise puts a summary of the text in the place of the older steps.
func (c compactor) summarise(ctx context.Context, older int, text string) error {
	reply, span, err := c.askForSummary(ctx, text)
	if err != nil {
		return err
	}
	if strings.TrimSpace(reply.Said()) == "" { // One that is cut off is still better than a Session that cannot go on.
		return cmp.Or[error](c.history.commit(events.NewRequestEnd(span, reply.Usage, true)), engine.Errorf(reason.EmptyAnswer, "The summary was empty."))
	}
	c.history.summarise(older, reply.Said())
	compacted := events.New(events.ContextCompacted)
	compacted.ModelRequestStartID = span
	return c.history.commit(events.NewRequestEnd(span, reply.Usage, false), compacted)
}

// askForSummary halves the text for as long as the model refuses it as too long.
func (c compactor) askForSummary(ctx context.Context, text string) (reply llm.Reply, span string, err error) {
	declared := c.turn.Model
	request := llm.Request{Model: declared, Thinking: declared.NearestLevel(engine.ThinkingOff), MaxTokens: min(declared.MaxTokens, declared.Reserve())}
	request.System = fmt.Sprintf("%s\nWrite at most %d words, with what matters most first.", summaryRole, request.MaxTokens/4)
	for room := min(len(text), int(declared.ContextWindow-declared.Reserve())*(engine.BytesPerToken-1)); ; room /= 2 {
		request.Messages = []llm.Message{{Role: llm.User, Text: tagged("conversation", clip.Middle(text, room))}}
		reply, span, err = c.request(ctx, func() llm.Request { return request })
		if !isOverflow(err) || room < minExcerptBytes {
			return reply, span, err
		}
	}
}

func isOverflow(err error) bool {
	failure, failed := errors.AsType[*engine.Error](err)
	return failed && failure.Reason == reason.ContextOverflow
}

// cut returns how many steps to summarise, so that about keep tokens stay. It never parts a call from
// its result. The last message stays with its results unless they are over most, and the user's in any case.
func cut(steps []step, keep, most int64) int {
	at, kept := len(steps), int64(0)
	for i := len(steps) - 1; i >= 0; i-- {
		if kept += steps[i].estimate(); steps[i].Role == llm.ToolResult {
			continue
		}
		if last := at == len(steps); kept > keep && (!last || kept > most && steps[i].Role != llm.User) {
			break
		}
		at = i
	}
	return at
}

func estimate(steps []step) (tokens int64) {
	for _, s := range steps {
		tokens += s.estimate()
	}
	return tokens
}

// excerpt quotes the steps as text, which a model summarises where it would continue messages.
func excerpt(summary string, steps []step) string {
	var text strings.Builder
	quote := func(who, what string) {
		if what != "" {
			fmt.Fprintf(&text, "[%s]\n%s\n\n", who, what)
		}
	}
	quote("earlier summary", summary)
	for _, s := range steps {
		if s.Role == llm.ToolResult {
			quote("result", clip.Middle(s.Text, maxQuotedBytes))
		} else if s.Role != llm.System {
			quote(string(s.Role), cmp.Or(s.Text, s.Said()))
		}
		for _, call := range s.Calls() {
			quote("call of "+call.Name, clip.Middle(call.Input, maxQuotedBytes))
		}
	}
	return text.String()
}
