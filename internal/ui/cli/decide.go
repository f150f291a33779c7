package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/internal/ui/transcript"
)

func newApprove() *cobra.Command {
	return newDecision(&v1alpha1.Decision{Result: v1alpha1.Allow}, &cobra.Command{
		Use:     "approve turn/NAME CALL",
		Short:   "Let the call run that a Turn waits with",
		Example: "  piloop approve turn/deploy sevt_4NC7Q2XKJ5",
	})
}

func newDeny() *cobra.Command {
	decision := &v1alpha1.Decision{Result: v1alpha1.Deny}
	command := newDecision(decision, &cobra.Command{
		Use:     "deny turn/NAME CALL",
		Short:   "Refuse the call that a Turn waits with, and let the Turn go on",
		Example: `  piloop deny turn/deploy sevt_4NC7Q2XKJ5 --message "Deploy to staging first."`,
	})
	command.Flags().StringVarP(&decision.Message, "message", "m", "", "tell the model why")
	return command
}

func newDecision(decision *v1alpha1.Decision, command *cobra.Command) *cobra.Command {
	var target target
	target.addFlags(command)
	command.Long = command.Short + ".\n" +
		"CALL is its id, so that a decision never applies to a call that you have not seen. Without it, this shows the call."
	command.ValidArgsFunction = target.completeDecision
	command.RunE = func(command *cobra.Command, args []string) error {
		last := len(args) - 1
		if last > 0 && strings.HasPrefix(args[last], "sevt_") {
			decision.ToolUseID = args[last]
			args = args[:last]
		}
		c, subject, err := target.connectToSubject(command, args)
		if err != nil {
			return err
		}
		if !subject.isTurn {
			return errors.New("name a Turn, as turn/NAME")
		}
		if err := c.Decide(command.Context(), c.key(subject.name), *decision); err != nil {
			return err
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), "turn/%s %s: %s\n", subject.name, decision.ToolUseID, decision.Result)
		return err
	}
	return command
}

// askUser has the user at the terminal decide on the call that a Turn waits with.
func (v *viewer) askUser(ctx context.Context, turn *v1alpha1.Turn) {
	call := turn.Status.Approval
	question := fmt.Sprintf("\nRun %s %s?\nType y to allow it, or n or a reason to deny it: ", call.Tool, call.Input)
	answer, err := ask(ctx, v.command, transcript.Safe(question))
	if errors.Is(err, io.EOF) {
		answer = "n"
	} else if err != nil {
		return // The call has been decided elsewhere, or still can be.
	}
	if err := v.Decide(context.WithoutCancel(ctx), client.ObjectKeyFromObject(turn), decisionFrom(call.ToolUseID, answer)); err != nil {
		note(v.command, "The decision was not taken: %v", err)
	}
}

// decisionFrom reads any answer but yes or "n" as the reason to deny the call.
func decisionFrom(toolUseID, answer string) v1alpha1.Decision {
	switch {
	case isYes(answer):
		return v1alpha1.Decision{ToolUseID: toolUseID, Result: v1alpha1.Allow}
	case strings.EqualFold(answer, "n"):
		return v1alpha1.Decision{ToolUseID: toolUseID, Result: v1alpha1.Deny}
	}
	return v1alpha1.Decision{ToolUseID: toolUseID, Result: v1alpha1.Deny, Message: answer}
}
