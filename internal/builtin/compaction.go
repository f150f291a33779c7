package builtin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/builtin/llm"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

const summaryRole = `You write the summary from which a coding agent will go on, once the conversation below is gone from its context.
Do not answer or continue the conversation. Keep, with exact paths, names and error messages:
what the user has asked for and ruled out; what is done, and which files were changed; what was learnt and decided; what comes next.
If it begins with an earlier summary, carry over all of that which still matters.`

const (
	// maxQuotedBytes bounds each call and result in what is summarised. Their beginnings and ends are kept.
	maxQuotedBytes = 2000
	// minExcerptBytes is the shortest text that is still worth summarising, if the model refuses longer ones.
	minExcerptBytes = 8 << 10
)

// compactIfFull replaces all but the recent messages by a summary, if the context has outgrown its limit. If no summary
// can be had, that is reported as an event and the Turn goes on without it.
func (l *loop) compactIfFull(ctx context.Context) error {
	limit := contextLimit(l.turn.Model)
	if l.history.tokens() <= limit {
		return nil
	}
	older := stepsToSummarise(l.history.steps, l.turn.Model.KeepRecent(), limit/2)
	if older == 0 {
		return nil
	}
	err := l.summarise(ctx, older, excerpt(l.history.summary, l.history.steps[:older]))
	if !problem.Is(err, reason.ContextOverflow, reason.EmptyAnswer, reason.ModelRequestFailed) {
		return err
	}
	failure, _ := problem.As(err)
	return l.history.commit(events.NewError(failure.Reason, "The conversation could not be compacted: "+failure.Message, events.Retrying))
}

// compactAfterOverflow halves a context that the provider has refused as too long: the window is smaller than
// configured, or the estimate was too low. If the model cannot write a summary, an excerpt takes its place.
// It reports whether there was anything to shorten.
func (l *loop) compactAfterOverflow(ctx context.Context) (bool, error) {
	h := l.history
	model := l.turn.Model
	limit := min(contextLimit(model), estimate(h.steps)/2)
	older := stepsToSummarise(h.steps, min(model.KeepRecent(), limit/2), limit/2)
	if older == 0 && len(h.summary) <= minExcerptBytes {
		return false, nil
	}
	text := excerpt(h.summary, h.steps[:older])
	err := l.summarise(ctx, older, text)
	if problem.Is(err, reason.ContextOverflow, reason.EmptyAnswer) {
		h.replaceBySummary(older, clip.Middle(text, min(len(text)/3, int(model.ContextWindow))))
		err = h.commit(events.NewText(events.Notice, engine.CutNotice))
	}
	return err == nil, err
}

func contextLimit(model engine.Model) int64 { return model.ContextWindow - model.Reserve() }

// summarise replaces the older steps by the model's summary of the text.
func (l *loop) summarise(ctx context.Context, older int, text string) error {
	reply, spanID, err := l.requestSummary(ctx, text)
	if err != nil {
		return err
	}
	summary := reply.AnswerText() // A summary that is cut off is still better than a Session that cannot go on.
	if strings.TrimSpace(summary) == "" {
		if err := l.history.commit(events.NewRequestEnd(spanID, reply.Usage, true)); err != nil {
			return err
		}
		return problem.New(reason.EmptyAnswer, "The summary was empty.")
	}
	l.history.replaceBySummary(older, summary)
	compacted := events.New(events.ContextCompacted)
	compacted.ModelRequestStartID = spanID
	return l.history.commit(events.NewRequestEnd(spanID, reply.Usage, false), compacted)
}

// requestSummary halves the text for as long as the model refuses it as too long. It returns what send does.
func (l *loop) requestSummary(ctx context.Context, text string) (llm.Reply, string, error) {
	model := l.turn.Model
	request := llm.Request{Model: model, Thinking: model.NearestLevel(engine.ThinkingOff), MaxTokens: min(model.MaxTokens, model.Reserve())}
	request.System = fmt.Sprintf("%s\nWrite at most %d words, with what matters most first.", summaryRole, request.MaxTokens/4)
	maxBytes := min(len(text), int(contextLimit(model))*(engine.BytesPerToken-1))
	for {
		request.Messages = []llm.Message{{Role: llm.User, Text: tagged("conversation", clip.Middle(text, maxBytes))}}
		reply, spanID, err := l.send(ctx, request, func() {})
		if !problem.Is(err, reason.ContextOverflow) || maxBytes < minExcerptBytes {
			return reply, spanID, err
		}
		maxBytes /= 2
	}
}

// stepsToSummarise returns how many of the first steps to summarise, so that about keepTokens stay. It never separates
// a call from its result. The last message always stays if it is the user's. Otherwise it stays, with its results,
// unless together they exceed maxLastTokens.
func stepsToSummarise(steps []step, keepTokens, maxLastTokens int64) int {
	firstKept := len(steps)
	var tokens int64
	for i, s := range slices.Backward(steps) {
		tokens += s.estimate()
		if s.Role == llm.ToolResult {
			continue
		}
		isLast := firstKept == len(steps)
		mustStay := isLast && (s.Role == llm.User || tokens <= maxLastTokens)
		if tokens > keepTokens && !mustStay {
			break
		}
		firstKept = i
	}
	return firstKept
}

func estimate(steps []step) int64 {
	var tokens int64
	for _, s := range steps {
		tokens += s.estimate()
	}
	return tokens
}

// excerpt quotes the steps as one text. Given them as messages, a model would continue them and not summarise them.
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
			quote(string(s.Role), cmp.Or(s.Text, s.AnswerText()))
		}
		for _, call := range s.Calls() {
			quote("call of "+call.Name, clip.Middle(call.Input, maxQuotedBytes))
		}
	}
	return text.String()
}
