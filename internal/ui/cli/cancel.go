package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	"github.com/piloop/piloop/api/v1alpha1/reason"
	piloopclient "github.com/piloop/piloop/internal/client"
)

func newCancel() *cobra.Command {
	var target target
	command := &cobra.Command{
		Use:   "cancel (turn/NAME | session/NAME)",
		Short: "Cancel a Turn, or every unfinished Turn of a Session",
		Long: "Cancel a Turn, or every unfinished Turn of a Session, and wait until its processes are gone.\n" +
			"The Session takes further Turns.",
		Example: `  piloop cancel turn/fix-test
  piloop cancel session/demo`,
		ValidArgsFunction: target.completeReference(anySession, unfinishedTurns),
		RunE: func(command *cobra.Command, args []string) error {
			c, subject, err := target.connectToSubject(command, args)
			if err != nil {
				return err
			}
			turns, err := c.turnsToCancel(command.Context(), subject)
			if err != nil {
				return err
			}
			if len(turns) == 0 {
				note(command, "session/%s has no unfinished Turn.", subject.name)
			}
			return c.cancelAll(command.Context(), turns)
		},
	}
	target.addFlags(command)
	return command
}

// turnsToCancel puts the latest Turn first, so that no Turn starts because the Turn before it was cancelled.
func (c *connection) turnsToCancel(ctx context.Context, subject reference) ([]v1alpha1.Turn, error) {
	if subject.isTurn {
		turn, err := c.getTurn(ctx, subject.name)
		if err != nil {
			return nil, err
		}
		return []v1alpha1.Turn{*turn}, nil
	}
	var list v1alpha1.TurnList
	if err := c.List(ctx, &list, client.InNamespace(c.namespace), client.MatchingFields{"spec.sessionName": subject.name}); err != nil {
		return nil, err
	}
	turns := slices.DeleteFunc(list.Items, func(turn v1alpha1.Turn) bool { return turn.Finished() })
	if len(turns) == 0 { // The Session's name may be misspelled.
		return nil, c.Get(ctx, c.key(subject.name), &v1alpha1.Session{})
	}
	slices.SortFunc(turns, func(a, b v1alpha1.Turn) int { return piloopclient.CompareOrder(&b, &a) })
	return turns, nil
}

// cancelAll cancels the Turns and waits for them. It fails if any of them may still have processes.
func (c *connection) cancelAll(ctx context.Context, turns []v1alpha1.Turn) error {
	for _, turn := range turns {
		if err := c.Cancel(ctx, client.ObjectKeyFromObject(&turn), turn.UID); err != nil {
			return err
		}
	}
	var incomplete error
	for _, turn := range slices.Backward(turns) {
		if err := c.awaitCancel(ctx, &turn); err != nil {
			return err
		}
		if !turn.Finished() {
			incomplete = fmt.Errorf("turn/%s ends when its node hears of the cancel. %s", turn.Name, piloopclient.Describe(&turn))
			continue
		}
		fmt.Fprintf(c.command.OutOrStdout(), "turn/%s %s\n", turn.Name, turn.Status.Phase)
		if incomplete == nil {
			incomplete = leftoverError(&turn)
		}
	}
	return incomplete
}

func (c *connection) awaitCancel(ctx context.Context, turn *v1alpha1.Turn) error {
	name := turn.Name
	notice := time.AfterFunc(slowStepDelay, func() { note(c.command, "Waiting for the processes of turn/%s to end.", name) })
	defer notice.Stop()
	return c.Await(ctx, turn, func() bool { return turn.Finished() || cancelledOnSilentNode(turn) })
}

// cancelledOnSilentNode reports whether the Turn has been cancelled, and cannot end until its node is back.
func cancelledOnSilentNode(turn *v1alpha1.Turn) bool {
	finished := turn.Status.Condition(v1alpha1.ConditionFinished)
	return turn.Spec.Cancel && finished.ObservedGeneration == turn.Generation && finished.Reason == reason.NodeUnreachable
}

// leftoverError describes the processes that are still running after the Turn has finished. It is nil if there are none.
func leftoverError(turn *v1alpha1.Turn) error {
	pending := turn.Status.Condition(v1alpha1.ConditionCleanupPending)
	if pending.Status != metav1.ConditionTrue {
		return nil
	}
	return fmt.Errorf("%s: %s", pending.Reason, pending.Message)
}
