package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/local"
)

type runOptions struct {
	sessionOptions
	format format
	detach bool
	steer  bool
}

func newRun() *cobra.Command {
	opts := runOptions{format: format{allowed: []string{formatText, formatAnswer, formatJSONL}}}
	command := &cobra.Command{
		Use:   "run [PROMPT | -]…",
		Short: "Send a prompt to the agent, and show its work",
		Long: `Create a Turn, and its Session if need be, and show the agent's work as it happens. Into a pipe or a
file goes only the answer. The exit status is 0 only if the Turn succeeds. Ctrl-C cancels the Turn.

With no PROMPT it is read from stdin, and a - among the arguments stands for stdin.
With no cluster named, this uses the local server, and starts one in the background if there is none.`,
		Example: `  piloop run "Write a script that prints the first ten primes, and run it."
  piloop run --continue "Now add a test."
  piloop run --repo . --verify "go test ./..." "Fix the failing test."
  git diff | piloop run "Review this patch." - > review.md
  piloop run --model qwen3:8b --base-url http://localhost:11434/v1 "Say hello."`,
		RunE:              opts.run,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	opts.addFlags(command)
	flags := command.Flags()
	flags.BoolVarP(&opts.detach, "detach", "d", false, "print the Turn's name and return without waiting")
	flags.BoolVar(&opts.steer, "steer", false, "deliver the prompt into the Session's running Turn, if it has one on the builtin engine")
	addFormatFlag(command, &opts.format, "text for the transcript, answer, or jsonl for one whole event on each line (default text on a terminal, else answer)")
	command.MarkFlagsMutuallyExclusive("steer", "verify")
	command.MarkFlagsMutuallyExclusive("detach", "output")
	return command
}

func (o *runOptions) run(command *cobra.Command, args []string) error {
	if err := o.validate(); err != nil {
		return err
	}
	prompt, err := promptFrom(command, args)
	if err := cmp.Or(err, piloopclient.CheckPrompt(prompt)); err != nil {
		return err
	}
	c, err := o.target.connect(command, local.ToWork)
	if err != nil {
		return err
	}
	var turn *v1alpha1.Turn
	session, err := o.prepare(command, c)
	if err == nil {
		turn, err = o.send(command.Context(), c, session, v1alpha1.TurnSpec{Prompt: prompt, Steer: o.steer})
	}
	if c.release(); err != nil {
		return err
	}
	note(command, "session/%s turn/%s on %s", session.Name, turn.Name, c.server)
	if o.detach {
		_, err := fmt.Fprintf(command.OutOrStdout(), "turn/%s\n", turn.Name)
		return err
	}

	v, usual := &viewer{connection: c, command: command, live: true}, formatAnswer
	if isTerminal(os.Stdout) {
		usual = formatText
	}
	if isTerminal(os.Stdin) && isTerminal(os.Stderr) {
		v.onApproval = v.askUser
	}
	return v.attend(context.WithoutCancel(command.Context()), command.Context(), turn, cmp.Or(o.format.name, usual))
}

// promptFrom reads stdin only when asked to: in a loop or in CI, it is often there for something else.
func promptFrom(command *cobra.Command, args []string) (string, error) {
	switch info, err := os.Stdin.Stat(); {
	case len(args) == 0 && isTerminal(os.Stdin):
		return "", errors.New(`say what the agent should do, as in: piloop run "Say hello."; or try piloop chat`)
	case len(args) == 0:
		args = []string{"-"}
	case !slices.Contains(args, "-") && err == nil && info.Mode()&os.ModeNamedPipe != 0:
		note(command, "stdin is not read. To send it too, add the argument -")
	}
	at := slices.Index(args, "-")
	if at < 0 {
		return strings.Join(args, " "), nil
	}
	decoded := transform.NewReader(stdin.until(command.Context()), unicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(decoded, 2*v1alpha1.MaxPromptBytes+1)) // With CRLF it may be twice as long.
	if len(content) > 2*v1alpha1.MaxPromptBytes {
		return string(content), nil // It is refused for its length.
	}
	parts := []string{strings.Join(args[:at], " "), strings.TrimRight(strings.ReplaceAll(string(content), "\r\n", "\n"), "\n"), strings.Join(args[at+1:], " ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"), err
}
