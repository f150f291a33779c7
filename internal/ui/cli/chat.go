package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/client/local"
)

func newChat() *cobra.Command {
	var opts sessionOptions
	command := &cobra.Command{
		Use:   "chat",
		Short: "Hold a conversation with the agent",
		Long: `Hold a conversation, in which each message is a Turn. Ctrl-C cancels the Turn, and Ctrl-D leaves.
A line that ends in a backslash goes on in the next, and pasted lines stay together.`,
		Example: `  piloop chat --repo .
  piloop chat --continue`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return runChat(command, &opts) },
	}
	opts.addFlags(command)
	return command
}

func runChat(command *cobra.Command, opts *sessionOptions) error {
	if err := opts.validate(); err != nil {
		return err
	}
	if !isTerminal(os.Stdin) || !isTerminal(os.Stdout) {
		return errors.New("chat needs a terminal; in a script, use piloop run")
	}
	c, err := opts.target.connectToWork(command)
	if err != nil {
		return err
	}
	session, err := opts.prepareSession(c)
	c.unlock()
	if err != nil {
		return err
	}
	v := &viewer{connection: c, live: true, promptShown: true}
	v.onApproval = v.askUser
	conversation := &chat{viewer: v, opts: opts, session: session}
	return conversation.loop(command.Context())
}

type chat struct {
	*viewer
	opts    *sessionOptions
	session *v1alpha1.Session
}

// loop runs a Turn for each message, until the user leaves.
func (c *chat) loop(ctx context.Context) error {
	note(c.command, "session/%s on %s. Ctrl-C cancels a Turn, and Ctrl-D leaves.", c.session.Name, c.server)
	signal.Reset(os.Interrupt)
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)

	editor := newEditor(ctx)
	defer editor.close()
	for ctx.Err() == nil {
		prompt, err := editor.read()
		if errors.Is(err, io.EOF) {
			note(c.command, "\nTo go on: piloop chat%s --session %s", c.target.flags(), c.session.Name)
			return nil
		}
		if err != nil {
			return err
		}
		if strings.TrimSpace(prompt) == "" {
			continue
		}
		err = c.runTurn(ctx, prompt, interrupts)
		if errors.Is(err, piloopclient.ErrSessionDeleted) {
			return err
		}
		if needsReport(err) {
			note(c.command, "%v", err)
		}
	}
	return ctx.Err()
}

// runTurn cancels its Turn at the first interrupt, and stops waiting for it at the second.
func (c *chat) runTurn(ctx context.Context, prompt string, interrupts <-chan os.Signal) error {
	turn, err := c.send(ctx, prompt)
	if err != nil {
		return err
	}
	waiting, stopWaiting := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWaiting()
	interrupt, cancelTurn := context.WithCancel(ctx)
	defer cancelTurn()
	go func() {
		for _, react := range []func(){cancelTurn, stopWaiting} {
			select {
			case <-interrupts:
				react()
			case <-waiting.Done():
				return
			}
		}
	}()
	return c.runInForeground(waiting, interrupt, turn, formatText)
}

func (c *chat) send(ctx context.Context, prompt string) (*v1alpha1.Turn, error) {
	if err := piloopclient.CheckPrompt(prompt); err != nil {
		return nil, err
	}
	// This starts the local server again if it has exited while the user was away.
	if err := c.lock(local.ToWork); err != nil {
		return nil, err
	}
	defer c.unlock()
	if _, err := c.SessionWithUID(ctx, client.ObjectKeyFromObject(c.session), c.session.UID); err != nil {
		return nil, err
	}
	return c.Send(ctx, c.session, c.opts.message(prompt))
}
