package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Condition types.
const (
	// ConditionFinished is True in every terminal phase of a Turn.
	ConditionFinished = "Finished"
	// ConditionSucceeded is Unknown until a Turn finishes, and then gives its outcome.
	ConditionSucceeded = "Succeeded"
	// ConditionReady says whether a Session, Settings or a NodeAgent can take work.
	ConditionReady = "Ready"
	// ConditionSessionBusy is True while a Turn is held back by other work in its Session.
	ConditionSessionBusy = "SessionBusy"
	// ConditionCleanupPending is True while a Turn's processes have outlasted their deadline.
	ConditionCleanupPending = "CleanupPending"
	// ConditionContinuity says whether a Session's conversation can be resumed.
	ConditionContinuity = "Continuity"
	// ConditionApprovalPending is present while a Turn waits for a decision on a call.
	ConditionApprovalPending = "ApprovalPending"
	// ConditionSteered says whether a Turn with spec.steer went into a running Turn, or is an ordinary one.
	ConditionSteered = "Steered"
	// ConditionSchedulable says whether a NodeAgent gets new Sessions.
	ConditionSchedulable = "Schedulable"

	// ConditionReconciling is present while kstatus should read InProgress.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present while kstatus should read Failed.
	ConditionStalled = "Stalled"
)

// Finalizers.
const (
	// FinalizerTurns holds a deleted Session until its Turns are gone.
	FinalizerTurns = "piloop.dev/turns"
	// FinalizerWorkspace holds a deleted Session until its node has removed its files and events.
	FinalizerWorkspace = "piloop.dev/workspace"
	// FinalizerProcesses holds a deleted Turn for as long as it may have processes.
	FinalizerProcesses = "piloop.dev/processes"
)

// Observation is the part of a status that every kind shares.
type Observation struct {
	// observedGeneration is the generation of the spec that this status describes.
	// It is -1 until piloop has seen the object.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// conditions describe the current state. Each message names the cause and the next step.
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Condition returns the condition of that type, or a condition with no status if there is none.
func (o *Observation) Condition(kind string) metav1.Condition {
	if found := meta.FindStatusCondition(o.Conditions, kind); found != nil {
		return *found
	}
	return metav1.Condition{Type: kind}
}

// Observed returns the part of the status that every kind shares.
func (s *Settings) Observed() *Observation { return &s.Status.Observation }

// Observed returns the part of the status that every kind shares.
func (s *Session) Observed() *Observation { return &s.Status.Observation }

// Observed returns the part of the status that every kind shares.
func (t *Turn) Observed() *Observation { return &t.Status.Observation }

// Observed returns the part of the status that every kind shares.
func (n *NodeAgent) Observed() *Observation { return &n.Status.Observation }

// SessionFinalizers lists the finalizers that every Session has until it is deleted.
func SessionFinalizers() []string { return []string{FinalizerTurns, FinalizerWorkspace} }
