package cli

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/client/local"
	"github.com/piloop/piloop/internal/models"
	"github.com/piloop/piloop/internal/version"
)

// refresh replaces a background server that lacks something which this terminal has, as after the
// user has exported a key or upgraded piloop. Nothing else would tell them of that server's past.
func (c *connection) refresh(command *cobra.Command, settings *v1alpha1.Settings, used ...v1alpha1.Model) error {
	if c.dir == "" {
		return nil
	}
	ctx, needed := command.Context(), variablesOf(used)
	if settings.Spec.LoopEngine.Provider == v1alpha1.EnginePi && c.lacksPi(ctx) {
		needed = append(needed, "PATH")
	}
	stale := c.info.Lacks(needed)
	if c.info.Version != version.String() {
		stale = append(stale, "version of piloop")
	}
	if len(stale) == 0 {
		return nil
	}

	// A restart must not take from other Sessions what they need.
	if c.info.Replaceable && len(c.info.Exceeds(variablesOf(settings.Spec.Models))) == 0 {
		if retiring, err := local.Retire(ctx, c.dir); err != nil {
			return err
		} else if retiring {
			note(command, "Restarting the server with this terminal's %s.", strings.Join(stale, ", "))
			return c.openLocal(command, local.ToWork)
		}
	}
	note(command, "The server does not have this terminal's %s. To give it that, run `piloop down` and start again.", strings.Join(stale, ", "))
	return nil
}

func variablesOf(all []v1alpha1.Model) (names []string) {
	for _, model := range all {
		names = append(names, models.Variables(model, os.Getenv)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// lacksPi assumes so of a background server that has not reported yet, since a restart costs it little.
func (c *connection) lacksPi(ctx context.Context) bool {
	var nodes v1alpha1.NodeAgentList
	if c.List(ctx, &nodes) != nil {
		return false
	}
	for _, node := range nodes.Items {
		for _, check := range node.Status.Engines {
			if check.Name == v1alpha1.EnginePi {
				return !check.Ready
			}
		}
	}
	return c.info.Replaceable
}
