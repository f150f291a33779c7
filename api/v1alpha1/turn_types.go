package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MaxPromptBytes bounds a prompt. With JSON's escapes it may take twice that, which leaves room for the status below the
// 1.5 MiB that a cluster stores of an object.
const MaxPromptBytes = 512 << 10

// MarkAnnotation holds a Turn's own namespace and name, from before its prompt is sent. A copy that a back-up tool restores has it
// too, and so does not run.
const MarkAnnotation = "piloop.dev/ran-as"

// MarkedUIDAnnotation holds the UID of the object that was marked, which tells it from such a copy.
const MarkedUIDAnnotation = "piloop.dev/ran-as-uid"

// TurnPhase sums up a Turn in one word.
// +kubebuilder:validation:Enum=Pending;Running;Succeeded;Failed;TimedOut;Cancelled
type TurnPhase string

// The phases of a Turn. All but the first two are terminal.
const (
	TurnPending   TurnPhase = "Pending"
	TurnRunning   TurnPhase = "Running"
	TurnSucceeded TurnPhase = "Succeeded"
	TurnFailed    TurnPhase = "Failed"
	TurnTimedOut  TurnPhase = "TimedOut"
	TurnCancelled TurnPhase = "Cancelled"
)

// Turn is one user message and all that the agent does in answer. It runs at most once.
// The Turns of a Session run one at a time, in the order in which they were created.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=trn,categories=piloop
// +kubebuilder:selectablefield:JSONPath=`.spec.sessionName`
// +kubebuilder:selectablefield:JSONPath=`.status.nodeName`
// +kubebuilder:selectablefield:JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Session",type=string,JSONPath=`.spec.sessionName`
// +kubebuilder:printcolumn:name="Order",type=integer,JSONPath=`.status.order`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Succeeded")].reason`
// +kubebuilder:printcolumn:name="In",type=integer,JSONPath=`.status.usage.inputTokens`
// +kubebuilder:printcolumn:name="Out",type=integer,JSONPath=`.status.usage.outputTokens`
// +kubebuilder:printcolumn:name="USD",type=string,JSONPath=`.status.usage.costUSD`
// +kubebuilder:printcolumn:name="Files",type=integer,JSONPath=`.status.filesChanged`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Model",type=string,priority=1,JSONPath=`.status.model`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Succeeded")].message`
type Turn struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the message, and the bounds on answering it.
	// +required
	Spec TurnSpec `json:"spec"`

	// status is written by the controller until the Turn has a node, and then by that node.
	// +kubebuilder:default={"observedGeneration":-1,"phase":"Pending"}
	// +optional
	Status TurnStatus `json:"status,omitzero"`
}

