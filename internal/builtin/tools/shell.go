package tools

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/sandbox/shellhost"
	"github.com/piloop/piloop/pkg/engine"
)

// killPatience is how long a command that has been killed gets to hand in its last output.
const killPatience = 2 * time.Second

// shell runs commands through a shellhost, which it starts for the first.
type shell struct {
	turn      engine.Turn
	processes *sandbox.Group

	mu   sync.Mutex
	host *host
}

type host struct {
	*sandbox.Process
	running sync.Map // From id to *command.
	// silent is closed when the host will say no more.
	silent chan struct{}
}

type command struct {
	replies chan shellhost.Message
	// over is closed when nobody takes them any more.
	over chan struct{}
}

// run returns an error unless the command exits with 0.
func (s *shell) run(ctx context.Context, script string, timeout time.Duration, output io.Writer) error {
	h, err := s.connect()
	if err != nil {
		return err
	}
	id, c := rand.Text(), &command{make(chan shellhost.Message), make(chan struct{})}
	h.running.Store(id, c)
	defer h.running.Delete(id)
	defer close(c.over)
	h.send(shellhost.Message{Kind: shellhost.Run, ID: id, Data: []byte(script)})

	var expired <-chan time.Time
	var late error
	if timeout > 0 {
		expired = time.After(timeout)
	}
	for {
		select {
		case reply := <-c.replies:
			if reply.Kind == shellhost.Exit {
				return cmp.Or(late, failureOf(reply))
			}
			_, _ = output.Write(reply.Data) // A capture takes everything.
		case <-expired:
			if late != nil {
				return late
			}
			late, expired = fmt.Errorf("it was killed at its timeout of %s", timeout), time.After(killPatience)
			h.send(shellhost.Message{Kind: shellhost.Kill, ID: id})
		case <-h.silent:
			return errors.New("its parent process was ended, and with that all jobs in the background")
		case <-ctx.Done():
			return errors.New("it was stopped, since the Turn has ended")
		}
	}
}

func failureOf(exit shellhost.Message) error {
	if exit.Exit().Success() {
		return nil
	}
	return &sandbox.ExitError{Exit: exit.Exit()}
}

func (s *shell) connect() (*host, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.host != nil {
		select {
		case <-s.host.silent:
		default:
			return s.host, nil
		}
	}
	program := s.turn.Sandbox.LookPath("bash", "sh")
	if program == "" {
		return nil, errors.New("there is no bash and no sh on the node's PATH")
	}
	self, err := sandbox.Self()
	if err != nil {
		return nil, err
	}
	spec := s.turn.Sandbox.WithPaths(confine.Paths{Read: []string{self}})
	spec.Mark = Mark(s.turn.Session)
	started, err := s.processes.Start(spec, sandbox.Command{
		Path: self, Args: []string{shellhost.Argument, program}, Dir: s.turn.WorkDir, StreamInput: true,
	})
	if err != nil {
		return nil, err
	}
	s.host = &host{Process: started, silent: make(chan struct{})}
	go s.host.listen()
	go func() { _, _ = io.Copy(io.Discard, started.Stderr) }()
	return s.host, nil
}

// send does not wait, since a command can stop the host. A write to a pipe's file is never interleaved.
func (h *host) send(message shellhost.Message) {
	go func() { _, _ = h.Stdin.Write(message.Encode()) }() // If it fails, the host falls silent.
}

func (h *host) listen() {
	defer close(h.silent)
	defer h.Stop()
	for replies := bufio.NewReader(h.Stdout); ; {
		reply, err := shellhost.Read(replies)
		if err != nil {
			return
		}
		if found, ok := h.running.Load(reply.ID); ok {
			select {
			case found.(*command).replies <- reply:
			case <-found.(*command).over:
			}
		}
	}
}
