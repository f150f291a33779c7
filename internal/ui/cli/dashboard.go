package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/internal/ui/dashboard"
)

func newDashboard() *cobra.Command {
	var target target
	var port uint16
	var noOpen bool
	command := &cobra.Command{
		Use:   "dashboard",
		Short: "Watch and steer the work in a browser",
		Long: `Serve a live view of Sessions and Turns on this machine's loopback, with your credentials, until Ctrl-C.
It shows all namespaces if you may see them and have named none. Whoever has its link can do what you can.`,
		Example: `  piloop dashboard
  piloop dashboard --context production -n agents --no-open`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := target.connectToLook(command)
			if err != nil {
				return err
			}
			board, err := dashboard.Start(command.Context(), dashboard.Options{
				Config:        c.config,
				Server:        c.server,
				ServerFlags:   target.serverFlags(),
				Flags:         target.flags(),
				Namespace:     c.namespace,
				AllNamespaces: target.namespace == "",
				Port:          port,
			})
			if err != nil {
				return err
			}
			defer board.Close()
			note(command, "The dashboard of %s runs until Ctrl-C. Keep its link to yourself.", c.server)
			fmt.Fprintln(command.OutOrStdout(), board.URL)
			if !noOpen {
				go func() {
					if err := board.Open(); err != nil {
						note(command, "No browser could be opened (%v). Follow the link.", err)
					}
				}()
			}
			<-command.Context().Done()
			return nil
		},
	}
	target.addFlags(command)
	command.Flags().BoolVar(&noOpen, "no-open", false, "only print the link")
	command.Flags().Uint16Var(&port, "port", 0, "the port on 127.0.0.1 (default any free one)")
	return command
}