// TurnSpec is one user message.
//
// +kubebuilder:validation:XValidation:rule="size(bytes(self.prompt)) <= 524288",fieldPath=".prompt",message="is over 512 KiB; put the material in a file in the workspace, and refer to it"
// +kubebuilder:validation:XValidation:rule=`self.prompt.matches(r'[^\s\v\pZ\x{FEFF}]')`,fieldPath=".prompt",message="is blank; say what the agent should do"
// +kubebuilder:validation:XValidation:rule="self.prompt == oldSelf.prompt",fieldPath=".prompt",message="cannot change, because a Turn runs once; create another Turn"
// +kubebuilder:validation:XValidation:rule="!has(oldSelf.cancel) || !oldSelf.cancel || (has(self.cancel) && self.cancel)",fieldPath=".cancel",message="cannot be taken back; create another Turn"
// +kubebuilder:validation:XValidation:rule="has(self.verify) == has(oldSelf.verify) && (!has(self.verify) || self.verify == oldSelf.verify)",fieldPath=".verify",message="cannot change; create another Turn"
// +kubebuilder:validation:XValidation:rule=`oldSelf.hasValue() || size(bytes(self.prompt)) < 174000 || size(bytes(self.prompt)) + size(self.prompt.findAll(r'["\\\n\r\t]')) + 5 * size(self.prompt.findAll(r'[^\t\n\r !-%\x27-;=?-\x{2027}\x{202A}-\x{10FFFF}]')) <= 1048576`,optionalOldSelf=true,fieldPath=".prompt",message="is over 1 MiB as JSON, where a control character, <, > and & take six bytes each; put the material in a file in the workspace, and refer to it"
// +kubebuilder:validation:XValidation:rule=`oldSelf.hasValue() || !self.prompt.matches(r'[\x7F-\x84\x86-\x9F\x{FFFE}\x{FFFF}]')`,optionalOldSelf=true,fieldPath=".prompt",message="has a control character from U+007F to U+009F, or U+FFFE or U+FFFF, which kubectl cannot print; remove it"
// +kubebuilder:validation:XValidation:rule=`oldSelf.hasValue() || !has(self.verify) || !self.verify.matches(r'[\x7F-\x84\x86-\x9F\x{FFFE}\x{FFFF}]')`,optionalOldSelf=true,fieldPath=".verify",message="has a control character from U+007F to U+009F, or U+FFFE or U+FFFF, which kubectl cannot print; remove it"
// +kubebuilder:validation:XValidation:rule="has(self.after) == has(oldSelf.after) && (!has(self.after) || self.after == oldSelf.after)",fieldPath=".after",message="cannot change; create another Turn"
// +kubebuilder:validation:XValidation:rule="(has(self.steer) && self.steer) == (has(oldSelf.steer) && oldSelf.steer)",fieldPath=".steer",message="cannot change; create another Turn"
// +kubebuilder:validation:XValidation:rule="!has(self.steer) || !self.steer || !has(self.verify)",fieldPath=".verify",message="cannot go with steer, since the running Turn has its own"
type TurnSpec struct {
	// sessionName names the Session in this namespace that the Turn belongs to. It cannot change.
	// If the Session does not exist yet, the Turn waits for it.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot change; create another Turn"
	// +required
	SessionName ObjectName `json:"sessionName"`

	// prompt is the user's message: not blank, at most 512 KiB, and at most 1 MiB as JSON. It cannot change.
	// +required
	Prompt string `json:"prompt"`

	// timeout is the longest that the Turn may run, counted from its start.
	// A change has no effect once the Turn has started.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')`,message="must be a positive duration in ms, s, m or h, such as 90s or 1h30m"
	// +kubebuilder:default="30m"
	// +optional
	Timeout *metav1.Duration `json:"timeout,omitempty"`

	// startTimeout is the longest that the Turn may wait to start, counted from its creation.
	// It can change while the Turn waits.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule=`self.matches('^([0-9]{1,6}([.][0-9]+)?(ms|s|m|h))+$') && duration(self) > duration('0s')`,message="must be a positive duration in ms, s, m or h, such as 90s or 1h30m"
	// +kubebuilder:default="24h"
	// +optional
	StartTimeout *metav1.Duration `json:"startTimeout,omitempty"`

	// verify is a shell script that must exit with 0, after the agent's answer, for the Turn to succeed.
	// It runs confined like the agent, within the timeout: in the repository if there is just one, and
	// else in the work directory. Unset means that the answer is enough. It cannot change.
	// +kubebuilder:validation:MaxLength=16384
	// +optional
	Verify string `json:"verify,omitempty"`

	// after names Turns, in any Session of this namespace, to wait for. In the prompt, {previous} then becomes
	// their outputs, in this order, and {previous.NAME} that of one; {{previous}} is the text {previous}.
	// Unset means no such wait, and a prompt that is sent as it is. It cannot change.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=64
	// +optional
	After []Dependency `json:"after,omitempty"`

	// steer delivers the prompt into the Session's running Turn, after its current model request and tool calls.
	// This Turn then shares the running Turn's outcome and output, and cancelling this Turn cancels both.
	// With Pi, or with nothing running, it is an ordinary Turn. Unset means false. It cannot change.
	// +optional
	Steer bool `json:"steer,omitempty"`

	// decision answers the call in status.approval. Replace it to answer the next.
	// +optional
	Decision *Decision `json:"decision,omitempty"`

	// cancel ends the Turn, or keeps it from starting. Unset means false. It can only become true.
	// +optional
	Cancel bool `json:"cancel,omitempty"`

	// ttlSecondsAfterFinished deletes the Turn so long after it has finished, its processes are gone and
	// nothing waits for it. Its events stay with the Session. Unset means that it is kept. It can change.
	// +kubebuilder:validation:Minimum=0
	// +optional
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
}

// The results of a Decision.
const (
	Allow = "allow"
	Deny  = "deny"
)

// Decision allows or denies one call.
//
// +kubebuilder:validation:XValidation:rule="self.toolUseID != oldSelf.toolUseID || self.result == oldSelf.result",fieldPath=".result",message="cannot change: this call has been decided"
type Decision struct {
	// toolUseID is the call. A decision on any other has no effect.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^sevt_[A-Z0-9]+$`
	// +required
	ToolUseID string `json:"toolUseID"`

	// result is allow or deny.
	// +kubebuilder:validation:Enum=allow;deny
	// +required
	Result string `json:"result"`

	// message tells the model why the call is denied.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Message string `json:"message,omitempty"`
}

// Approval is a call that waits for a Decision.
type Approval struct {
	// toolUseID is the id of its agent.tool_use event.
	ToolUseID string `json:"toolUseID"`
	// tool is the tool's name.
	Tool string `json:"tool"`
	// input is its arguments as JSON. Past 16 KiB their middle is cut and marked; the event has them whole.
	Input string `json:"input"`
}

// Dependency is a Turn that another waits for.
type Dependency struct {
	// name is the Turn. If it does not exist yet, that is waited for too.
	// +required
	Name ObjectName `json:"name"`

	// condition is Succeeded, so that any other outcome fails this Turn, or Finished, for any outcome.
	// +kubebuilder:validation:Enum=Succeeded;Finished
	// +kubebuilder:default=Succeeded
	// +optional
	Condition string `json:"condition,omitempty"`
}

