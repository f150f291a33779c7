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
		RunE: func(command *cobra.Command, _ []string) error {
			if err := opts.validate(); err != nil {
				return err
			}
			if !isTerminal(os.Stdin) || !isTerminal(os.Stdout) {
				return errors.New("chat needs a terminal; in a script, use piloop run")
			}
			c, err := opts.target.connect(command, local.ToWork)
			if err != nil {
				return err
			}
			session, err := opts.prepare(command, c)
			if c.release(); err != nil {
				return err
			}
			return (&chat{sessionOptions: &opts, viewer: &viewer{connection: c, command: command, live: true, typed: true}, in: session}).hold(command.Context())
		},
	}
	opts.addFlags(command)
	return command
}

type chat struct {
	*sessionOptions
	*viewer
	in *v1alpha1.Session
}

func (c *chat) hold(ctx context.Context) error {
	note(c.command, "session/%s on %s. Ctrl-C cancels a Turn, and Ctrl-D leaves.", c.in.Name, c.server)
	signal.Reset(os.Interrupt)
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	c.onApproval = c.askUser

	editor := newEditor(ctx)
	defer editor.close()
	for ctx.Err() == nil {
		prompt, err := editor.read()
		if errors.Is(err, io.EOF) {
			note(c.command, "\nTo go on: piloop chat%s --session %s", c.target.flags(), c.in.Name)
			return nil
		} else if err != nil {
			return err
		}
		if strings.TrimSpace(prompt) == "" {
			continue
		}
		switch err := c.say(ctx, prompt, interrupts); {
		case errors.Is(err, piloopclient.ErrSessionDeleted):
			return err
		case err != nil && !errors.Is(err, errReported) && !errors.Is(err, context.Canceled):
			note(c.command, "%v", err)
		}
	}
	return ctx.Err()
}

// say cancels its Turn at the first interrupt, and stops waiting for it at the second.
func (c *chat) say(ctx context.Context, prompt string, interrupts <-chan os.Signal) error {
	if err := piloopclient.CheckPrompt(prompt); err != nil {
		return err
	}
	if c.dir != "" { // The server may have gone to sleep, or been stopped, while the user was away.
		fresh, err := c.target.connect(c.command, local.ToWork)
		if err != nil {
			return err
		}
		fresh.release()
		c.connection = fresh
	}
	if _, err := c.SessionWithUID(ctx, client.ObjectKeyFromObject(c.in), c.in.UID); err != nil {
		return err
	}
	turn, err := c.send(ctx, c.connection, c.in, v1alpha1.TurnSpec{Prompt: prompt})
	if err != nil {
		return err
	}
	waiting, leave := context.WithCancel(context.WithoutCancel(ctx))
	defer leave()
	wanted, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		for _, act := range []func(){cancel, leave} {
			select {
			case <-interrupts:
				act()
			case <-waiting.Done():
			}
		}
	}()
	return c.attend(waiting, wanted, turn, formatText)
}
