package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/internal/client/local"
)

func newDown() *cobra.Command {
	var dataDir string
	command := &cobra.Command{
		Use:     "down",
		Short:   "Stop the local server",
		Long:    "Stop the local server, and wait for it. Running Turns end as interrupted; waiting ones run at the next start.",
		Example: "  piloop down",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := (&target{dataDir: dataDir}).localDir()
			if err != nil {
				return err
			}
			if dir == "" {
				return errors.New("KUBECONFIG names a server that is not a local one; to stop a local one, pass --data-dir or unset it")
			}
			found, err := local.Stop(command.Context(), dir)
			if err != nil {
				return err
			}
			if found {
				note(command, "Stopped the server of %s.", dir)
			} else {
				note(command, "No server is running in %s.", dir)
			}
			return nil
		},
	}
	addDataDirFlag(command.Flags(), &dataDir)
	return command
}
