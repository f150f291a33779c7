package cli

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	piloopclient "github.com/piloop/piloop/internal/client"
)

type logsOptions struct {
	target target
	follow bool
	format format
}

func newLogs() *cobra.Command {
	opts := logsOptions{format: format{name: formatText, allowed: []string{formatText, formatJSONL}}}
	command := &cobra.Command{
		Use:   "logs (session/NAME | turn/NAME)",
		Short: "Print the transcript of a Session or a Turn",
		Example: `  piloop logs session/demo
  piloop logs -f turn/fix-test
  piloop logs session/demo -o jsonl | jq .type`,
		RunE:              opts.run,
		ValidArgsFunction: opts.target.completeReference(anySession, anyTurn),
	}
	opts.target.addFlags(command)
	command.Flags().BoolVarP(&opts.follow, "follow", "f", false,
		"go on printing events as they come; for a Turn, until it has finished, and fail if it fails")
	addFormatFlag(command, &opts.format, "text, or jsonl for one whole event on each line")
	return command
}

func (o *logsOptions) run(command *cobra.Command, args []string) error {
	c, subject, err := o.target.connectToSubject(command, args)
	if err != nil {
		return err
	}
	v := &viewer{connection: c, live: o.follow, colour: takesColour(os.Stdout)}
	if o.follow {
		return o.print(command.Context(), v, subject, command.OutOrStdout())
	}
	buffered := bufio.NewWriterSize(command.OutOrStdout(), 64<<10)
	err = o.print(command.Context(), v, subject, buffered)
	flushErr := buffered.Flush()
	return errors.Join(err, flushErr)
}

func (o *logsOptions) print(ctx context.Context, v *viewer, subject reference, out io.Writer) error {
	show := jsonlPrinter(out)
	if o.format.name == formatText {
		show = v.transcriptPrinter(ctx, out)
	}
	if !subject.isTurn {
		query := piloopclient.Query{Session: v.key(subject.name)}
		if o.follow {
			return show.all(v.Follow(ctx, query))
		}
		return show.all(v.Read(ctx, query))
	}
	turn, err := v.getTurn(ctx, subject.name)
	if err != nil {
		return err
	}
	if err := v.show(ctx, turn, show); err != nil {
		return err
	}
	if o.follow {
		return outcomeError(turn, o.format.name == formatText)
	}
	if !hasStarted(turn) {
		note(v.command, "turn/%s has not started, so it has no events. %s", turn.Name, piloopclient.Describe(turn))
	}
	return nil
}
