// Package llm has one shape for conversations with a model, and sends it to each of the APIs.
package llm

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"

	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Request is all that a model is to read.
type Request struct {
	Model engine.Model
	// Thinking is one of the model's levels.
	Thinking  string
	MaxTokens int64
	// CacheKey is shared by the requests that have a prefix in common. Empty asks for no caching.
	CacheKey string

	System string
	// Tools are the current tools. FirstTools are the tools before any System message changed them.
	Tools, FirstTools []Tool
	Messages          []Message

	// OnText, if set, is given each piece of text as it comes, with the number of its block.
	OnText func(block int, text string)

	// fallback leaves out the features that only some accounts and models accept. It is set after a refusal.
	fallback bool
}

// Reply is a model's answer.
type Reply struct {
	Message
	Usage events.Usage
	// CutOff says that the answer has reached its limit of tokens.
	CutOff bool
}

var apis = map[string]func(context.Context, Request, *Reply) error{
	engine.AnthropicMessages:  sendMessages,
	engine.OpenAICompletions:  sendCompletions,
	engine.OpenAIResponses:    sendResponses,
	engine.GoogleGenerativeAI: sendGemini,
}

// Send makes one request. Its error is a *Failure, and the reply then has only the usage.
func Send(ctx context.Context, request Request) (Reply, error) {
	if request.OnText == nil {
		request.OnText = func(int, string) {}
	}
	if !request.Model.Images {
		request.Messages = withoutImages(request.Messages)
	}
	reply := Reply{Message: Message{Role: Assistant, Author: request.author()}}
	err := apis[request.Model.API](ctx, request, &reply)
	failure, failed := errors.AsType[*Failure](err)
	if failed && failure.Status == http.StatusBadRequest && (request.changesToolsInPlace() || request.forbidsThinking()) {
		request.fallback = true
		return Send(ctx, request)
	}
	if err != nil {
		return Reply{Usage: reply.Usage}, err
	}
	reply.Tokens = reply.Usage.TotalInput() + reply.Usage.OutputTokens
	return reply, nil
}

// withoutImages replaces images by a note, for a model that cannot see them.
func withoutImages(messages []Message) []Message {
	messages = slices.Clone(messages)
	for i := range messages {
		if messages[i].Images != nil {
			messages[i].Images = nil
			messages[i].Text += "\n[An image is left out, since you cannot see images.]"
		}
	}
	return messages
}

func dataURL(image engine.Image) string {
	return "data:" + image.MIMEType + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

func (r Request) author() string { return r.Model.API + "/" + r.Model.ID }

func (r Request) thinks() bool { return r.Model.Reasoning && r.Thinking != engine.ThinkingOff }

// effort is the provider's word for how much to think.
func (r Request) effort() string { return r.Model.LevelWord(r.Thinking, r.Thinking) }

// thinkingBudgets are Pi's, for the models that are told for how many tokens to think.
var thinkingBudgets = map[string]int64{"minimal": 1024, "low": 2048, "medium": 8192, "high": 16384, "xhigh": 16384, "max": 16384}

// thinkingBudget leaves room for the answer. It is 0 where there is too little for both.
func (r Request) thinkingBudget() int64 {
	least := thinkingBudgets["minimal"]
	if budget := min(thinkingBudgets[r.Thinking], r.MaxTokens-least); budget >= least {
		return budget
	}
	return 0
}

// forbidsThinking reports whether a model that may think unasked is told not to. A model that is not in the
// catalogue may refuse that.
func (r Request) forbidsThinking() bool {
	return r.Model.Reasoning && r.Thinking == engine.ThinkingOff && !r.fallback
}

// changesToolsInPlace reports whether the provider is told of changed tools in the course of the
// conversation. Otherwise it gets the current tools at the top, which invalidates its cache.
func (r Request) changesToolsInPlace() bool {
	adds := slices.ContainsFunc(r.Messages, func(m Message) bool { return len(m.Added) > 0 })
	removes := slices.ContainsFunc(r.Messages, func(m Message) bool { return len(m.Removed) > 0 })
	switch {
	case r.fallback || len(r.FirstTools) == 0 || !adds && !removes:
		return false
	case r.Model.API == engine.OpenAIResponses:
		redefines := slices.ContainsFunc(r.FirstTools, func(tool Tool) bool { return !slices.Contains(r.Tools, tool) })
		return r.addsTools() && !removes && !redefines
	}
	return r.editsTools()
}

// topTools are the tools that the request itself declares.
func (r Request) topTools() []Tool {
	if r.changesToolsInPlace() {
		return r.FirstTools
	}
	return r.Tools
}
