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

// Turns is an index of Turns, by the name of another object.
type Turns struct {
	name string
	keys func(*v1alpha1.Turn) []string
}

// Sessions is an index of Sessions, by the name of another object.
type Sessions struct {
	name string
	keys func(*v1alpha1.Session) []string
}

// The indexes of Turns.
var (
	TurnsBySession = Turns{"session", func(turn *v1alpha1.Turn) []string {
		return []string{turn.SessionKey().Name}
	}}
	UnfinishedTurnsBySession = Turns{"unfinishedInSession", func(turn *v1alpha1.Turn) []string {
		return keyIf(!turn.Finished(), turn.SessionKey().Name)
	}}
	SteeringTurnsBySession = Turns{"steeringInSession", func(turn *v1alpha1.Turn) []string {
		return keyIf(!turn.Finished() && turn.Spec.Steer, turn.SessionKey().Name)
	}}
	// WaitingTurnsByDependency has the Turns that have yet to start, by each name in their spec.after.
	WaitingTurnsByDependency = Turns{"dependency", func(turn *v1alpha1.Turn) (names []string) {
		if !turn.Finished() && turn.Status.StartTime == nil {
			for _, dependency := range turn.Spec.After {
				names = append(names, string(dependency.Name))
			}
		}
		return names
	}}
	// OpenTurnsByNode has the Turns for which their node still has something to write.
	OpenTurnsByNode = Turns{"openOnNode", func(turn *v1alpha1.Turn) []string {
		open := !turn.Finished() || status.MayHaveProcesses(turn) || turn.Generation != turn.Status.ObservedGeneration
		return keyIf(open, turn.Status.NodeName)
	}}
)

// The indexes of Sessions.
var (
	SessionsByAgent = Sessions{"agent", func(session *v1alpha1.Session) []string {
		return []string{string(session.Spec.AgentName)}
	}}
	// SessionsByOrigin has forks by their source, and children by their parent.
	SessionsByOrigin = Sessions{"source", func(session *v1alpha1.Session) []string {
		return keyIf(session.Origin() != "", session.Origin())
	}}
	// SessionsByNode has the Sessions that are not bound yet under the empty name.
	SessionsByNode = Sessions{"node", func(session *v1alpha1.Session) []string {
		return []string{session.Status.NodeName}
	}}
)

func keyIf(included bool, key string) []string {
	if included {
		return []string{key}
	}
	return nil
}

// Register adds the indexes to a cache. Call it once for each manager.
func Register(ctx context.Context, cache client.FieldIndexer) error {
	ofTurns := []Turns{TurnsBySession, UnfinishedTurnsBySession, SteeringTurnsBySession, WaitingTurnsByDependency, OpenTurnsByNode}
	for _, index := range ofTurns {
		keys := func(object client.Object) []string { return index.keys(object.(*v1alpha1.Turn)) }
		if err := cache.IndexField(ctx, &v1alpha1.Turn{}, index.name, keys); err != nil {
			return err
		}
	}
	for _, index := range []Sessions{SessionsByAgent, SessionsByOrigin, SessionsByNode} {
		keys := func(object client.Object) []string { return index.keys(object.(*v1alpha1.Session)) }
		if err := cache.IndexField(ctx, &v1alpha1.Session{}, index.name, keys); err != nil {
			return err
		}
	}
	return nil
}

// List returns the Turns under the key's name, in the key's namespace. A key without a namespace is for all namespaces.
func (i Turns) List(ctx context.Context, cache client.Reader, key client.ObjectKey) ([]v1alpha1.Turn, error) {
	var turns v1alpha1.TurnList
	err := cache.List(ctx, &turns, lookup(i.name, key)...)
	return turns.Items, err
}

// List returns the Sessions under the key's name, in the key's namespace. A key without a namespace is for all namespaces.
func (i Sessions) List(ctx context.Context, cache client.Reader, key client.ObjectKey) ([]v1alpha1.Session, error) {
	var sessions v1alpha1.SessionList
	err := cache.List(ctx, &sessions, lookup(i.name, key)...)
	return sessions.Items, err
}

func lookup(index string, key client.ObjectKey) []client.ListOption {
	return []client.ListOption{client.InNamespace(key.Namespace), client.MatchingFields{index: key.Name}, client.UnsafeDisableDeepCopy}
}
