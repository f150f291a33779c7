package v1alpha1

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/piloop/piloop/api/v1alpha1/reason"
)

// NodeAgent is what the daemon on one node reports of itself. The daemon creates it.
// Deleting the NodeAgent of a silent node gives the node up, and releases its Sessions.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,shortName=pna,categories=piloop
// +kubebuilder:selectablefield:JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Schedulable",type=string,JSONPath=`.status.conditions[?(@.type=="Schedulable")].status`
// +kubebuilder:printcolumn:name="Pi",type=string,JSONPath=`.status.engines[?(@.name=="pi")].version`
// +kubebuilder:printcolumn:name="Max Turns",type=integer,JSONPath=`.status.capacity.turns`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Version",type=string,priority=1,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type NodeAgent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is for administrators.
	// +kubebuilder:default={}
	// +optional
	Spec NodeAgentSpec `json:"spec,omitzero"`

	// status is the node's capacity and the result of its checks.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status NodeAgentStatus `json:"status,omitzero"`
}

// NodeAgentSpec is what an administrator decides about a node.
type NodeAgentSpec struct {
	// unschedulable keeps new Sessions from the node, except forks and Sessions that name it. The
	// Sessions that it has go on. Cordoning its Kubernetes Node does the same. Unset means false.
	// +optional
	Unschedulable bool `json:"unschedulable,omitempty"`
}

// NodeAgentStatus is a node's capacity and the result of its checks.
type NodeAgentStatus struct {
	Observation `json:",inline"`

	// version is the version of piloop on the node.
	// +optional
	Version string `json:"version,omitempty"`

	// capacity is how much work the node takes.
	// +optional
	Capacity Capacity `json:"capacity,omitzero"`

	// engines has a check for each engine: whether the node can run it.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	// +optional
	Engines []Check `json:"engines,omitempty"`

	// models has a check for each model in Settings: whether its placeholders resolve on the node.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Models []ModelCheck `json:"models,omitempty"`

	// protections has a check for each thing that confinement can keep an agent from doing.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Protections []Check `json:"protections,omitempty"`

	// checks are those of git, of the data directory and of the event log.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Checks []Check `json:"checks,omitempty"`

	// labels are those of the Kubernetes Node. A Session's nodeSelector sees them, and the NodeAgent's own.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// endpoint is where the controller reaches the node. Unset on the local server.
	// +optional
	Endpoint Endpoint `json:"endpoint,omitzero"`

	// unclaimed are some of the work directories that belong to no Session. piloop never deletes them.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=16
	// +optional
	Unclaimed []string `json:"unclaimed,omitempty"`

	// pid is the process that has reported this.
	// +optional
	PID int `json:"pid,omitempty"`

	// checkedSettings identifies the Settings that models describes, as UID/generation.
	// +optional
	CheckedSettings string `json:"checkedSettings,omitempty"`
}

// Endpoint is where a node serves the subresources of its Sessions.
type Endpoint struct {
	// address is a host and a port.
	Address string `json:"address"`

	// certificate is the only one that the controller accepts there, in DER. Its key is in the node
	// agent's memory alone.
	Certificate []byte `json:"certificate"`
}

// Capacity is how much work a node takes.
type Capacity struct {
	// turns is how many Turns run at once.
	Turns int32 `json:"turns"`
}

// Check is the result of testing one thing on a node.
type Check struct {
	// name is what was tested.
	Name string `json:"name"`

	// ready says whether it works.
	Ready bool `json:"ready"`

	// version is the version that was found, where there is one.
	// +optional
	Version string `json:"version,omitempty"`

	// reason is the code with which a Turn would fail. Unset when ready.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message names the cause and the remedy. Unset when ready.
	// +optional
	Message string `json:"message,omitempty"`
}

// ModelCheck is the check of a model.
type ModelCheck struct {
	Check `json:",inline"`

	// values are those in force on the node. Unset unless the model resolves.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=96
	// +optional
	Values []ModelValue `json:"values,omitempty"`
}

// Engine returns the check of that engine, or nil if the node has not reported one.
func (s *NodeAgentStatus) Engine(name string) *Check {
	i := slices.IndexFunc(s.Engines, func(c Check) bool { return c.Name == name })
	if i < 0 {
		return nil
	}
	return &s.Engines[i]
}

// Silent reports whether the controller has stopped hearing from the node.
func (n *NodeAgent) Silent() bool {
	return n.Status.Condition(ConditionReady).Reason == reason.NodeUnreachable
}

// NodeAgentList is a list of NodeAgents.
//
// +kubebuilder:object:root=true
type NodeAgentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeAgent `json:"items"`
}
