package engine

import (
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

// Leftover returns the problem of processes that have outlasted their Turn.
func Leftover(names string) error {
	return problem.New(reason.CleanupPending,
		"Not yet gone: %s. The workspace and the lease are kept, and this clears by itself; "+
			"if it lasts, see on the node what keeps them from ending.", names)
}

// RequestFailure is the relay's explanation of a failed model request.
type RequestFailure struct {
	Reason, Message string
	// Retry says to send the request again at once. The relay delays it as long as necessary.
	Retry bool
}

// Problem returns the problem of a Turn that ends with this failure.
func (f *RequestFailure) Problem(model Model) error {
	if f.Reason == reason.ContextOverflow {
		return Overflow(model, f.Message)
	}
	return problem.New(f.Reason, "%s", f.Message)
}

// Unreadable returns the problem of a Turn whose engine could not parse the model's answer.
func Unreadable(model Model, cause string) error {
	return problem.New(reason.ModelRequestFailed,
		"The answer of model %q could not be read. Check its api and compat in Settings: %s", model.Name, cause)
}

// Overflow returns the problem of a Turn whose prompt does not fit the model's window.
func Overflow(model Model, cause string) error {
	return problem.New(reason.ContextOverflow,
		"The prompt does not fit the context window of model %q (%d tokens), and the Session goes on without it. "+
			"Send a shorter one, with long material in a file, or check the model's contextWindow in Settings: %s",
		model.Name, model.ContextWindow, cause)
}

// CutOff returns the problem of a Turn whose final answer has reached the limit of tokens.
func CutOff(model Model) error {
	return problem.New(reason.MaxTokensReached,
		"The answer was cut off. Raise maxTokens (%d) or contextWindow (%d) of model %q in Settings, or send another Turn to go on.",
		model.MaxTokens, model.ContextWindow, model.Name)
}

// CutNotice says that a conversation was shortened without a summary.
const CutNotice = "The conversation did not fit the model's context window, and could not be summarised. " +
	"The model goes on with its beginning and its end; this log keeps all of it."
