package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/piloop/piloop/api/v1alpha1"
	piloopclient "github.com/piloop/piloop/internal/client"
	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

// transcript prints each subagent's own, indented, where it began. Children that run side by side are
// shown one after the other.
func (v *viewer) transcript(ctx context.Context, out io.Writer) printer {
	show := transcript.NewWriter(out, v.colour).Write
	return func(record events.Record) error {
		if err := show(record); err != nil || record.Type != events.SubagentStarted {
			return err
		}
		event, err := record.Event()
		if err != nil {
			return err
		}
		nested, child := &indenter{out: out}, &v1alpha1.Turn{}
		if err = v.Get(ctx, v.key(event.Subagent.Session), child); err == nil {
			err = v.show(ctx, child, v.transcript(ctx, nested))
		}
		switch {
		case apierrors.IsNotFound(err) || errors.Is(err, piloopclient.ErrTurnDeleted):
			_, err = fmt.Fprintln(nested, "(it has been deleted)")
		case err == nil && child.Status.FirstSeq == 0:
			_, err = fmt.Fprintf(nested, "(not started: %s)\n", transcript.Safe(piloopclient.Describe(child)))
		}
		return err
	}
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
		text, i.midLine = append(text, line...), line[len(line)-1] != '\n'
	}
	_, err := i.out.Write(text)
	return len(p), err
}