// TurnStatus is a small projection of the Turn's events.
type TurnStatus struct {
	Observation `json:",inline"`

	// phase is Pending, Running, or one of the terminal phases.
	// +optional
	Phase TurnPhase `json:"phase,omitempty"`

	// order is the Turn's place among those of its Session. Lower ones run first.
	// +optional
	Order int64 `json:"order,omitempty"`

	// sessionID is the id of the Session that the Turn is bound to.
	// +optional
	SessionID string `json:"sessionID,omitempty"`

	// nodeName is the NodeAgent of that Session.
	// +optional
	NodeName string `json:"nodeName,omitempty"`

	// model is the id of the model that the Turn was started with.
	// +optional
	Model string `json:"model,omitempty"`

	// startTime is when the Turn started. Unset means that its prompt has not been sent.
	// +optional
	StartTime *metav1.Time `json:"startTime,omitempty"`

	// finishTime is when the Turn reached a terminal phase.
	// +optional
	FinishTime *metav1.Time `json:"finishTime,omitempty"`

	// firstSeq is the seq of the Turn's first event in the Session's log.
	// +optional
	FirstSeq int64 `json:"firstSeq,omitempty"`

	// lastSeq is the seq of its last event. Unset until the Turn has finished.
	// +optional
	LastSeq int64 `json:"lastSeq,omitempty"`

	// approval is the call that the Turn waits for a decision on. Unset while there is none.
	// +optional
	Approval *Approval `json:"approval,omitempty"`

	// steered names the Turn that this one was delivered into. Its events carry that name.
	// +optional
	Steered string `json:"steered,omitempty"`

	// output is the model's final answer, up to 16 KiB. Unset if it gave none.
	// +optional
	Output string `json:"output,omitempty"`

	// outputTruncated says that output was cut. The log has the answer whole.
	// +optional
	OutputTruncated bool `json:"outputTruncated,omitempty"`

	// filesChanged counts the files that the Turn added, changed or removed, but for those that git
	// ignores. Unset until it has finished, and where they could not be counted. A count that takes
	// over 3 seconds comes after the outcome.
	// +optional
	FilesChanged *int64 `json:"filesChanged,omitempty"`

	// usage sums the Turn's model requests so far, failed ones, compaction and subagents included.
	// +optional
	Usage *Usage `json:"usage,omitempty"`

	// idleSince is when ttlSecondsAfterFinished began to count. Unset while it does not.
	// +optional
	IdleSince *metav1.Time `json:"idleSince,omitempty"`
}

// Usage counts model requests and their tokens.
type Usage struct {
	// requests is the number of model requests.
	Requests int64 `json:"requests"`
	// inputTokens were read by the model, apart from those in cacheReadTokens and cacheWriteTokens.
	InputTokens int64 `json:"inputTokens"`
	// outputTokens were written by the model, thinking included.
	OutputTokens int64 `json:"outputTokens"`
	// cacheReadTokens came from the provider's prompt cache.
	CacheReadTokens int64 `json:"cacheReadTokens"`
	// cacheWriteTokens went into the provider's prompt cache.
	CacheWriteTokens int64 `json:"cacheWriteTokens"`
	// costUSD is the cost of the requests to models with prices. Unset if there was none.
	// +optional
	CostUSD USD `json:"costUSD,omitempty"`
	// partlyPriced says that costUSD leaves out requests to models without prices.
	// +optional
	PartlyPriced bool `json:"partlyPriced,omitempty"`
	// estimated says that piloop has estimated some of the tokens, since the provider did not count them.
	// +optional
	Estimated bool `json:"estimated,omitempty"`
}

// Finished reports whether the Turn is in a terminal phase.
func (t *Turn) Finished() bool {
	return meta.IsStatusConditionTrue(t.Status.Conditions, ConditionFinished)
}

// Mark gives the Turn its MarkAnnotation.
func (t *Turn) Mark() {
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, MarkAnnotation, t.Namespace+"/"+t.Name)
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, MarkedUIDAnnotation, string(t.UID))
}

// Marked reports whether the Turn bears its own mark. A renamed copy bears that of its original.
func (t *Turn) Marked() bool { return t.Annotations[MarkAnnotation] == t.Namespace+"/"+t.Name }

// IsRestoredCopy reports whether the Turn has been created with its own mark.
func (t *Turn) IsRestoredCopy() bool {
	return t.Marked() && t.Annotations[MarkedUIDAnnotation] != string(t.UID)
}

// SessionKey names the Turn's Session.
func (t *Turn) SessionKey() types.NamespacedName {
	return types.NamespacedName{Namespace: t.Namespace, Name: string(t.Spec.SessionName)}
}

// TurnList is a list of Turns.
//
// +kubebuilder:object:root=true
type TurnList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Turn `json:"items"`
}
