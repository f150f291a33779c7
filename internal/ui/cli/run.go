package cli

import (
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
	addFormatFlag(command, &opts.format,
		"text for the transcript, answer, or jsonl for one whole event on each line (default text on a terminal, else answer)")
	command.MarkFlagsMutuallyExclusive("steer", "verify")
	command.MarkFlagsMutuallyExclusive("detach", "output")
	return command
}

func (o *runOptions) run(command *cobra.Command, args []string) error {
	if err := o.validate(); err != nil {
		return err
	}
	prompt, err := promptFrom(command, args)
	if err != nil {
		return err
	}
	if err := piloopclient.CheckPrompt(prompt); err != nil {
		return err
	}
	c, err := o.target.connectToWork(command)
	if err != nil {
		return err
	}
	turn, err := o.send(c, prompt)
	c.unlock()
	if err != nil {
		return err
	}
	note(command, "session/%s turn/%s on %s", turn.Spec.SessionName, turn.Name, c.server)
	if o.detach {
		_, err := fmt.Fprintf(command.OutOrStdout(), "turn/%s\n", turn.Name)
		return err
	}

	v := &viewer{connection: c, live: true}
	if isTerminal(os.Stdin) && isTerminal(os.Stderr) {
		v.onApproval = v.askUser
	}
	interrupt := command.Context()
	return v.runInForeground(context.WithoutCancel(interrupt), interrupt, turn, o.outputFormat())
}

func (o *runOptions) send(c *connection, prompt string) (*v1alpha1.Turn, error) {
	session, err := o.prepareSession(c)
	if err != nil {
		return nil, err
	}
	message := o.message(prompt)
	message.Steer = o.steer
	return c.Send(c.command.Context(), session, message)
}

func (o *runOptions) outputFormat() string {
	switch {
	case o.format.name != "":
		return o.format.name
	case isTerminal(os.Stdout):
		return formatText
	}
	return formatAnswer
}

// promptFrom reads stdin only when asked to: in a loop or in CI, stdin is often meant for something else.
func promptFrom(command *cobra.Command, args []string) (string, error) {
	if len(args) == 0 {
		if isTerminal(os.Stdin) {
			return "", errors.New(`say what the agent should do, as in: piloop run "Say hello."; or try piloop chat`)
		}
		args = []string{"-"}
	}
	dash := slices.Index(args, "-")
	if dash < 0 {
		if isPipe(os.Stdin) {
			note(command, "stdin is not read. To send it too, add the argument -")
		}
		return strings.Join(args, " "), nil
	}
	text, err := readPromptText(stdin.until(command.Context()))
	if err != nil {
		return "", err
	}
	parts := []string{strings.Join(args[:dash], " "), text, strings.Join(args[dash+1:], " ")}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n"), nil
}

// readPromptText decodes text with a byte order mark or CRLF, as Windows programs write it.
func readPromptText(in io.Reader) (string, error) {
	const limit = 2 * v1alpha1.MaxPromptBytes // With CRLF the input may be twice as long as the prompt.
	decoded := transform.NewReader(in, unicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(decoded, limit+1))
	if err != nil {
		return "", err
	}
	if len(content) > limit {
		return string(content), nil // CheckPrompt refuses it. Trimming could make a part of the input look like a whole prompt.
	}
	return strings.TrimRight(strings.ReplaceAll(string(content), "\r\n", "\n"), "\n"), nil
}

func isPipe(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}
