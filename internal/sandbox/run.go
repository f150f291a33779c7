package sandbox

import (
	"context"
	"io"
	"time"
)

// ExitError is the error of a command that ran and did not succeed.
type ExitError struct{ Exit Exit }

func (e *ExitError) Error() string { return e.Exit.String() }

// ErrorOf returns nil for a successful exit, and otherwise an *ExitError.
func ErrorOf(exit Exit) error {
	if exit.Success() {
		return nil
	}
	return &ExitError{exit}
}

// RunOptions are the input and the outputs of Run.
type RunOptions struct {
	Input []byte
	// Stdout and Stderr are written to concurrently. Nil discards the output.
	Stdout, Stderr io.Writer
	// StopTimeout bounds the wait for the processes to go once the context has ended.
	StopTimeout time.Duration
}

// Run starts the command and waits for it. It returns an *ExitError if the command fails, and the context's cause if
// the context ends first. A failure to write the output stops the command, and is returned.
func Run(ctx context.Context, spec Spec, command Command, options RunOptions) error {
	process, err := Start(spec, command)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	copyTo := func(w io.Writer) func(io.Reader) {
		return func(r io.Reader) {
			if w == nil {
				return
			}
			if _, err := io.Copy(w, r); err != nil {
				cancel(err)
			}
		}
	}
	process.Send(options.Input)
	process.ReadOutput(ctx, options.StopTimeout, copyTo(options.Stdout), copyTo(options.Stderr))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return ErrorOf(process.Exit())
}
