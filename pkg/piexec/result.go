package piexec

import (
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
)

// result returns the Turn's problem, or nil if Pi has given its answer. Only what Pi printed decides. Its exit merely
// adds to a message, because Pi exits with 0 after a refused key and after an answer that was cut off.
func (t *translator) result(exit sandbox.Exit, stderr string) error {
	details := " (" + exit.String() + ")."
	if text := strings.TrimSpace(stderr); text != "" {
		details += " Its stderr:\n" + text
	}
	switch {
	case t.header == nil:
		return problem.New(reason.LaunchFailed, "Check that `pi` runs on the node: it ended before it began the Turn%s", details)
	case !t.settled || t.last == nil || t.aborted:
		return problem.New(reason.ProtocolError, "Send another Turn to go on: Pi ended before it had finished%s", details)
	case t.last.failed():
		return t.requestProblem()
	case t.withdrawn:
		return engine.Overflow(t.model, "it leaves no room for an answer")
	case t.last.StopReason == stopLength:
		return engine.CutOff(t.model)
	case t.last.StopReason != stopDone && t.last.StopReason != stopToolUse || len(t.calls) > 0:
		return problem.New(reason.ProtocolError,
			"Send another Turn to go on: Pi gave no final answer (stopReason %q)%s", t.last.StopReason, details)
	}
	return nil
}

func (t *translator) requestProblem() error {
	if failure := t.explain(t.last.ErrorMessage); failure != nil {
		return failure.Problem(t.model)
	}
	return engine.Unreadable(t.model, t.last.ErrorMessage)
}
