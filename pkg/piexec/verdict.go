package piexec

import (
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/engine"
)

// verdict judges a Turn by what Pi printed. Its exit status only adds to a message, because Pi
// exits with 0 after a refused key and after an answer that was cut off.
func (t *translator) verdict(exit, stderr string) error {
	diagnosis := " (" + exit + ")."
	if stderr = strings.TrimSpace(stderr); stderr != "" {
		diagnosis += " Its stderr:\n" + stderr
	}
	switch {
	case t.identity == nil:
		return engine.Errorf(reason.LaunchFailed, "Check that `pi` runs on the node: it ended before it began the Turn%s", diagnosis)
	case !t.settled || t.last == nil || t.aborted:
		return engine.Errorf(reason.ProtocolError, "Send another Turn to go on: Pi ended before it had finished%s", diagnosis)
	case t.last.failed():
		return t.requestFailure()
	case t.withdrawn:
		return engine.Overflow(t.model, "it leaves no room for an answer")
	case t.last.StopReason == stopLength:
		return engine.CutOff(t.model)
	case t.last.StopReason != stopDone && t.last.StopReason != stopToolUse || len(t.calls) > 0:
		return engine.Errorf(reason.ProtocolError, "Send another Turn to go on: Pi gave no final answer (stopReason %q)%s",
			t.last.StopReason, diagnosis)
	}
	return nil
}

func (t *translator) requestFailure() error {
	if failure := t.explain(t.last.ErrorMessage); failure != nil {
		return failure.Problem(t.model)
	}
	return engine.Unreadable(t.model, t.last.ErrorMessage)
}
