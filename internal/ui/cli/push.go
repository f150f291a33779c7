package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/internal/node/workspace"
)

func newPush() *cobra.Command {
	var target target
	var push workspace.Push
	command := &cobra.Command{
		Use:   "push session/NAME --branch BRANCH",
		Short: "Push a Session's work to a branch of its repository",
		Long: `Push the agent's commits, and one more with what it has changed and left uncommitted. The node does
that with the repository's Secret, which the agent never has. Only an earlier push of the same Session
is ever replaced.`,
		Example:           "  piloop push session/demo --branch fix-parser",
		ValidArgsFunction: target.completeReference(anySession, nil),
		RunE: func(command *cobra.Command, args []string) error {
			c, key, err := target.connectToSession(command, args)
			if err != nil {
				return err
			}
			pushed, err := c.Push(command.Context(), key, push)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(command.OutOrStdout(), "Pushed %s to %s of %s\n", pushed.Commit, pushed.Branch, pushed.URL)
			return err
		},
	}
	flags := command.Flags()
	target.addFlags(command)
	addRepositoryFlag(flags, &push.Repository)
	flags.StringVarP(&push.Branch, "branch", "b", "", "the branch to push to")
	flags.StringVarP(&push.Message, "message", "m", "", "the message for what the agent has left uncommitted")
	_ = command.MarkFlagRequired("branch") // The flag exists.
	return command
}
