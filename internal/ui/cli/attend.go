package cli

import (
	"cmp"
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
)

// attend shows the Turn to its end, and cancels it when it is no longer wanted. It fails unless the Turn succeeds.
func (v *viewer) attend(ctx, wanted context.Context, turn *v1alpha1.Turn, format string) error {
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	key, uid := client.ObjectKeyFromObject(turn), turn.UID
	defer context.AfterFunc(wanted, func() {
		note(v.command, "\nCancelling turn/%s. Interrupt again to stop waiting.", key.Name)
		if err := v.Cancel(context.WithoutCancel(ctx), key, uid); err != nil {
			abandon(err)
		}
	})()

	var answer string
	show, transcribed := v.printerFor(ctx, format)
	if v.typed {
		show = show.afterFirst()
	}
	err := v.follow(ctx, turn, show.keepingAnswer(&answer), needsSomeone)
	if format == formatAnswer && answer != "" && err == nil {
		_, err = fmt.Fprintln(v.command.OutOrStdout(), transcript.Safe(strings.TrimSuffix(answer, "\n")))
	}
	if changed := turn.Status.FilesChanged; changed != nil && *changed > 0 {
		note(v.command, "Files changed: %d. See them with: piloop diff%s session/%s", *changed, v.target.flags(), turn.Spec.SessionName)
	}
	switch err := cmp.Or(err, leftoverOf(turn)); {
	case err != nil:
		return err
	case turn.Status.Phase == v1alpha1.TurnSucceeded:
		return nil
	case !turn.Finished():
		return errors.Join(fmt.Errorf("turn/%s cannot start, and was cancelled. %s", turn.Name, piloopclient.Describe(turn)), v.Cancel(ctx, key, uid))
	case turn.Status.FirstSeq == 0:
		return fmt.Errorf("turn/%s did not start. %s", turn.Name, piloopclient.Describe(turn))
	case turn.Status.LastSeq == 0 || !transcribed:
		return errors.New(piloopclient.Describe(turn))
	}
	return errReported
}

// printerFor reports whether the user gets a transcript. With only the answer on stdout, one who watches gets it on stderr.
func (v *viewer) printerFor(ctx context.Context, format string) (_ printer, transcribed bool) {
	watched := format == formatText || format == formatAnswer && isTerminal(os.Stderr)
	if v.onApproval == nil && !watched {
		v.onApproval = func(_ context.Context, turn *v1alpha1.Turn) {
			note(v.command, "Waiting: %s", piloopclient.Describe(turn))
		}
	}
	switch {
	case format == formatJSONL:
		return jsonlPrinter(v.command.OutOrStdout()), false
	case format == formatText:
		v.colour = takesColour(os.Stdout)
		return v.transcript(ctx, v.command.OutOrStdout()), true
	case watched:
		v.colour = takesColour(os.Stderr)
		return v.transcript(ctx, v.command.ErrOrStderr()), true
	}
	return v.transcript(ctx, io.Discard), false // It follows the subagents, which may ask too.
}
