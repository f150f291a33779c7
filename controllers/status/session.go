package status

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// SessionFacts is what a node has found out about one of its Sessions.
type SessionFacts struct {
	Running bool
	// Stopped says that the Session takes no Turns, and that this is intended.
	Stopped bool
	// WorkDir is empty until the work directory is ready. Repositories are those in it.
	WorkDir      string
	Repositories []v1alpha1.RepositoryStatus
	// Totals is nil if the node has lost the Session's events, so that the status is all that is left of them.
	Totals  *events.Totals
	LastSeq int64
	// DiskBytes is nil if it has not been measured lately.
	DiskBytes *int64
	// Leftover names the processes of the last Turn, while they outlast it.
	Leftover        string
	Continuity      engine.Continuity
	UnfinishedTurns []v1alpha1.Turn

	// WorkspaceProblem says why the work directory is not ready, or why its deletion is not done.
	WorkspaceProblem *problem.Problem
	// PlanProblem says what in the configuration would hold back or fail the next Turn.
	PlanProblem *problem.Problem
}

// ProjectSession shows the facts in a Session's status.
func ProjectSession(session *v1alpha1.Session, facts SessionFacts) {
	if facts.Totals != nil {
		spent := usage(*facts.Totals)
		// A running Turn's events are no cause for a write of their own.
		if !facts.Running || !equality.Semantic.DeepEqual(spent, session.Status.Usage) {
			session.Status.LastSeq = facts.LastSeq
		}
		session.Status.Usage = spent
	}
	if facts.DiskBytes != nil {
		session.Status.DiskUsage = roundedUp(*facts.DiskBytes)
	}
	if facts.WorkDir != "" {
		session.Status.WorkDir, session.Status.Repositories = facts.WorkDir, facts.Repositories
	}
	session.Status.Phase = facts.phase(session)
	setBusy(session, facts.busyMessage())
	setCleanupPending(session, facts.Leftover)
	setContinuity(session, facts.Continuity)

	switch {
	case facts.filesProblem() != nil:
		MarkNotReady(session, facts.filesProblem())
	case facts.Stopped: // It is not ready, but kstatus would read Ready=False as a change that is still under way.
		remove(session, v1alpha1.ConditionReady)
		remove(session, v1alpha1.ConditionStalled)
	case facts.PlanProblem != nil:
		MarkNotReady(session, facts.PlanProblem)
	default:
		MarkReady(session, "The Session takes Turns.")
	}
}

// roundedUp gives a size in whole KiB, or from 10 MiB in whole MiB.
func roundedUp(bytes int64) *resource.Quantity {
	unit := int64(1 << 10)
	if bytes >= 10<<20 {
		unit = 1 << 20
	}
	return resource.NewQuantity((bytes+unit-1)/unit*unit, resource.BinarySI)
}

func (f SessionFacts) phase(session *v1alpha1.Session) v1alpha1.SessionPhase {
	switch {
	case f.Running:
		return v1alpha1.SessionRunning
	case f.Stopped:
		return v1alpha1.SessionStopped
	case session.Status.WorkDir == "":
		return v1alpha1.SessionPending
	}
	return v1alpha1.SessionIdle
}

// filesProblem says why no Turn can use the Session's files.
func (f SessionFacts) filesProblem() *problem.Problem {
	switch {
	case f.Leftover != "":
		return &problem.Problem{Reason: reason.CleanupPending, Message: f.Leftover}
	case f.Continuity.Reason == reason.ResumeRefused:
		return &problem.Problem{Reason: reason.ResumeRefused, Message: f.Continuity.Message}
	}
	return f.WorkspaceProblem
}

// busyMessage describes what waits for other work in the Session: its deletion, or else the first Turn that is held back.
func (f SessionFacts) busyMessage() string {
	if f.WorkspaceProblem != nil && f.WorkspaceProblem.Reason == reason.SessionBusy {
		return f.WorkspaceProblem.Message
	}
	var first *v1alpha1.Turn
	for i := range f.UnfinishedTurns {
		turn := &f.UnfinishedTurns[i]
		if IsTrue(turn, v1alpha1.ConditionSessionBusy) && (first == nil || turn.Status.Order < first.Status.Order) {
			first = turn
		}
	}
	if first == nil {
		return ""
	}
	return fmt.Sprintf("Turn %q is held back. %s", first.Name, first.Status.Condition(v1alpha1.ConditionSessionBusy).Message)
}

func setContinuity(session *v1alpha1.Session, continuity engine.Continuity) {
	switch continuity.Reason {
	case "": // There is no conversation yet.
	case reason.ResumeRefused:
		Set(session, v1alpha1.ConditionContinuity, metav1.ConditionFalse, continuity.Reason, continuity.Message)
	default:
		Set(session, v1alpha1.ConditionContinuity, metav1.ConditionTrue, continuity.Reason, continuity.Message)
	}
}

// Provisioning reports whether a Session is on its way to a work directory, with nothing wrong.
func Provisioning(session *v1alpha1.Session) bool {
	waitsFor := session.Status.Condition(v1alpha1.ConditionReady).Reason
	return session.Status.WorkDir == "" && session.Status.Phase != v1alpha1.SessionStopped &&
		slices.Contains([]string{"", reason.WorkspacePending, reason.ForkPending}, waitsFor)
}
