package v1alpha1

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SessionPhase sums up a Session in one word.
// +kubebuilder:validation:Enum=Pending;Idle;Running;Stopped
type SessionPhase string

// The phases of a Session.
const (
	SessionPending SessionPhase = "Pending"
	SessionIdle    SessionPhase = "Idle"
	SessionRunning SessionPhase = "Running"
	SessionStopped SessionPhase = "Stopped"
)

// Session is one conversation, with its work directory and its event log, on one node.
// Deleting it removes its Turns, its work directory and its events.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=sess,categories=piloop
// +kubebuilder:validation:XValidation:rule="!has(self.spec.forkFrom) || self.spec.forkFrom.sessionName != self.metadata.name",fieldPath=".spec.forkFrom.sessionName",message="must name another Session"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status.workDir) || (has(self.spec.workspace.setup) == has(oldSelf.spec.workspace.setup) && (!has(self.spec.workspace.setup) || self.spec.workspace.setup == oldSelf.spec.workspace.setup) && has(self.spec.workspace.files) == has(oldSelf.spec.workspace.files) && (!has(self.spec.workspace.files) || self.spec.workspace.files == oldSelf.spec.workspace.files))",fieldPath=".spec.workspace",message="files and setup cannot change once the Session has its work directory; create another Session"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.status.workDir) || has(self.spec.workspace.repositories) == has(oldSelf.spec.workspace.repositories) && (!has(self.spec.workspace.repositories) || size(self.spec.workspace.repositories) == size(oldSelf.spec.workspace.repositories) && self.spec.workspace.repositories.all(r, oldSelf.spec.workspace.repositories.exists(o, o.name == r.name && has(o.ref) == has(r.ref) && (!has(o.ref) || o.ref == r.ref) && has(o.depth) == has(r.depth) && (!has(o.depth) || o.depth == r.depth))))",fieldPath=".spec.workspace.repositories",message="only url and secretName can change once the Session has its work directory; create another Session"
// +kubebuilder:validation:XValidation:rule="!has(self.spec.nodeName) || !has(oldSelf.status.nodeName) || self.spec.nodeName == oldSelf.status.nodeName",fieldPath=".spec.nodeName",message="cannot name another node, because a Session stays with its files; create another Session"
// +kubebuilder:selectablefield:JSONPath=`.spec.agentName`
// +kubebuilder:selectablefield:JSONPath=`.spec.forkFrom.sessionName`
// +kubebuilder:selectablefield:JSONPath=`.spec.parent.sessionName`
// +kubebuilder:selectablefield:JSONPath=`.status.nodeName`
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Agent",type=string,JSONPath=`.spec.agentName`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="In",type=integer,JSONPath=`.status.usage.inputTokens`
// +kubebuilder:printcolumn:name="Out",type=integer,JSONPath=`.status.usage.outputTokens`
// +kubebuilder:printcolumn:name="USD",type=string,JSONPath=`.status.usage.costUSD`
// +kubebuilder:printcolumn:name="Disk",type=string,JSONPath=`.status.diskUsage`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Parent",type=string,priority=1,JSONPath=`.spec.parent.sessionName`
// +kubebuilder:printcolumn:name="Engine",type=string,priority=1,JSONPath=`.status.engine`
// +kubebuilder:printcolumn:name="Node",type=string,priority=1,JSONPath=`.status.nodeName`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Session struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec may be empty.
	// +kubebuilder:default={}
	// +optional
	Spec SessionSpec `json:"spec,omitzero"`

	// status is written by the controller until the Session has a node, and then by that node.
	// +kubebuilder:default={"observedGeneration":-1,"phase":"Pending"}
	// +optional
	Status SessionStatus `json:"status,omitzero"`
}

