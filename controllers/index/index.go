// Package index has the indexes of the reconcilers' cache, and the lookups that use them.
//
// A lookup returns the cache's own objects. Copy one before you change it.
package index

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/controllers/status"
)

// The indexes of Turns.
var (
	TurnsBySession = ofTurns("session", func(turn *v1alpha1.Turn) []string {
		return []string{turn.SessionKey().Name}
	})
	UnboundTurnsBySession = ofTurns("unboundInSession", func(turn *v1alpha1.Turn) []string {
		return keyIf(turn.Status.NodeName == "", turn.SessionKey().Name)
	})
	UnfinishedTurnsBySession = ofTurns("unfinishedInSession", func(turn *v1alpha1.Turn) []string {
		return keyIf(!turn.Finished(), turn.SessionKey().Name)
	})
	SteeringTurnsBySession = ofTurns("steeringInSession", func(turn *v1alpha1.Turn) []string {
		return keyIf(!turn.Finished() && turn.Spec.Steer, turn.SessionKey().Name)
	})
	// WaitingTurnsByDependency has the Turns that have yet to start, by each name in their spec.after.
	WaitingTurnsByDependency = ofTurns("dependency", func(turn *v1alpha1.Turn) (names []string) {
		if !turn.Finished() && turn.Status.StartTime == nil {
			for _, dependency := range turn.Spec.After {
				names = append(names, string(dependency.Name))
			}
		}
		return names
	})
	// OpenTurnsByNode has the Turns for which their node still has something to write.
	OpenTurnsByNode = ofTurns("openOnNode", func(turn *v1alpha1.Turn) []string {
		open := !turn.Finished() || status.MayHaveProcesses(turn) || turn.Generation != turn.Status.ObservedGeneration
		return keyIf(open, turn.Status.NodeName)
	})
)

// The indexes of Sessions.
var (
	SessionsByAgent = ofSessions("agent", func(session *v1alpha1.Session) []string {
		return []string{string(session.Spec.AgentName)}
	})
	// SessionsByOrigin has forks by their source, and children by their parent.
	SessionsByOrigin = ofSessions("source", func(session *v1alpha1.Session) []string {
		return keyIf(session.Origin() != "", session.Origin())
	})
	// SessionsByNode has the Sessions that are not bound yet under the empty name.
	SessionsByNode = ofSessions("node", func(session *v1alpha1.Session) []string {
		return []string{session.Status.NodeName}
	})
)

func keyIf(included bool, key string) []string {
	if included {
		return []string{key}
	}
	return nil
}

// Register adds the indexes to a cache. Call it once for each manager.
func Register(ctx context.Context, cache client.FieldIndexer) error {
	all := []interface {
		register(context.Context, client.FieldIndexer) error
	}{
		TurnsBySession, UnboundTurnsBySession, UnfinishedTurnsBySession, SteeringTurnsBySession, WaitingTurnsByDependency, OpenTurnsByNode,
		SessionsByAgent, SessionsByOrigin, SessionsByNode,
	}
	for _, index := range all {
		if err := index.register(ctx, cache); err != nil {
			return err
		}
	}
	return nil
}
