package cli

import (
	"bufio"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/ui/transcript"
)

func newDiff() *cobra.Command {
	var target target
	var repository string
	command := &cobra.Command{
		Use:   "diff (session/NAME | turn/NAME)",
		Short: "Print the agent's work as a patch",
		Long: `Print what a Session, or one Turn, has changed, committed or not, as a patch that git apply
takes at the top of your checkout. Files that git ignores are left out.`,
		Example: `  piloop diff session/demo | git apply
  piloop diff turn/fix-test --repository app`,
		ValidArgsFunction: target.completeReference(anySession, anyTurn),
		RunE: func(command *cobra.Command, args []string) error {
			subject, c, err := target.open(command, args)
			if err != nil {
				return err
			}
			session, turnName := c.key(subject.name), ""
			if subject.isTurn {
				var turn v1alpha1.Turn
				if err := c.Get(command.Context(), session, &turn); err != nil {
					return err
				}
				if session, turnName = turn.SessionKey(), turn.Name; turn.Status.FirstSeq == 0 {
					note(command, "turn/%s has not started, so it has changed nothing. %s", turn.Name, piloopclient.Describe(&turn))
					return nil
				}
			}
			patch, err := c.Request("GET", session, "diff").Param("turn", turnName).Param("repository", repository).Stream(command.Context())
			if err != nil {
				return err
			}
			defer patch.Close()
			return printPatch(command.OutOrStdout(), patch)
		},
	}
	target.addFlags(command)
	addRepositoryFlag(command.Flags(), &repository)
	return command
}

// printPatch is exact, unless a terminal would obey what the agent has put in its files.
func printPatch(out io.Writer, patch io.Reader) error {
	if !isTerminal(os.Stdout) {
		_, err := io.Copy(out, patch)
		return err
	}
	lines := bufio.NewScanner(patch)
	lines.Buffer(nil, 1<<30)
	for lines.Scan() {
		if _, err := io.WriteString(out, transcript.Safe(lines.Text())+"\n"); err != nil {
			return err
		}
	}
	return lines.Err()
}
