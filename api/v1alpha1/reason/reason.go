// Package reason is the one vocabulary of conditions, events and CLI output. It stands apart from
// the kinds so that the engines can use it without importing Kubernetes.
package reason

import "slices"

// Reasons for which a Turn finishes.
const (
	Completed              = "completed"
	Cancelled              = "cancelled"
	TimedOut               = "timed_out"
	StartTimedOut          = "start_timed_out"
	Interrupted            = "interrupted"
	InvalidConfiguration   = "invalid_configuration"
	ModelRequestFailed     = "model_request_failed"
	MaxTokensReached       = "max_tokens_reached"
	ContextOverflow        = "context_overflow"
	EmptyAnswer            = "empty_answer"
	VerificationFailed     = "verification_failed"
	BudgetReached          = "budget_reached"
	DependencyFailed       = "dependency_failed"
	StorageFailed          = "storage_failed"
	DiskFull               = "disk_full"
	AgentStuck             = "agent_stuck"
	AlreadyRan             = "already_ran"
	NodeLost               = "node_lost"
	LaunchFailed           = "pi_launch_failed"
	ProtocolError          = "pi_protocol_error"
	ResumeRefused          = "pi_resume_refused"
	LeaseLost              = "pi_lease_lost"
	ToolPolicyNotSupported = "pi_tool_policy_not_supported"
)

// Reasons for which a Turn or a Session waits. Each clears once the thing waited for arrives.
const (
	SessionBusy            = "pi_session_busy"
	SessionNotFound        = "session_not_found"
	SessionStopped         = "session_stopped"
	AgentNotFound          = "agent_not_found"
	SettingsNotFound       = "settings_not_found"
	WaitingForNode         = "waiting_for_node"
	CleanupPending         = "cleanup_pending"
	WorkspacePending       = "workspace_pending"
	WorkspaceFailed        = "workspace_failed"
	SecretNotFound         = "secret_not_found"
	ConfigMapNotFound      = "configmap_not_found"
	ConfinementUnavailable = "confinement_unavailable"
	ForkPending            = "fork_pending"
	NodeAtCapacity         = "node_at_capacity"
	NodeUnreachable        = "node_unreachable"
	NodeDraining           = "node_draining"
	AccessDenied           = "access_denied"
	DependencyPending      = "dependency_pending"
	SteerPending           = "steer_pending"
	ApprovalPending        = "approval_pending"
	RateLimited            = "rate_limited"
	// DiskPressure also says why a node gets no new Session.
	DiskPressure = "disk_pressure"
)

// NodeUnschedulable says that a node has been told to take no new Session.
const NodeUnschedulable = "node_unschedulable"

// Reasons of conditions that report no problem.
const (
	Running        = "running"
	Ready          = "ready"
	CleanedUp      = "cleaned_up"
	Verified       = "verified"
	LeaseRecovered = "lease_recovered"
	TurnsLost      = "turns_lost"
	NotBusy        = "not_busy"
	Bound          = "bound"
	Steered        = "steered"
	NotSteered     = "not_steered"
)

// Outcomes lists the reasons for which a Turn finishes.
var Outcomes = []string{
	Completed, Cancelled, TimedOut, StartTimedOut, Interrupted, InvalidConfiguration, ModelRequestFailed, MaxTokensReached,
	ContextOverflow, EmptyAnswer, VerificationFailed, BudgetReached, DependencyFailed, StorageFailed, DiskFull, AgentStuck, AlreadyRan,
	NodeLost, LaunchFailed, ProtocolError, ResumeRefused, LeaseLost, ToolPolicyNotSupported,
}

// Waits lists the reasons for which a Turn waits.
var Waits = []string{
	SessionBusy, SessionNotFound, SessionStopped, AgentNotFound, SettingsNotFound, WaitingForNode, CleanupPending, WorkspacePending,
	WorkspaceFailed, SecretNotFound, ConfigMapNotFound, ConfinementUnavailable, ForkPending, NodeAtCapacity, NodeUnreachable,
	NodeDraining, AccessDenied, DependencyPending, SteerPending, ApprovalPending, RateLimited, DiskPressure,
}

// IsWait reports whether the code holds a Turn back, as opposed to finishing it.
func IsWait(code string) bool { return slices.Contains(Waits, code) }

// NeedsUser reports whether the code is a wait that is unlikely to end until a user acts.
func NeedsUser(code string) bool {
	return slices.Contains([]string{AgentNotFound, WorkspaceFailed, SecretNotFound, ConfigMapNotFound, AccessDenied, DiskPressure}, code)
}
