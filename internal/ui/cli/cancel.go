package cli

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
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
		Long:  "Cancel a Turn, or every unfinished Turn of a Session, and wait until its processes are gone.\nThe Session takes further Turns.",
		Example: `  piloop cancel turn/fix-test
  piloop cancel session/demo`,
		ValidArgsFunction: target.completeReference(anySession, unfinishedTurns),
		RunE: func(command *cobra.Command, args []string) error {
			subject, c, err := target.open(command, args)
			if err != nil {
				return err
			}
			turns, err := c.turnsToCancel(command.Context(), subject)
			if err == nil && len(turns) == 0 {
				note(command, "session/%s has no unfinished Turn.", subject.name)
			}
			return cmp.Or(err, c.cancelAll(command, turns))
		},
	}
	target.addFlags(command)
	return command
}

// turnsToCancel puts the latest first, so that none starts because the one before it has ended.
func (c *connection) turnsToCancel(ctx context.Context, subject reference) ([]v1alpha1.Turn, error) {
	if subject.isTurn {
		var turn v1alpha1.Turn
		if err := c.Get(ctx, c.key(subject.name), &turn); err != nil {
			return nil, err
		}
		return []v1alpha1.Turn{turn}, nil
	}
	var list v1alpha1.TurnList
	if err := c.List(ctx, &list, client.InNamespace(c.namespace), client.MatchingFields{"spec.sessionName": subject.name}); err != nil {
		return nil, err
	}
	turns := slices.DeleteFunc(list.Items, func(turn v1alpha1.Turn) bool { return turn.Finished() })
	if len(turns) == 0 {
		return nil, c.Get(ctx, c.key(subject.name), &v1alpha1.Session{})
	}
	slices.SortFunc(turns, func(a, b v1alpha1.Turn) int {
		return cmp.Compare(cmp.Or(b.Status.Order, math.MaxInt64), cmp.Or(a.Status.Order, math.MaxInt64))
	})
	return turns, nil
}

func (c *connection) cancelAll(command *cobra.Command, turns []v1alpha1.Turn) (pending error) {
	ctx := command.Context()
	for _, turn := range turns {
		if err := c.Cancel(ctx, client.ObjectKeyFromObject(&turn), turn.UID); err != nil {
			return err
		}
	}
	for _, turn := range slices.Backward(turns) {
		name := turn.Name
		slow := time.AfterFunc(briefWait, func() { note(command, "Waiting for the processes of turn/%s to end.", name) })
		err := c.Await(ctx, &turn, func() bool { return turn.Finished() || outOfReach(&turn) })
		if slow.Stop(); err != nil {
			return err
		}
		if !turn.Finished() {
			pending = fmt.Errorf("turn/%s ends when its node hears of the cancel. %s", turn.Name, piloopclient.Describe(&turn))
			continue
		}
		fmt.Fprintf(command.OutOrStdout(), "turn/%s %s\n", turn.Name, turn.Status.Phase)
		pending = cmp.Or(pending, leftoverOf(&turn))
	}
	return pending
}

// outOfReach reports whether the Turn has been cancelled, and only its silent node could act on that.
func outOfReach(turn *v1alpha1.Turn) bool {
	finished := turn.Status.Condition(v1alpha1.ConditionFinished)
	return turn.Spec.Cancel && finished.ObservedGeneration == turn.Generation && finished.Reason == reason.NodeUnreachable
}

// leftoverOf says what is still running of a Turn that has finished.
func leftoverOf(turn *v1alpha1.Turn) error {
	if !meta.IsStatusConditionTrue(turn.Status.Conditions, v1alpha1.ConditionCleanupPending) {
		return nil
	}
	pending := meta.FindStatusCondition(turn.Status.Conditions, v1alpha1.ConditionCleanupPending)
	return fmt.Errorf("%s: %s", pending.Reason, pending.Message)
}
