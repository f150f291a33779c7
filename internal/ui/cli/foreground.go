package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

// runInForeground shows a Turn that the user has just sent, and fails unless the Turn succeeds.
// When interrupt ends, the Turn is cancelled. When ctx ends, the command stops waiting for the Turn.
func (v *viewer) runInForeground(ctx, interrupt context.Context, turn *v1alpha1.Turn, format string) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	key := client.ObjectKeyFromObject(turn)
	uid := turn.UID
	api := v.Client // Chat may reconnect while a late cancel is still under way.
	unregister := context.AfterFunc(interrupt, func() {
		note(v.command, "\nCancelling turn/%s. Interrupt again to stop waiting.", key.Name)
		if err := api.Cancel(context.WithoutCancel(ctx), key, uid); err != nil {
			abort(err)
		}
	})
	defer unregister()

	err := v.printTurn(ctx, turn, format)
	v.noteChanges(turn)
	if err != nil {
		return err
	}
	if !turn.Finished() {
		cancelErr := v.Cancel(ctx, key, uid)
		return errors.Join(fmt.Errorf("turn/%s cannot start, and was cancelled. %s", turn.Name, piloopclient.Describe(turn)), cancelErr)
	}
	return outcomeError(turn, transcriptFile(format) != nil)
}

func (v *viewer) noteChanges(turn *v1alpha1.Turn) {
	count := "not counted yet"
	switch changed := turn.Status.FilesChanged; {
	case turn.Status.LastSeq == 0 || turn.Status.Steered != "" || changed != nil && *changed == 0:
		return
	case changed != nil:
		count = fmt.Sprint(*changed)
	}
	note(v.command, "Files changed: %s. See them with: piloop diff%s session/%s", count, v.target.flags(), turn.Spec.SessionName)
}

// outcomeError returns the command's result for a Turn that has finished.
func outcomeError(turn *v1alpha1.Turn, transcriptShown bool) error {
	if err := leftoverError(turn); err != nil {
		return err
	}
	switch {
	case turn.Status.Phase == v1alpha1.TurnSucceeded:
		return nil
	case !hasStarted(turn):
		return fmt.Errorf("turn/%s did not start. %s", turn.Name, piloopclient.Describe(turn))
	case turn.Status.LastSeq == 0 || !transcriptShown:
		return errors.New(piloopclient.Describe(turn))
	}
	return errReported
}

// transcriptFile returns where the user gets a transcript, or nil.
// If stdout takes only the answer, a user at a terminal gets the transcript on stderr.
func transcriptFile(format string) *os.File {
	switch {
	case format == formatText:
		return os.Stdout
	case format == formatAnswer && isTerminal(os.Stderr):
		return os.Stderr
	}
	return nil
}

// printTurn follows the Turn until it has finished, or until it waits for the user to repair something.
func (v *viewer) printTurn(ctx context.Context, turn *v1alpha1.Turn, format string) error {
	if v.onApproval == nil && transcriptFile(format) == nil { // A transcript shows a waiting call by itself.
		v.onApproval = func(_ context.Context, turn *v1alpha1.Turn) { v.noteWait(piloopclient.Describe(turn)) }
	}
	show := v.printerFor(ctx, format)
	if v.promptShown {
		show = show.skippingFirst()
	}
	var answer events.Answer
	if format == formatAnswer {
		show = show.collecting(&answer)
	}
	if err := v.follow(ctx, turn, show, needsUser); err != nil {
		return err
	}
	if answer.Text == "" {
		return nil
	}
	_, err := fmt.Fprintln(v.command.OutOrStdout(), transcript.Safe(strings.TrimSuffix(answer.Text, "\n")))
	return err
}

func (v *viewer) printerFor(ctx context.Context, format string) printer {
	if format == formatJSONL {
		return jsonlPrinter(v.command.OutOrStdout())
	}
	file := transcriptFile(format)
	if file == nil {
		return v.transcriptPrinter(ctx, io.Discard) // It still follows the subagents, whose calls may need a decision.
	}
	v.colour = takesColour(file)
	return v.transcriptPrinter(ctx, file)
}
