package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
)

const unconfinedWarning = "This machine cannot confine the agent, which takes Linux 6.2 or later with Landlock. " +
	"Unconfined, it can read and change all that you can, your keys included."

// consent records in Settings that agents may run unconfined, if the user says so. It asks only
// where the local server could not run a Turn otherwise.
func (c *connection) consent(command *cobra.Command, given bool) error {
	if !given && (c.dir == "" || c.info.ConfinesFiles) {
		return nil
	}
	ctx, settings := command.Context(), &v1alpha1.Settings{}
	if err := c.Get(ctx, client.ObjectKey{Name: v1alpha1.SettingsName}, settings); err != nil || settings.Spec.Sandbox.AllowUnconfined {
		return err
	}
	if !given && isTerminal(os.Stdin) {
		answer, _ := ask(ctx, command, unconfinedWarning+"\nAllow that from now on? [y/N] ") // No answer is a no.
		given = isYes(answer)
	}
	if !given {
		return fmt.Errorf("%s To allow that, pass --allow-unconfined once", unconfinedWarning)
	}
	return c.Patch(ctx, settings, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"sandbox":{"allowUnconfined":true}}}`)))
}
