package cli

import (
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/piloop/piloop/internal/ui/transcript"
	"github.com/piloop/piloop/pkg/events"
)

// format is the value of --output.
type format struct {
	name    string
	allowed []string
}

const (
	formatText   = "text"
	formatJSONL  = "jsonl"
	formatAnswer = "answer"
)

func (f *format) String() string { return f.name }
func (*format) Type() string     { return "format" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("it must be %s", strings.Join(f.allowed, " or "))
	}
	f.name = name
	return nil
}

func isTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

func takesColour(file *os.File) bool {
	return isTerminal(file) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// printer shows one event.
type printer func(events.Record) error

func jsonlPrinter(out io.Writer) printer {
	return func(record events.Record) error {
		_, err := fmt.Fprintln(out, transcript.SafeJSON(record.JSON))
		return err
	}
}

// collecting also passes each stored event to the answer. A Turn's status has the answer too, but may have cut it.
func (show printer) collecting(answer *events.Answer) printer {
	return func(record events.Record) error {
		if record.Seq != 0 {
			event, err := record.Event()
			if err != nil {
				return err
			}
			answer.Add(event)
		}
		return show(record)
	}
}

// skippingFirst leaves out the first event, which is a Turn's prompt.
func (show printer) skippingFirst() printer {
	seen := false
	return func(record events.Record) error {
		if !seen {
			seen = true
			return nil
		}
		return show(record)
	}
}

// all prints the records, and stops at the first error.
func (show printer) all(records iter.Seq2[events.Record, error]) error { return show.upTo("", records) }

// upTo is like all, but also stops after the first event of this type.
func (show printer) upTo(last events.Type, records iter.Seq2[events.Record, error]) error {
	for record, err := range records {
		if err != nil {
			return err
		}
		if err := show(record); err != nil {
			return err
		}
		if record.Type == last {
			break
		}
	}
	return nil
}
