package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// LedgerName is the name of each namespace's one Ledger.
const LedgerName = "default"

// Ledger is what the Turns of one namespace have spent, over time. It outlasts them and their Sessions.
// The node agents create and write it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=pled
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'default'",message="must be named default"
// +kubebuilder:printcolumn:name="Requests",type=integer,JSONPath=`.total.requests`
// +kubebuilder:printcolumn:name="In",type=integer,JSONPath=`.total.inputTokens`
// +kubebuilder:printcolumn:name="Out",type=integer,JSONPath=`.total.outputTokens`
// +kubebuilder:printcolumn:name="USD",type=string,JSONPath=`.total.costUSD`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Ledger struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// total is the sum of the entries.
	// +optional
	Total Usage `json:"total,omitzero"`

	// entries has the periods in which something was spent, oldest first. A period lasts 2 minutes in the last hour, an hour in
	// the last day, 6 hours in the last week, a day in the last month, and 30 days before that. Days are those of UTC.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1000
	// +optional
	Entries []LedgerEntry `json:"entries,omitempty"`

	// booked has, for each node, the number of the last request that it has added. So no request is added twice.
	// +optional
	Booked map[string]int64 `json:"booked,omitempty"`
}

// LedgerEntry is what was spent in one period.
type LedgerEntry struct {
	// time is that of the period's last model request.
	Time metav1.Time `json:"time"`
	// usage sums the period's model requests.
	Usage Usage `json:"usage"`
}

// LedgerList is a list of Ledgers.
//
// +kubebuilder:object:root=true
type LedgerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Ledger `json:"items"`
}
