package status

import (
	"fmt"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
)

// NewCheck returns a NodeAgent's entry for a check that has returned err.
func NewCheck(name string, err error) v1alpha1.Check {
	check := v1alpha1.Check{Name: name, Ready: err == nil}
	if p, ok := problem.As(problem.OrStorageFailed(err)); ok {
		check.Reason, check.Message = p.Reason, shownMessage(p.Message)
	}
	return check
}

// EngineCheck returns what a node, which may be nil, has found out about an engine.
func EngineCheck(node *v1alpha1.NodeAgent, engine string) v1alpha1.Check {
	if node != nil && node.Status.Engine(engine) != nil {
		return *node.Status.Engine(engine)
	}
	return v1alpha1.Check{Reason: reason.WaitingForNode, Message: fmt.Sprintf("The node has yet to check the engine %s.", engine)}
}

// SettingsRevision identifies the version of Settings that a node has checked.
func SettingsRevision(settings *v1alpha1.Settings) string {
	return fmt.Sprintf("%s/%d", settings.UID, settings.Generation)
}
