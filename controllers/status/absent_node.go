package status

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/outcome"
	"github.com/piloop/piloop/internal/problem"
)

// Absence is a node that cannot write its own statuses.
type Absence struct {
	Node string
	// Lost says that the node was given up. Otherwise it is only silent, and may return.
	Lost bool
}

// Problem is what the node's resources show.
func (a Absence) Problem() *problem.Problem {
	if a.Lost {
		return &problem.Problem{Reason: reason.NodeLost, Message: "Node " + a.Node +
			" was given up, with the files and events of its Sessions. Delete this Session, and create another."}
	}
	return &problem.Problem{Reason: reason.NodeUnreachable, Message: "The node agent on " + a.Node +
		" is silent. Its work goes on when it returns, and nowhere else. If it is gone for good: kubectl delete nodeagent " + a.Node}
}

// MarkSession shows the absence on one of the node's Sessions.
func (a Absence) MarkSession(session *v1alpha1.Session) {
	p := a.Problem()
	MarkNotReady(session, p)
	setBusy(session, "")
	if !a.Lost {
		return
	}
	Set(session, v1alpha1.ConditionContinuity, metav1.ConditionFalse, p.Reason, p.Message)
	a.markCleanupUnknown(session)
	if session.Status.Phase == v1alpha1.SessionRunning {
		session.Status.Phase = v1alpha1.SessionIdle
	}
}

// MarkTurn shows the absence on one of the node's Turns. Only the node knows how a started Turn stands, so that Turn gets an
// outcome only if the node is lost.
func (a Absence) MarkTurn(turn *v1alpha1.Turn, now time.Time) {
	Observe(turn)
	p := a.Problem()
	switch {
	case turn.Finished() && a.Lost:
		a.markCleanupUnknown(turn)
		remove(turn, v1alpha1.ConditionReconciling)
	case turn.Finished():
	case !MayHaveProcesses(turn) && turn.Status.StartTime == nil:
		if ending, ends := problem.As(CheckMayStillStart(turn, now)); ends {
			p = ending
		}
		MarkNotStarted(turn, p, now)
	case a.Lost:
		markFinished(turn, outcome.Outcome{Reason: p.Reason, Message: "How far the Turn got is not known. " + p.Message}, now)
	default:
		markUnfinished(turn, turn.Status.Phase, p.Reason, "The Turn may still be running. "+p.Message)
	}
}

func (a Absence) markCleanupUnknown(object Object) {
	if IsTrue(object, v1alpha1.ConditionCleanupPending) {
		p := a.Problem()
		Set(object, v1alpha1.ConditionCleanupPending, metav1.ConditionUnknown, p.Reason, p.Message)
	}
}
