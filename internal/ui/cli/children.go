package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

// transcriptPrinter prints a transcript. Each subagent's transcript is printed where the subagent started, indented.
// Children that run side by side are shown one after the other.
func (v *viewer) transcriptPrinter(ctx context.Context, out io.Writer) printer {
	writer := transcript.NewWriter(out, v.colour)
	return func(record events.Record) error {
		if err := writer.Write(record); err != nil {
			return err
		}
		if record.Type != events.SubagentStarted {
			return nil
		}
		event, err := record.Event()
		if err != nil {
			return err
		}
		indented := &indenter{out: out}
		err = v.printChild(ctx, event.Subagent.Session, indented)
		if apierrors.IsNotFound(err) || errors.Is(err, piloopclient.ErrTurnDeleted) {
			_, err = fmt.Fprintln(indented, "(it has been deleted)")
		}
		return err
	}
}

func (v *viewer) printChild(ctx context.Context, name string, out io.Writer) error {
	child, err := v.getTurn(ctx, name)
	if err != nil {
		return err
	}
	if err := v.show(ctx, child, v.transcriptPrinter(ctx, out)); err != nil {
		return err
	}
	if !hasStarted(child) {
		_, err = fmt.Fprintf(out, "(not started: %s)\n", transcript.Safe(piloopclient.Describe(child)))
	}
	return err
}

// indenter puts a margin before each line that is not empty.
type indenter struct {
	out     io.Writer
	midLine bool
}

func (i *indenter) Write(p []byte) (int, error) {
	var text []byte
	for line := range bytes.Lines(p) {
		if !i.midLine && line[0] != '\n' {
			text = append(text, "    "...)
		}
		text = append(text, line...)
		i.midLine = line[len(line)-1] != '\n'
	}
	_, err := i.out.Write(text)
	return len(p), err
}
