package v1alpha1

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SettingsName is the only name that Settings can have.
const SettingsName = "default"

// The engines.
const (
	// EnginePi runs each Turn in one process of the Pi coding agent.
	EnginePi = "pi"
	// EngineBuiltin runs it within the node agent.
	EngineBuiltin = "builtin"
)

// Settings is the administrator's configuration: the engine, the sandbox and the models.
// Its Ready condition is the Settings test, which sums up the checks of every node.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:scope=Cluster,path=settings,singular=setting,shortName=pset,categories=piloop
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="there is one Settings object: set metadata.name to default"
// +kubebuilder:selectablefield:JSONPath=`.spec.loopEngine.provider`
// +kubebuilder:printcolumn:name="Engine",type=string,JSONPath=`.spec.loopEngine.provider`
// +kubebuilder:printcolumn:name="Model",type=string,JSONPath=`.status.defaultModel`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type Settings struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the configuration. Every field can change.
	// +required
	Spec SettingsSpec `json:"spec"`

	// status is the result of the Settings test.
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status SettingsStatus `json:"status,omitzero"`
}

// SettingsSpec is the administrator's configuration.
//
// +kubebuilder:validation:XValidation:rule="!has(self.defaultModel) || self.models.exists(m, m.name == self.defaultModel)",fieldPath=".defaultModel",message="must be the name of an entry in spec.models; leave it out to use the first"
type SettingsSpec struct {
	// loopEngine chooses what runs the agent loop.
	// +kubebuilder:default={}
	// +optional
	LoopEngine LoopEngine `json:"loopEngine,omitzero"`

	// sandbox chooses where the agent's tools run.
	// +kubebuilder:default={}
	// +optional
	Sandbox Sandbox `json:"sandbox,omitzero"`

	// defaultModel names the model for Sessions that choose none. Unset means the first of models.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	// +optional
	DefaultModel string `json:"defaultModel,omitempty"`

	// models lists what Agents and Sessions can select. A change applies from the next Turn.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +required
	Models []Model `json:"models"`

	// defaultBudget gives each Session the caps that its own budget leaves out. Unset means none.
	// +optional
	DefaultBudget Budget `json:"defaultBudget,omitzero"`

	// gitIdentity is the author of the agent's commits. Unset means piloop <piloop@localhost>.
	// +optional
	GitIdentity GitIdentity `json:"gitIdentity,omitzero"`
}

// GitIdentity is the author of commits.
type GitIdentity struct {
	// name is the author's.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Name string `json:"name,omitempty"`

	// email is the author's address.
	// +kubebuilder:validation:MaxLength=256
	// +optional
	Email string `json:"email,omitempty"`
}

// LoopEngine chooses what runs the agent loop.
type LoopEngine struct {
	// provider is pi, or builtin, which needs no Node and has approvals and steering. It is copied to
	// each new Session once; a change leaves existing Sessions as they are.
	// +kubebuilder:validation:Enum=pi;builtin
	// +kubebuilder:default=pi
	// +optional
	Provider string `json:"provider,omitempty"`
}

// Sandbox chooses where the agent's tools run.
type Sandbox struct {
	// provider must be local: a work directory on the node.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="self == 'local'",message="pi_sandbox_provider_not_supported: Pi runs in a work directory on the node, not in a docker, kubernetes or self-hosted sandbox; set it to local"
	// +kubebuilder:default=local
	// +optional
	Provider string `json:"provider,omitempty"`

	// readPaths can be read by every agent, beside the system and the toolchains on PATH.
	// The data directory stays out of reach, even within one of them.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	ReadPaths []AbsolutePath `json:"readPaths,omitempty"`

	// writePaths can be read and written by every agent, beside its own workspace.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	WritePaths []AbsolutePath `json:"writePaths,omitempty"`

	// hostPathRoots are where Sessions and Agents may name repositories and skills on the node.
	// Unset means nowhere.
	// +kubebuilder:validation:MaxItems=64
	// +optional
	HostPathRoots []AbsolutePath `json:"hostPathRoots,omitempty"`

	// allowUnconfined lets Turns run on a node that cannot confine files, with all the access of the
	// node agent's user. Nodes that can confine them always do. Unset means false.
	// +optional
	AllowUnconfined bool `json:"allowUnconfined,omitempty"`
}

// AbsolutePath is a path on a node.
// +kubebuilder:validation:MaxLength=1024
// +kubebuilder:validation:XValidation:rule=`self.matches('^(/|[A-Za-z]:)')`,message="must be an absolute path; ~ and variables are not expanded"
type AbsolutePath string

// SettingsStatus is the result of the Settings test.
type SettingsStatus struct {
	Observation `json:",inline"`

	// defaultModel is the model that Sessions get when they choose none.
	// +optional
	DefaultModel string `json:"defaultModel,omitempty"`

	// models has the values in force for each model, as the first node that can resolve it has them.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	// +optional
	Models []ModelStatus `json:"models,omitempty"`
}

// Model returns the model of that name, the default one for no name, and nil if there is none.
func (s *SettingsSpec) Model(name string) *Model {
	name = cmp.Or(name, s.DefaultModel)
	i := slices.IndexFunc(s.Models, func(m Model) bool { return name == "" || m.Name == name })
	if i < 0 {
		return nil
	}
	return &s.Models[i]
}

// SettingsList is a list of Settings.
//
// +kubebuilder:object:root=true
type SettingsList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Settings `json:"items"`
}
