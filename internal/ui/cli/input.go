package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
)

// discardTime is how long input is discarded before a question. Meanwhile the transcript catches up with what is being asked.
const discardTime = 200 * time.Millisecond

// stdin is read by one goroutine, so that a caller can stop waiting for input without losing any.
var stdin input

type input struct {
	start  sync.Once
	chunks chan []byte
	rest   []byte
}

func (i *input) listen() {
	i.chunks = make(chan []byte, 16)
	go func() {
		defer close(i.chunks)
		for {
			chunk := make([]byte, 4<<10)
			n, err := os.Stdin.Read(chunk)
			if n > 0 {
				i.chunks <- chunk[:n]
			}
			if errors.Is(err, io.EOF) && isTerminal(os.Stdin) {
				i.chunks <- nil // Ctrl-D ends one answer, and the user can go on typing.
			} else if err != nil {
				return
			}
		}
	}()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// until returns a reader that fails once the context ends.
func (i *input) until(ctx context.Context) io.Reader {
	i.start.Do(i.listen)
	return readerFunc(func(p []byte) (int, error) {
		if len(i.rest) == 0 {
			select {
			case i.rest = <-i.chunks:
				if i.rest == nil {
					return 0, io.EOF
				}
			case <-ctx.Done():
				return 0, context.Cause(ctx)
			}
		}
		n := copy(p, i.rest)
		i.rest = i.rest[n:]
		return n, nil
	})
}

// line reads one line, and leaves what follows for the next reader.
func (i *input) line(ctx context.Context) (string, error) {
	reader := i.until(ctx)
	var line []byte
	next := make([]byte, 1)
	for {
		_, err := reader.Read(next)
		if err != nil || next[0] == '\n' {
			return strings.TrimSpace(strings.NewReplacer(pasteStart, "", pasteEnd, "").Replace(string(line))), err
		}
		line = append(line, next[0])
	}
}

// ask prints a question and returns the answer. It ignores what was typed before the question.
func ask(ctx context.Context, command *cobra.Command, question string) (string, error) {
	discarding, cancel := context.WithTimeout(ctx, discardTime)
	defer cancel()
	for discarding.Err() == nil {
		_, _ = io.Copy(io.Discard, stdin.until(discarding))
	}
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	command.PrintErr(question)
	return stdin.line(ctx)
}

func isYes(answer string) bool {
	return strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes")
}