// SessionSpec says how a Session's Turns run.
//
// +kubebuilder:validation:XValidation:rule="has(self.forkFrom) == has(oldSelf.forkFrom) && (!has(self.forkFrom) || self.forkFrom == oldSelf.forkFrom)",fieldPath=".forkFrom",message="cannot change; create another Session"
// +kubebuilder:validation:XValidation:rule="!has(self.forkFrom) || !(has(self.workspace.repositories) || has(self.workspace.files) || has(self.workspace.setup))",fieldPath=".workspace",message="cannot be given together with forkFrom, which copies the source's"
// +kubebuilder:validation:XValidation:rule="!has(self.forkFrom) || !(has(self.nodeName) || has(self.nodeSelector))",fieldPath=".forkFrom",message="cannot be given together with nodeName or nodeSelector, because a fork is on its source's node"
// +kubebuilder:validation:XValidation:rule="has(self.parent) == has(oldSelf.parent) && (!has(self.parent) || self.parent == oldSelf.parent)",fieldPath=".parent",message="cannot change"
// +kubebuilder:validation:XValidation:rule="!has(self.parent) || !(has(self.forkFrom) || has(self.nodeName) || has(self.nodeSelector))",fieldPath=".parent",message="cannot be given together with forkFrom, nodeName or nodeSelector"
type SessionSpec struct {
	// agentName names an Agent in this namespace. Unset means the default model and tools, with no
	// added instructions. A change applies from the next Turn.
	// +optional
	AgentName ObjectName `json:"agentName,omitempty"`

	// model names an entry in the models of Settings. Unset means the Agent's model.
	// A change applies from the next Turn.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	Model string `json:"model,omitempty"`

	// thinking is how much the model thinks. Any level but off needs a model with reasoning. Unset means
	// the Agent's level, else medium. A change applies from the next Turn.
	// +optional
	Thinking ThinkingLevel `json:"thinking,omitempty"`

	// workspace is what the work directory begins with. Unset means nothing. Once the Session has its
	// work directory, only a repository's url and secretName can change.
	// +kubebuilder:default={}
	// +optional
	Workspace Workspace `json:"workspace,omitzero"`

	// env is added to the restricted environment of the agent, its tools, setup and verify. Names that
	// would reconfigure Pi or its runtime are refused. The values have at most 256 KiB together.
	// A change applies from the next Turn.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule="self.map(v, has(v.value) ? size(bytes(v.value)) : 0).sum() <= 262144",message="has over 256 KiB of values together; put large ones in a Secret, and use valueFrom"
	// +kubebuilder:validation:items:XValidation:rule=`self.name.matches('^[A-Za-z0-9_]+$') && !self.name.matches('^(?i:(PI|PILOOP|SANDBASE|BUN|LD|DYLD|UV_THREADPOOL|OPENSSL|SSL_CERT|JITI|BASH_FUNC)_.*|(HTTPS?|ALL|NO)_PROXY|PATH|HOME|USERPROFILE|TMPDIR|TE?MP|SHELL|BASH_ENV|ENV|GCONV_PATH)$') && (!self.name.matches('^(?i:NODE|OPENAI|ANTHROPIC)_') || self.name in ['NODE_ENV', 'NODE_AUTH_TOKEN', 'OPENAI_API_KEY', 'ANTHROPIC_API_KEY'])`,fieldPath=".name",message="is no variable's name, or would reconfigure Pi or its runtime; set it in the command that needs it instead"
	// +optional
	Env []NamedValue `json:"env,omitempty"`

	// budget caps what the Session spends. Each cap that is unset comes from defaultBudget in Settings.
	// A change applies from the next Turn.
	// +optional
	Budget Budget `json:"budget,omitzero"`

	// stopped cancels the running Turn and holds back the others. Everything is kept, and setting
	// it to false again lets them run. Unset means false.
	// +optional
	Stopped bool `json:"stopped,omitempty"`

	// forkFrom starts the Session with another's conversation and a copy of its work directory, on
	// the same node and with the same engine. Unset means an empty start. It cannot change.
	// +optional
	ForkFrom *ForkFrom `json:"forkFrom,omitempty"`

	// parent is set by piloop, on the Session of a subagent. That Session runs one Turn, on its parent's
	// node, and is deleted with its parent. It cannot change.
	// +optional
	Parent *Parent `json:"parent,omitempty"`

	// nodeName is the NodeAgent that gets the Session, even if it is not schedulable. Unset means the
	// least loaded one that is ready.
	// +optional
	NodeName ObjectName `json:"nodeName,omitempty"`

	// nodeSelector lists labels that the Session's Kubernetes Node or NodeAgent must have. Unset means
	// any node. A change has no effect once the Session has its node.
	// +kubebuilder:validation:MaxProperties=32
	// +optional
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`

	// ttlSecondsAfterIdle deletes the Session, with its Turns, files and events, once it has been idle for
	// so long: with no unfinished Turn, no fork waiting for it, and no workspace being prepared. A new
	// Session has a minute in any case. Unset means that it is kept. It can change.
	// +kubebuilder:validation:Minimum=0
	// +optional
	TTLSecondsAfterIdle *int32 `json:"ttlSecondsAfterIdle,omitempty"`
}

// ForkFrom names a point in another Session's conversation. That Session is never changed.
type ForkFrom struct {
	// sessionName is the source, in this namespace. Its work directory is copied as it is when it is
	// next idle.
	// +required
	SessionName ObjectName `json:"sessionName"`

	// turnName is the last Turn of the source that the fork remembers. Unset means the last one up to
	// which the conversation is intact.
	// +optional
	TurnName ObjectName `json:"turnName,omitempty"`
}

// Parent is the Turn that has given a subagent its task.
type Parent struct {
	// sessionName is that Turn's Session, in this namespace.
	// +required
	SessionName ObjectName `json:"sessionName"`

	// turnName is that Turn.
	// +required
	TurnName ObjectName `json:"turnName"`

	// files is the subagent's access to its parent's work directory: Read, Write, or a private Copy.
	// +required
	Files FileAccess `json:"files"`
}

// FileAccess is a subagent's access to its parent's work directory.
// +kubebuilder:validation:Enum=Read;Write;Copy
type FileAccess string

// The values of FileAccess.
const (
	FilesRead  FileAccess = "Read"
	FilesWrite FileAccess = "Write"
	FilesCopy  FileAccess = "Copy"
)

// ObjectName refers to another object in the same namespace.
// +kubebuilder:validation:MaxLength=253
// +kubebuilder:validation:XValidation:rule=`self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')`,message="must be an object's name: lower-case letters, digits, '-' and '.'"
type ObjectName string

// SessionStatus is what is known of a Session.
//
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.engine) || (has(self.engine) && self.engine == oldSelf.engine)",fieldPath=".engine",message="a Session keeps its engine"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.nodeName) || (has(self.nodeName) && self.nodeName == oldSelf.nodeName)",fieldPath=".nodeName",message="a Session stays on its node"
type SessionStatus struct {
	Observation `json:",inline"`

	// id names the Session's files and events on its node. It comes from the UID.
	// +optional
	ID string `json:"id,omitempty"`

	// engine was copied from Settings when the Session was new, and never changes.
	// +kubebuilder:validation:MaxLength=32
	// +optional
	Engine string `json:"engine,omitempty"`

	// nodeName is the NodeAgent that holds the Session. It never changes.
	// +kubebuilder:validation:MaxLength=253
	// +optional
	NodeName string `json:"nodeName,omitempty"`

	// workDir is the agent's working directory on that node.
	// +optional
	WorkDir string `json:"workDir,omitempty"`

	// repositories lists the repositories in the work directory.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Repositories []RepositoryStatus `json:"repositories,omitempty"`

	// phase is Pending until the Session has its work directory, and then Idle, Running or Stopped.
	// +optional
	Phase SessionPhase `json:"phase,omitempty"`

	// usage sums all Turns that the Session has run, deleted ones included.
	// +optional
	Usage *Usage `json:"usage,omitempty"`

	// lastSeq is the seq of the last event in the Session's log. During a Turn it lags behind.
	// +optional
	LastSeq int64 `json:"lastSeq,omitempty"`

	// diskUsage is the room that the work directory, the home, the temporary files and the snapshots take on the node.
	// It is measured after each Turn that has used a tool.
	// +optional
	DiskUsage *resource.Quantity `json:"diskUsage,omitempty"`

	// idleSince is when ttlSecondsAfterIdle began to count. Unset while it does not.
	// +optional
	IdleSince *metav1.Time `json:"idleSince,omitempty"`
}

// ID is the name of the Session's files and events. It does not depend on the Session's name,
// so a Session that is deleted and created again starts empty.
func (s *Session) ID() string {
	return "sess_" + strings.ReplaceAll(string(s.UID), "-", "")
}

// Origin names the Session from which a fork or a child takes its node, its engine and its files. It is empty for other Sessions.
func (s *Session) Origin() string {
	switch {
	case s.Spec.ForkFrom != nil:
		return string(s.Spec.ForkFrom.SessionName)
	case s.Spec.Parent != nil:
		return string(s.Spec.Parent.SessionName)
	}
	return ""
}

// SessionList is a list of Sessions.
//
// +kubebuilder:object:root=true
type SessionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Session `json:"items"`
}
