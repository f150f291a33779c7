package controllers

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/text/previous"
	"github.com/piloop/piloop/pkg/engine"
)

// dependenciesOf reads the Turns that spec.after names. Those that do not exist are nil.
func dependenciesOf(ctx context.Context, reader client.Reader, turn *v1alpha1.Turn) ([]*v1alpha1.Turn, error) {
	all := make([]*v1alpha1.Turn, len(turn.Spec.After))
	for i, each := range turn.Spec.After {
		var err error
		if all[i], err = find[v1alpha1.Turn](ctx, reader, client.ObjectKey{Namespace: turn.Namespace, Name: string(each.Name)}); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// unmet returns the first dependency that has failed, or else the first that is still to come.
func unmet(turn *v1alpha1.Turn, dependencies []*v1alpha1.Turn) (pending *engine.Error) {
	for i, found := range dependencies {
		switch wanted := turn.Spec.After[i]; {
		case found == nil:
			pending = cmp.Or(pending, engine.Errorf(reason.DependencyPending, "Turn %q, which spec.after names, does not exist. Apply it.", wanted.Name))
		case !found.Finished():
			pending = cmp.Or(pending, engine.Errorf(reason.DependencyPending, "Turn %q, which spec.after names, has yet to finish. This one starts after it.", wanted.Name))
		case wanted.Condition != v1alpha1.ConditionFinished && found.Status.Phase != v1alpha1.TurnSucceeded:
			return engine.Errorf(reason.DependencyFailed, "Turn %q, which spec.after names, ended with %s. Solve that, and create both again.",
				wanted.Name, found.Status.Condition(v1alpha1.ConditionFinished).Reason)
		}
	}
	return pending
}

// hindered says what the Turn's dependencies mean for it now.
func (a api) hindered(ctx context.Context, turn *v1alpha1.Turn) (*engine.Error, error) {
	if problem := checkPlaceholders(turn); problem != nil {
		return problem, nil
	}
	dependencies, err := dependenciesOf(ctx, a, turn)
	problem := unmet(turn, dependencies)
	if err != nil || problem == nil || problem.Reason != reason.DependencyPending {
		return problem, err
	}
	search := cycleSearch{api: a, start: turn, seen: map[string]bool{}}
	path, err := search.from(ctx, turn)
	if path != nil {
		problem = engine.Errorf(reason.DependencyFailed, "The Turn waits for itself: %s. A Turn also waits for the earlier ones of its Session. Change spec.after or the order, and create them again.",
			strings.Join(append([]string{turn.Name}, path...), " → "))
	}
	return problem, err
}

// checkPlaceholders finds a mistyped name before anything has been waited for.
func checkPlaceholders(turn *v1alpha1.Turn) *engine.Error {
	if len(turn.Spec.After) == 0 {
		return nil
	}
	var named []previous.Output
	for _, each := range turn.Spec.After {
		named = append(named, previous.Output{Name: string(each.Name)})
	}
	if _, err := previous.Expand(turn.Spec.Prompt, named); err != nil {
		return engine.Errorf(reason.InvalidConfiguration, "In the prompt, %v. Create the Turn again.", err)
	}
	return nil
}

// cycleSearch follows what a Turn waits for, by spec.after and by the order of each Session.
type cycleSearch struct {
	api
	start *v1alpha1.Turn
	seen  map[string]bool
}

// from returns the names that lead from the Turn's dependencies back to the start, if any do.
func (s cycleSearch) from(ctx context.Context, turn *v1alpha1.Turn) ([]string, error) {
	dependencies, err := dependenciesOf(ctx, s, turn)
	for _, dependency := range dependencies {
		if dependency == nil || dependency.Finished() || dependency.Status.NodeName != "" { // One that is bound waits for no dependency.
			continue
		}
		place := cmp.Or(dependency.Status.Order, math.MaxInt64) // One with no place yet will get a later one.
		if dependency.SessionKey() == s.start.SessionKey() {
			if dependency.Status.Order != 0 && place >= s.start.Status.Order {
				return slices.Compact([]string{dependency.Name, s.start.Name}), nil
			}
			continue // An earlier one has its own search.
		}
		line, err := s.turnsOf(ctx, dependency.SessionKey(), unfinishedTurnsBySession)
		for i := 0; i < len(line) && err == nil; i++ {
			other := &line[i]
			if s.seen[other.Name] || other.Name != dependency.Name && (other.Status.Order == 0 || other.Status.Order > place) {
				continue
			}
			s.seen[other.Name] = true
			var path []string
			if path, err = s.from(ctx, other); path != nil {
				return slices.Compact(append([]string{dependency.Name, other.Name}, path...)), nil
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, err
}

// promptOf returns the prompt as it is sent. The controller has seen the dependencies met, so the
// node reads them only for their outputs.
func promptOf(ctx context.Context, live client.Reader, turn *v1alpha1.Turn) (string, *engine.Error, error) {
	if len(turn.Spec.After) == 0 {
		return turn.Spec.Prompt, nil, nil
	}
	dependencies, err := dependenciesOf(ctx, live, turn)
	if err != nil {
		return "", nil, err
	}
	if unmet(turn, dependencies) != nil {
		return "", engine.Errorf(reason.DependencyFailed, "A Turn that spec.after names was deleted before this one could start. Create both again."), nil
	}
	var outputs []previous.Output
	for _, each := range dependencies {
		outputs = append(outputs, previous.Output{Name: each.Name, Text: each.Status.Output, Cut: each.Status.OutputTruncated || each.Status.Condition(v1alpha1.ConditionFinished).Reason == reason.MaxTokensReached})
	}
	prompt, err := previous.Expand(turn.Spec.Prompt, outputs)
	switch {
	case err != nil:
		return "", engine.Errorf(reason.DependencyFailed, "At 16 KiB or at the model's maxTokens, %v. Ask that Turn for less, or for a file, and create both again.", err), nil
	case len(prompt) > v1alpha1.MaxPromptBytes || strings.TrimSpace(prompt) == "":
		return "", engine.Errorf(reason.DependencyFailed, "With the outputs in it, the prompt is blank or over 512 KiB. Change the prompts, and create the Turns again."), nil
	}
	return prompt, nil, nil
}

// dependentsOf lists the Turns that have yet to start and name this one. They are the cache's own.
func (a api) dependentsOf(ctx context.Context, turn client.Object) ([]v1alpha1.Turn, error) {
	return a.turnsOf(ctx, client.ObjectKeyFromObject(turn), waitingTurnsByDependency)
}

func (a api) sessionsOfDependents(ctx context.Context, turn client.Object) (requests []reconcile.Request) {
	dependents, _ := a.dependentsOf(ctx, turn) // A cache that is running fails only for an index that it lacks.
	for i := range dependents {
		requests = append(requests, reconcile.Request{NamespacedName: dependents[i].SessionKey()})
	}
	return requests
}
