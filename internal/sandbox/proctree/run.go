package proctree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
)

// drainLimit ends the reading of pipes that something outside the tree holds open.
const drainLimit = 30 * time.Second

// Piped is a Tree whose output this process reads.
type Piped struct {
	*Tree
	stdout, stderr *os.File
}

// StartPiped starts the command with a pipe for each of its outputs.
func StartPiped(command Command) (*Piped, error) {
	stdout, stdoutEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdoutEnd.Close()
	stderr, stderrEnd, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	defer stderrEnd.Close()

	command.Stdout, command.Stderr = stdoutEnd, stderrEnd
	tree, err := Start(command)
	if err != nil {
		return nil, errors.Join(err, stdout.Close(), stderr.Close())
	}
	return &Piped{tree, stdout, stderr}, nil
}

// Follow has the outputs read until the tree is gone. When the context ends it stops the tree, and
// waits at most the timeout for that. What a reader leaves unread is discarded.
func (p *Piped) Follow(ctx context.Context, timeout time.Duration, stdout, stderr func(io.Reader)) {
	var readers sync.WaitGroup
	for pipe, read := range map[*os.File]func(io.Reader){p.stdout: stdout, p.stderr: stderr} {
		readers.Go(func() {
			read(pipe)
			_, _ = io.Copy(io.Discard, pipe) // A full pipe would keep the tree from ending in order.
		})
	}
	select {
	case <-p.Gone():
	case <-ctx.Done():
		p.Stop()
	}
	patience := drainLimit
	select {
	case <-p.Gone():
	case <-time.After(timeout):
		patience = 0
	}
	defer p.hangUp()
	defer time.AfterFunc(patience, p.hangUp).Stop()
	readers.Wait()
}

// Abandon begins to end a tree whose output nobody will read. It does not wait.
func (p *Piped) Abandon() {
	p.Stop()
	p.hangUp()
}

func (p *Piped) hangUp() { _, _ = p.stdout.Close(), p.stderr.Close() }

// Ended reports whether the tree is gone.
func (t *Tree) Ended() bool {
	select {
	case <-t.gone:
		return true
	default:
		return false
	}
}

// ExitError is a command's failure, as Tree.Exit words it.
type ExitError string

func (e ExitError) Error() string { return string(e) }

// Run runs the command to its end, and returns an ExitError unless it exits with 0.
func Run(ctx context.Context, command Command, timeout time.Duration, input []byte, stdout, stderr io.Writer) error {
	tree, err := StartPiped(command)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	copyTo := func(w io.Writer) func(io.Reader) {
		return func(r io.Reader) {
			if _, err := io.Copy(w, r); err != nil {
				stop(err)
			}
		}
	}
	tree.Send(input)
	tree.Follow(ctx, timeout, copyTo(stdout), copyTo(stderr))
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if exit := tree.Exit(); exit != "exit status 0" {
		return ExitError(exit)
	}
	return nil
}

// Names names processes for a message.
func Names(processes []proctable.Process) string {
	const most = 10
	if others := slices.DeleteFunc(slices.Clone(processes), IsSupervisor); len(others) > 0 {
		processes = others
	}
	var names []string
	for _, process := range processes[:min(len(processes), most)] {
		names = append(names, process.String())
	}
	if len(processes) > most {
		names = append(names, fmt.Sprint(len(processes)-most, " more"))
	}
	return cmp.Or(strings.Join(names, ", "), "processes that the node cannot list")
}
