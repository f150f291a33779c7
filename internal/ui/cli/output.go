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
	if f.name = name; !slices.Contains(f.allowed, name) {
		return fmt.Errorf("it must be %s", strings.Join(f.allowed, " or "))
	}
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

// keepingAnswer also notes the last message that no tool call has followed, which a status may have cut.
func (show printer) keepingAnswer(answer *string) printer {
	return func(record events.Record) error {
		if record.Type == events.AgentMessage || record.Type == events.ToolUse {
			event, err := record.Event()
			if *answer = event.Text(); err != nil {
				return err
			}
		}
		return show(record)
	}
}

// afterFirst leaves out the first event, which is a Turn's prompt.
func (show printer) afterFirst() printer {
	seen := false
	return func(record events.Record) error {
		if !seen {
			seen = true
			return nil
		}
		return show(record)
	}
}

// all stops at the first error, or after the event that last picks.
func (show printer) all(records iter.Seq2[events.Record, error], last func(events.Record) bool) error {
	for record, err := range records {
		if err == nil {
			err = show(record)
		}
		if err != nil || last != nil && last(record) {
			return err
		}
	}
	return nil
}
