// Package dependency says what a Turn or a Session needs of other Turns and Sessions: the Turns that spec.after names, the
// earlier Turns of the same Session, and the source of a fork.
package dependency

import (
	"context"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/controllers/apiclient"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/text/previous"
)

// Read returns the Turns that spec.after names, in its order. One that does not exist is nil.
func Read(ctx context.Context, reader client.Reader, turn *v1alpha1.Turn) ([]*v1alpha1.Turn, error) {
	var dependencies []*v1alpha1.Turn
	for _, wanted := range turn.Spec.After {
		found, err := apiclient.Find[v1alpha1.Turn](ctx, reader, client.ObjectKey{Namespace: turn.Namespace, Name: string(wanted.Name)})
		if err != nil {
			return nil, err
		}
		dependencies = append(dependencies, found)
	}
	return dependencies, nil
}

// CheckAfter returns a problem unless every Turn in spec.after has ended as the Turn wants.
func CheckAfter(ctx context.Context, cache client.Reader, turn *v1alpha1.Turn) error {
	if len(turn.Spec.After) == 0 {
		return nil
	}
	if err := checkPlaceholders(turn); err != nil {
		return err
	}
	dependencies, err := Read(ctx, cache, turn)
	if err != nil {
		return err
	}
	unmet := checkMet(turn, dependencies)
	if problem.Is(unmet, reason.DependencyPending) {
		if err := checkNoCycle(ctx, cache, turn); err != nil {
			return err
		}
	}
	return unmet
}

// checkPlaceholders finds a mistyped name before the Turn has waited for anything.
func checkPlaceholders(turn *v1alpha1.Turn) error {
	var named []previous.Output
	for _, wanted := range turn.Spec.After {
		named = append(named, previous.Output{Name: string(wanted.Name)})
	}
	if _, err := previous.Expand(turn.Spec.Prompt, named); err != nil {
		return problem.New(reason.InvalidConfiguration, "In the prompt, %v. Create the Turn again.", err)
	}
	return nil
}

// checkMet reports the first dependency that has failed, or else the first that is still to come.
func checkMet(turn *v1alpha1.Turn, dependencies []*v1alpha1.Turn) error {
	for i, found := range dependencies {
		mustSucceed := turn.Spec.After[i].Condition != v1alpha1.ConditionFinished
		if found != nil && found.Finished() && mustSucceed && found.Status.Phase != v1alpha1.TurnSucceeded {
			return problem.New(reason.DependencyFailed,
				"Turn %q, which spec.after names, ended with %s. Solve that, and create both again.",
				found.Name, found.Status.Condition(v1alpha1.ConditionFinished).Reason)
		}
	}
	for i, found := range dependencies {
		name := turn.Spec.After[i].Name
		if found == nil {
			return problem.New(reason.DependencyPending, "Turn %q, which spec.after names, does not exist. Apply it.", name)
		}
		if !found.Finished() {
			return problem.New(reason.DependencyPending,
				"Turn %q, which spec.after names, has yet to finish. This one starts after it.", name)
		}
	}
	return nil
}

// Prompt returns the Turn's prompt as it is sent, with the outputs of its dependencies in it. The controller has bound the Turn
// only after they were met.
func Prompt(ctx context.Context, live client.Reader, turn *v1alpha1.Turn) (string, error) {
	if len(turn.Spec.After) == 0 {
		return turn.Spec.Prompt, nil
	}
	dependencies, err := Read(ctx, live, turn)
	if err != nil {
		return "", err
	}
	if checkMet(turn, dependencies) != nil {
		return "", problem.New(reason.DependencyFailed,
			"A Turn that spec.after names was deleted before this one could start. Create both again.")
	}

	var outputs []previous.Output
	for _, each := range dependencies {
		cutByModel := each.Status.Condition(v1alpha1.ConditionFinished).Reason == reason.MaxTokensReached
		cut := each.Status.OutputTruncated || cutByModel
		outputs = append(outputs, previous.Output{Name: each.Name, Text: each.Status.Output, Cut: cut})
	}
	prompt, err := previous.Expand(turn.Spec.Prompt, outputs)
	if err != nil {
		return "", problem.New(reason.DependencyFailed,
			"At 16 KiB or at the model's maxTokens, %v. Ask that Turn for less, or for a file, and create both again.", err)
	}
	if len(prompt) > v1alpha1.MaxPromptBytes || strings.TrimSpace(prompt) == "" {
		return "", problem.New(reason.DependencyFailed,
			"With the outputs in it, the prompt is blank or over 512 KiB. Change the prompts, and create the Turns again.")
	}
	return prompt, nil
}

// Behind is the problem of a Turn that waits for an earlier Turn of its Session.
func Behind(earlier *v1alpha1.Turn) error {
	return problem.New(reason.SessionBusy, "Turn %q comes earlier in the Session. This one starts when that has finished.", earlier.Name)
}
