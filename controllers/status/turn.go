package status

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/engines"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/text/clip"
	"github.com/piloop/piloop/internal/text/printable"
	"github.com/piloop/piloop/pkg/events"
)

// maxApprovalBytes bounds the arguments that status.approval shows.
const maxApprovalBytes = 16 << 10

// TurnProgress lists the conditions that change as a Turn waits and ends. Whoever calls MarkNotStarted has to own them.
var TurnProgress = []string{
	v1alpha1.ConditionFinished, v1alpha1.ConditionSucceeded, v1alpha1.ConditionSessionBusy,
	v1alpha1.ConditionReconciling, v1alpha1.ConditionStalled,
}

// MarkNotStarted shows the problem that keeps a Turn from starting. The Turn waits or ends, as the reason says.
func MarkNotStarted(turn *v1alpha1.Turn, p *problem.Problem, now time.Time) {
	if reason.IsWait(p.Reason) {
		markUnfinished(turn, v1alpha1.TurnPending, p.Reason, p.Message)
	} else {
		markFinished(turn, outcome.Of(p), now)
	}
}

// ProjectTurn shows what the node knows of a Turn that has started. An outcome that has been shown never changes.
func ProjectTurn(turn *v1alpha1.Turn, record *events.TurnRecord) {
	status := &turn.Status
	status.Model = record.Model
	status.StartTime = Timestamp(record.StartedAt)
	status.Usage = usage(record.Totals)
	status.FirstSeq, status.LastSeq = record.FirstSeq, record.LastSeq
	status.Output, status.OutputTruncated = printable.Text(record.Output), record.OutputTruncated
	status.FilesChanged = record.FilesChanged
	if record.Steered != "" {
		markSteered(turn, record.Steered)
	} else if turn.Spec.Steer {
		MarkNotSteered(turn, record.Engine)
	}

	switch {
	case turn.Finished():
	case record.Finished():
		markFinished(turn, outcome.Outcome{Reason: record.Reason, Message: record.Message}, record.FinishedAt)
	case record.PendingApproval != nil:
		markApprovalPending(turn, record.PendingApproval)
	case record.RateLimit != "":
		markUnfinished(turn, v1alpha1.TurnRunning, reason.RateLimited, record.RateLimit)
	default:
		markUnfinished(turn, v1alpha1.TurnRunning, reason.Running, "The agent is at work. Follow it with: piloop logs -f turn/"+turn.Name)
	}
	if record.Finished() {
		MarkLeftover(turn, record.Leftover)
	}
}

// MarkLeftover shows what is left of a finished Turn's processes, which may be nothing.
func MarkLeftover(turn *v1alpha1.Turn, leftover string) {
	setCleanupPending(turn, leftover)
	setOrRemove(turn, v1alpha1.ConditionReconciling, leftover != "", reason.CleanupPending, leftover)
}

// MarkNotSteered shows that a Turn with spec.steer runs as an ordinary Turn.
func MarkNotSteered(turn *v1alpha1.Turn, engine string) {
	message := "No running Turn took the prompt, so this is an ordinary Turn."
	if capabilities := engines.Capabilities(engine); !capabilities.Steering {
		message = capabilities.Title + " takes no message while it runs, so this is an ordinary Turn."
	}
	turn.Status.Steered = ""
	Set(turn, v1alpha1.ConditionSteered, metav1.ConditionFalse, reason.NotSteered, message)
}

func markSteered(turn *v1alpha1.Turn, into string) {
	turn.Status.Steered = into
	Set(turn, v1alpha1.ConditionSteered, metav1.ConditionTrue, reason.Steered,
		fmt.Sprintf("The prompt went into Turn %q, whose outcome this one shares.", into))
}

func markApprovalPending(turn *v1alpha1.Turn, call *events.Event) {
	input := printable.Text(call.Arguments())
	markUnfinished(turn, v1alpha1.TurnRunning, reason.ApprovalPending,
		fmt.Sprintf("The agent asks to call %s with %s\nDecide with piloop approve, or deny, -n %s turn/%s %s",
			call.Name, input, turn.Namespace, turn.Name, call.ID))
	if len(input) > maxApprovalBytes {
		input = clip.Middle(input, maxApprovalBytes) +
			"\nThis is cut. Read all of it first, in the transcript: piloop logs turn/" + turn.Name
	}
	turn.Status.Approval = &v1alpha1.Approval{ToolUseID: call.ID, Tool: printable.Text(call.Name), Input: input}
}

func markUnfinished(turn *v1alpha1.Turn, phase v1alpha1.TurnPhase, code, message string) {
	turn.Status.Phase = phase
	turn.Status.Approval = nil
	Set(turn, v1alpha1.ConditionFinished, metav1.ConditionFalse, code, message)
	Set(turn, v1alpha1.ConditionSucceeded, metav1.ConditionUnknown, code, message)
	if code == reason.SessionBusy {
		setBusy(turn, message)
	} else {
		setBusy(turn, "")
	}
	setOrRemove(turn, v1alpha1.ConditionApprovalPending, code == reason.ApprovalPending, code, message)
	Set(turn, v1alpha1.ConditionReconciling, metav1.ConditionTrue, code, message)
}

func markFinished(turn *v1alpha1.Turn, result outcome.Outcome, at time.Time) {
	turn.Status.Phase = terminalPhase(result)
	turn.Status.FinishTime = Timestamp(at)
	turn.Status.Approval = nil
	succeeded := metav1.ConditionFalse
	if result.Succeeded() {
		succeeded = metav1.ConditionTrue
	}
	Set(turn, v1alpha1.ConditionFinished, metav1.ConditionTrue, result.Reason, result.Message)
	Set(turn, v1alpha1.ConditionSucceeded, succeeded, result.Reason, result.Message)
	setBusy(turn, "")
	remove(turn, v1alpha1.ConditionApprovalPending)
	remove(turn, v1alpha1.ConditionReconciling)
	setOrRemove(turn, v1alpha1.ConditionStalled, !result.Succeeded(), result.Reason, result.Message)
}

func terminalPhase(result outcome.Outcome) v1alpha1.TurnPhase {
	switch result.Reason {
	case reason.Completed:
		return v1alpha1.TurnSucceeded
	case reason.Cancelled:
		return v1alpha1.TurnCancelled
	case reason.TimedOut, reason.StartTimedOut:
		return v1alpha1.TurnTimedOut
	}
	return v1alpha1.TurnFailed
}
