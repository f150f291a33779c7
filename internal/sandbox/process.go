package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/sandbox/proctable"
	"github.com/piloop/piloop/internal/sandbox/supervisor"
)

// drainTimeout ends the reading of pipes that a process outside the tree holds open.
const drainTimeout = 30 * time.Second

// Exit says how a command ended.
type Exit = supervisor.Exit

// Command is a program to run.
type Command struct {
	Path string
	Args []string
	Dir  string
	// StreamInput gives the command a pipe, Process.Stdin. Otherwise it gets its input whole, from Process.Send.
	StreamInput bool
	// Lock, if set, stays open until the process tree is gone, even if the node agent dies first.
	Lock *os.File
}

// Self returns the path by which a sandboxed process can run this program.
func Self() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil // This is still the running binary after an upgrade has replaced its file.
	}
	return os.Executable()
}

// Process is a running command with all its descendants. The whole tree is ended when the command exits, when Stop is
// called, and when the node agent dies.
type Process struct {
	// Stdin is nil unless the Command has StreamInput.
	Stdin, Stdout, Stderr *os.File

	tree     *tree
	stopOnce sync.Once
	// exit is set before gone is closed.
	exit Exit
	gone chan struct{}
}

// stdio are the ends of a Process's pipes that the command gets.
type stdio struct{ stdin, stdout, stderr *os.File }

// Start runs the command in a process group of its own. The caller reads the Process's output, and closes it.
func Start(spec Spec, command Command) (*Process, error) {
	if err := spec.Check(); err != nil {
		return nil, fmt.Errorf("confine: %w", err)
	}
	// A NUL would end a field of the message to the supervisor, and begin another.
	texts := slices.Concat([]string{command.Path, command.Dir, spec.Mark}, command.Args, spec.Environ())
	if strings.Contains(strings.Join(texts, ""), "\x00") {
		return nil, errors.New("an argument or an environment variable holds a NUL")
	}

	p := &Process{gone: make(chan struct{})}
	ends, err := p.openPipes(command.StreamInput)
	defer closeFiles(ends.stdin, ends.stdout, ends.stderr)
	if err == nil {
		p.tree, err = startTree(spec, command, ends)
	}
	if err != nil {
		p.closePipes()
		return nil, err
	}
	go func() {
		p.exit = p.tree.wait()
		close(p.gone)
	}()
	return p, nil
}

// openPipes returns the ends that it has opened even if it fails.
func (p *Process) openPipes(streamInput bool) (stdio, error) {
	var ends stdio
	var err error
	p.Stdout, ends.stdout, err = os.Pipe()
	if err != nil {
		return ends, err
	}
	p.Stderr, ends.stderr, err = os.Pipe()
	if err != nil || !streamInput {
		return ends, err
	}
	ends.stdin, p.Stdin, err = os.Pipe()
	return ends, err
}

func (p *Process) closePipes() { closeFiles(p.Stdin, p.Stdout, p.Stderr) }

// closeFiles is for pipes and other files that have nothing to flush. It ignores nil.
func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func markVariable(mark string) string { return proctable.MarkVariable + "=" + mark }

// environment returns the last value of each of the Spec's variables, and the mark.
func environment(spec Spec) []string {
	command := exec.Cmd{Env: append(spec.Environ(), markVariable(spec.Mark))}
	return command.Environ()
}

// Send gives the command its whole input, and then closes its stdin. It does not wait.
func (p *Process) Send(input []byte) { go p.tree.send(input) }

// Stop begins to end the tree. It does not wait.
func (p *Process) Stop() { p.stopOnce.Do(p.tree.stop) }

// Close stops the tree and closes the pipes to it. It does not wait.
func (p *Process) Close() {
	p.Stop()
	p.closePipes()
}

// Gone is closed once no process of the tree is left.
func (p *Process) Gone() <-chan struct{} { return p.gone }

// IsGone reports whether Gone is closed.
func (p *Process) IsGone() bool {
	select {
	case <-p.gone:
		return true
	default:
		return false
	}
}

// WaitGone waits at most the timeout for the tree to be gone, and reports whether it is.
func (p *Process) WaitGone(timeout time.Duration) bool {
	select {
	case <-p.gone:
		return true
	case <-time.After(timeout):
		return p.IsGone()
	}
}

// Exit says how the command ended. While the tree is not gone, it is a failure that says so.
func (p *Process) Exit() Exit {
	if !p.IsGone() {
		return Exit{Failure: "its processes are still ending"}
	}
	return p.exit
}

// ReadOutput runs a reader for each output until the tree is gone, and then closes the Process. When the context ends,
// it stops the tree and waits at most stopTimeout for that. Output that a reader leaves unread is discarded.
func (p *Process) ReadOutput(ctx context.Context, stopTimeout time.Duration, readStdout, readStderr func(io.Reader)) {
	defer p.Close()
	var readers sync.WaitGroup
	readers.Go(func() { readAndDrain(p.Stdout, readStdout) })
	readers.Go(func() { readAndDrain(p.Stderr, readStderr) })

	select {
	case <-p.gone:
	case <-ctx.Done():
		p.Stop()
	}
	if !p.WaitGone(stopTimeout) {
		p.closePipes()
	}
	timer := time.AfterFunc(drainTimeout, p.closePipes)
	defer timer.Stop()
	readers.Wait()
}

func readAndDrain(pipe io.Reader, read func(io.Reader)) {
	read(pipe)
	_, _ = io.Copy(io.Discard, pipe) // A full pipe would keep the tree from shutting down cleanly.
}
