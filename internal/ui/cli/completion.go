package cli

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

// completionTimeout keeps a server that does not answer from freezing the shell.
const completionTimeout = 3 * time.Second

// lister returns names to complete. After a failure it returns none, because a shell has nowhere to show an error.
type lister func(context.Context, *connection) []string

func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	examples := map[string]string{
		"help":                  "piloop help run",
		"completion":            "source <(piloop completion bash)",
		"completion bash":       "source <(piloop completion bash)",
		"completion zsh":        "source <(piloop completion zsh)",
		"completion fish":       "piloop completion fish | source",
		"completion powershell": "piloop completion powershell | Out-String | Invoke-Expression",
	}
	for path, example := range examples {
		command, _, _ := root.Find(strings.Fields(path)) // cobra has just made them.
		command.Example = "  " + example
		if !command.Runnable() { // Else it would print its help, for a shell to run.
			command.RunE = func(*cobra.Command, []string) error { return errors.New("name a shell: bash, zsh, fish or powershell") }
		}
	}
}

func completeFlag(command *cobra.Command, name string, complete cobra.CompletionFunc) {
	_ = command.RegisterFlagCompletionFunc(name, complete) // The flag has just been added.
}

// names lists names with a prefix. It never starts the local server, which a key press must not do.
func (t *target) names(command *cobra.Command, prefix string, list lister) []string {
	if list == nil {
		return nil
	}
	c, err := t.newConnection(command)
	if err != nil {
		return nil
	}
	if err := c.loadKubeconfig(); err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
	defer cancel()
	names := list(ctx, c)
	for i := range names {
		names[i] = prefix + names[i]
	}
	return names
}

func matching(typed string, names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
}

func (t *target) completeNames(list lister) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return matching(typed, t.names(command, "", list)), cobra.ShellCompDirectiveNoFileComp
	}
}

func (t *target) completeReference(sessions, turns lister) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var names []string
		for kind, list := range map[string]lister{"session/": sessions, "turn/": turns} {
			if len(args) == 0 && (strings.HasPrefix(kind, typed) || strings.HasPrefix(typed, kind)) {
				names = append(names, t.names(command, kind, list)...)
			}
		}
		slices.Sort(names)
		return matching(typed, names), cobra.ShellCompDirectiveNoFileComp
	}
}

func (t *target) completeSource(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	names := t.names(command, "session/", anySession)
	return matching(typed, names), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}

// completeDecision does not complete the call's id, so that the user has to look at the call to get it.
func (t *target) completeDecision(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	complete := t.completeReference(nil, turnsAwaitingDecision)
	return complete(command, args, typed)
}

func (t *target) completeContexts(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, err := t.loadingRules().Load()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return matching(typed, slices.Sorted(maps.Keys(config.Contexts))), cobra.ShellCompDirectiveNoFileComp
}

var (
	anySession      = objectsOf(v1alpha1.GroupVersion.String(), "Session")
	anyTurn         = objectsOf(v1alpha1.GroupVersion.String(), "Turn")
	agents          = objectsOf(v1alpha1.GroupVersion.String(), "Agent")
	namespaces      = objectsOf("v1", "Namespace")
	unfinishedTurns = turnsThat(func(*v1alpha1.Turn) bool { return true }, v1alpha1.TurnPending, v1alpha1.TurnRunning)

	turnsAwaitingDecision = turnsThat(func(turn *v1alpha1.Turn) bool { return turn.Status.Approval != nil }, v1alpha1.TurnRunning)
)

func objectsOf(apiVersion, kind string) lister {
	return func(ctx context.Context, c *connection) []string {
		var names []string
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: apiVersion, Kind: kind + "List"}}
		_ = c.List(ctx, list, client.InNamespace(c.namespace))
		for i := range list.Items {
			names = append(names, list.Items[i].Name)
		}
		return names
	}
}

func turnsThat(keep func(*v1alpha1.Turn) bool, phases ...v1alpha1.TurnPhase) lister {
	return func(ctx context.Context, c *connection) []string {
		var names []string
		for _, phase := range phases {
			var list v1alpha1.TurnList
			_ = c.List(ctx, &list, client.InNamespace(c.namespace), client.MatchingFields{"status.phase": string(phase)})
			for i := range list.Items {
				if keep(&list.Items[i]) {
					names = append(names, list.Items[i].Name)
				}
			}
		}
		return names
	}
}

func modelNames(ctx context.Context, c *connection) []string {
	var names []string
	var settings v1alpha1.Settings
	_ = c.Get(ctx, piloopclient.SettingsKey, &settings)
	for _, model := range settings.Spec.Models {
		names = append(names, model.Name)
	}
	return names
}
