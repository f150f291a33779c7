package client

import "github.com/piloop/piloop/api/v1alpha1"

// relation is how a new Session relates to the Session that it is made from.
type relation int

const (
	asFork relation = iota
	asChild
)

// inherit returns the settings that a fork or a child takes from its source.
//
// It copies everything and then clears what must not carry over, so a new field is inherited unless it is cleared here.
// A test fails until the new field has a row in its table.
func inherit(source v1alpha1.SessionSpec, as relation) v1alpha1.SessionSpec {
	spec := *source.DeepCopy()

	// The node and the files come from the source Session itself.
	spec.Workspace = v1alpha1.Workspace{}
	spec.NodeName = ""
	spec.NodeSelector = nil

	// These describe the source's own origin and lifetime.
	spec.ForkFrom = nil
	spec.Parent = nil
	spec.Stopped = false
	spec.TTLSecondsAfterIdle = nil

	if as == asChild {
		// A child runs as its own Agent, within the budget that its parent's Turn gives it.
		spec.AgentName = ""
		spec.Model = ""
		spec.Thinking = ""
		spec.Budget = v1alpha1.Budget{}
	}
	return spec
}
