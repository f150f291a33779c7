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

// settleTime also lets the transcript catch up with what a question is about.
const settleTime = 200 * time.Millisecond

// stdin is read by one goroutine, so that a wait for it can be given up and lose nothing.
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

// line reads no further than its end.
func (i *input) line(ctx context.Context) (string, error) {
	var line []byte
	for reader, next := i.until(ctx), make([]byte, 1); ; line = append(line, next[0]) {
		if _, err := reader.Read(next); err != nil || next[0] == '\n' {
			return strings.TrimSpace(strings.NewReplacer(pasteStart, "", pasteEnd, "").Replace(string(line))), err
		}
	}
}

// ask takes nothing for an answer that was typed before the question.
func ask(ctx context.Context, command *cobra.Command, question string) (string, error) {
	moment, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	for moment.Err() == nil {
		_, _ = io.Copy(io.Discard, stdin.until(moment))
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
