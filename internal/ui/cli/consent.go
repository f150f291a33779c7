package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

const unconfinedWarning = "This machine cannot confine the agent, which takes Linux 6.2 or later with Landlock. " +
	"Unconfined, it can read and change all that you can, your keys included."

// ensureConsent records in Settings that agents may run unconfined, if the user allows that by flag or when asked.
// It asks only if the local server could not run a Turn otherwise.
func (c *connection) ensureConsent(ctx context.Context, allowedByFlag bool) error {
	needed := c.isLocal() && !c.info.ConfinesFiles
	if !needed && !allowedByFlag {
		return nil
	}
	var settings v1alpha1.Settings
	if err := c.Get(ctx, piloopclient.SettingsKey, &settings); err != nil {
		return err
	}
	if settings.Spec.Sandbox.AllowUnconfined {
		return nil
	}
	if !allowedByFlag {
		if err := c.withoutLock(func() error { return c.askForConsent(ctx) }); err != nil {
			return err
		}
	}
	return piloopclient.AllowUnconfined(ctx, c)
}

// askForConsent fails unless a user at the terminal answers yes.
func (c *connection) askForConsent(ctx context.Context) error {
	if isTerminal(os.Stdin) {
		answer, _ := ask(ctx, c.command, unconfinedWarning+"\nAllow that from now on? [y/N] ") // No answer means no.
		if isYes(answer) {
			return nil
		}
	}
	return fmt.Errorf("%s To allow that, pass --allow-unconfined once", unconfinedWarning)
}
