package cli

import (
	"bufio"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
)

type logsOptions struct {
	target target
	follow bool
	format format
}

func newLogs() *cobra.Command {
	opts := logsOptions{format: format{formatText, []string{formatText, formatJSONL}}}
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
	command.Flags().BoolVarP(&opts.follow, "follow", "f", false, "go on printing events as they come; for a Turn, until it has finished")
	addFormatFlag(command, &opts.format, "text, or jsonl for one whole event on each line")
	return command
}

func (o *logsOptions) run(command *cobra.Command, args []string) (err error) {
	out := command.OutOrStdout()
	if !o.follow {
		buffered := bufio.NewWriterSize(out, 64<<10)
		defer func() { err = errors.Join(err, buffered.Flush()) }()
		out = buffered
	}
	subject, c, err := o.target.open(command, args)
	if err != nil {
		return err
	}
	ctx := command.Context()
	v, show := &viewer{connection: c, command: command, live: o.follow, colour: takesColour(os.Stdout)}, jsonlPrinter(out)
	if o.format.name == formatText {
		show = v.transcript(ctx, out)
	}
	if !subject.isTurn {
		read := c.Read
		if o.follow {
			read = c.Follow
		}
		return show.all(read(ctx, piloopclient.Query{Session: c.key(subject.name)}), nil)
	}
	turn := &v1alpha1.Turn{}
	if err = c.Get(ctx, c.key(subject.name), turn); err == nil {
		err = v.show(ctx, turn, show)
	}
	if err == nil && turn.Status.FirstSeq == 0 {
		note(command, "turn/%s has not started, so it has no events. %s", turn.Name, piloopclient.Describe(turn))
	}
	return err
}
