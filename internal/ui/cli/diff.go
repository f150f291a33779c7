package cli

import (
	"bufio"
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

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
takes at the top of your checkout. Files that git ignores are left out, and a warning names anything
else that is. For the files beside the repositories, pass --repository . (a dot).`,
		Example: `  piloop diff session/demo | git apply
  piloop diff turn/fix-test --repository app`,
		ValidArgsFunction: target.completeReference(anySession, anyTurn),
		RunE: func(command *cobra.Command, args []string) error {
			c, subject, err := target.connectToSubject(command, args)
			if err != nil {
				return err
			}
			return c.printDiff(command.Context(), subject, repository)
		},
	}
	target.addFlags(command)
	addRepositoryFlag(command.Flags(), &repository)
	return command
}

func (c *connection) printDiff(ctx context.Context, subject reference, repository string) error {
	session := c.key(subject.name)
	turnName := ""
	if subject.isTurn {
		turn, err := c.getTurn(ctx, subject.name)
		if err != nil {
			return err
		}
		if !hasStarted(turn) {
			note(c.command, "turn/%s has not started, so it has changed nothing. %s", turn.Name, piloopclient.Describe(turn))
			return nil
		}
		session = turn.SessionKey()
		turnName = turn.Name
	}
	patch, err := c.Diff(ctx, piloopclient.DiffQuery{Session: session, Turn: turnName, Repository: repository, Warn: printWarning})
	if err != nil {
		return err
	}
	defer patch.Close()
	return printPatch(c.command.OutOrStdout(), patch)
}

// printPatch copies the patch exactly, except to a terminal, which would obey escape sequences that the agent has put in its files.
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
