package dependency

import (
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/index"
	"github.com/piloop/piloop/internal/problem"
)

// checkNoCycle returns a problem if the Turn waits for itself, through spec.after and the order of each Session.
func checkNoCycle(ctx context.Context, cache client.Reader, turn *v1alpha1.Turn) error {
	search := cycleSearch{cache: cache, start: turn, visited: map[string]bool{}}
	path, err := search.fromTurn(ctx, turn)
	if err != nil || path == nil {
		return err
	}
	return problem.New(reason.DependencyFailed, "The Turn waits for itself: %s. A Turn also waits for the earlier ones of its Session. "+
		"Change spec.after or the order, and create them again.", turn.Name+" → "+strings.Join(slices.Compact(path), " → "))
}

// cycleSearch is a depth-first search. Its methods return the names of the Turns that lead back to the start, or nil.
type cycleSearch struct {
	cache   client.Reader
	start   *v1alpha1.Turn
	visited map[string]bool
}

// fromTurn follows the Turns in spec.after.
func (s cycleSearch) fromTurn(ctx context.Context, turn *v1alpha1.Turn) ([]string, error) {
	dependencies, err := Read(ctx, s.cache, turn)
	if err != nil {
		return nil, err
	}
	for _, dependency := range dependencies {
		if dependency == nil || dependency.Finished() || dependency.Status.NodeName != "" { // A bound Turn waits for no dependency.
			continue
		}
		path, err := s.fromDependency(ctx, dependency)
		if err != nil {
			return nil, err
		}
		if path != nil {
			return append([]string{dependency.Name}, path...), nil
		}
	}
	return nil, nil
}

// fromDependency follows the dependency itself, and the Turns that come before it in its Session.
func (s cycleSearch) fromDependency(ctx context.Context, dependency *v1alpha1.Turn) ([]string, error) {
	if dependency.SessionKey() == s.start.SessionKey() {
		if dependency.Status.Order >= s.start.Status.Order {
			return []string{s.start.Name}, nil
		}
		return nil, nil // An earlier Turn has its own search. So has one without an order, once it gets one.
	}
	queue, err := index.UnfinishedTurnsBySession.List(ctx, s.cache, dependency.SessionKey())
	if err != nil {
		return nil, err
	}
	for i := range queue {
		other := &queue[i]
		if s.visited[other.Name] || other.Name != dependency.Name && !ComesBefore(other, dependency) {
			continue
		}
		s.visited[other.Name] = true
		path, err := s.fromTurn(ctx, other)
		if err != nil {
			return nil, err
		}
		if path != nil {
			return append([]string{other.Name}, path...), nil
		}
	}
	return nil, nil
}

// ComesBefore compares two Turns of one Session. A Turn that has no order yet will get a later one than all that have.
func ComesBefore(a, b *v1alpha1.Turn) bool {
	return a.Status.Order != 0 && (b.Status.Order == 0 || a.Status.Order < b.Status.Order)
}
