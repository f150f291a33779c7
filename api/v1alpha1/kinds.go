package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind describes one of piloop's kinds. The names and the scope repeat those of its CRD, and a test compares them.
//
// +kubebuilder:object:generate=false
type Kind struct {
	Name      string
	Singular  string
	Plural    string
	ShortName string

	Namespaced bool
	// Workload says that the objects stand for work, so they are numerous and change often.
	Workload bool

	// Object and List are empty values of the Go types. Copy them before use.
	Object runtime.Object
	List   runtime.Object
}

// Kinds lists every kind. The scheme, the REST mapper, the embedded server, the CLI and the dashboard all read this table.
var Kinds = []Kind{
	{
		Name: "Session", Singular: "session", Plural: "sessions", ShortName: "sess",
		Namespaced: true, Workload: true, Object: &Session{}, List: &SessionList{},
	},
	{
		Name: "Turn", Singular: "turn", Plural: "turns", ShortName: "trn",
		Namespaced: true, Workload: true, Object: &Turn{}, List: &TurnList{},
	},
	{
		Name: "Agent", Singular: "agent", Plural: "agents", ShortName: "pag",
		Namespaced: true, Object: &Agent{}, List: &AgentList{},
	},
	{
		Name: "Ledger", Singular: "ledger", Plural: "ledgers", ShortName: "pled",
		Namespaced: true, Object: &Ledger{}, List: &LedgerList{},
	},
	{
		Name: "Settings", Singular: "setting", Plural: "settings", ShortName: "pset",
		Object: &Settings{}, List: &SettingsList{},
	},
	{
		Name: "NodeAgent", Singular: "nodeagent", Plural: "nodeagents", ShortName: "pna",
		Object: &NodeAgent{}, List: &NodeAgentList{},
	},
}

// KindNamed finds a kind by one of the lower-case names that kubectl accepts: singular, plural or short.
func KindNamed(name string) (Kind, bool) {
	for _, kind := range Kinds {
		if name == kind.Singular || name == kind.Plural || name == kind.ShortName {
			return kind, true
		}
	}
	return Kind{}, false
}

// Resource returns the API resource that serves the kind.
func (k Kind) Resource() schema.GroupVersionResource { return GroupVersion.WithResource(k.Plural) }

// AddToScheme registers every kind.
func AddToScheme(scheme *runtime.Scheme) error {
	for _, kind := range Kinds {
		scheme.AddKnownTypes(GroupVersion, kind.Object, kind.List)
	}
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
