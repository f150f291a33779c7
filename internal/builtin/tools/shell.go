package tools

import (
	"bufio"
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
)

// killTimeout bounds the wait for the last output of a command that has been killed.
const killTimeout = 2 * time.Second

// shell runs a Turn's commands through one shell host, which it starts when it is first needed.
type shell struct {
	spec      sandbox.Spec
	dir       string
	processes *sandbox.Group

	mu   sync.Mutex
	host *host
}

// host is the connection to a shell host.
type host struct {
	process *sandbox.Process
	running sync.Map // From id to *command.
	// disconnected is closed when the host's output has ended.
	disconnected chan struct{}
}

type command struct {
	replies chan shellhost.Message
	// finished is closed when nobody reads the replies any more.
	finished chan struct{}
}

// run returns a *sandbox.ExitError if the command fails. A timeout of 0 means none.
func (s *shell) run(ctx context.Context, script string, timeout time.Duration, output io.Writer) error {
	h, err := s.connect()
	if err != nil {
		return err
	}
	id := rand.Text()
	c := &command{replies: make(chan shellhost.Message), finished: make(chan struct{})}
	h.running.Store(id, c)
	defer h.running.Delete(id)
	defer close(c.finished)

	h.send(shellhost.Message{Kind: shellhost.Run, ID: id, Data: []byte(script)})
	err = h.wait(ctx, c, timeout, output)
	if !errors.Is(err, errTimedOut) {
		return err
	}
	h.send(shellhost.Message{Kind: shellhost.Kill, ID: id})
	_ = h.wait(ctx, c, killTimeout, output) // However it ends now, the cause is the timeout.
	return fmt.Errorf("it was killed at its timeout of %s", timeout)
}

var errTimedOut = errors.New("timed out")

// wait copies the command's output until it exits.
func (h *host) wait(ctx context.Context, c *command, timeout time.Duration, output io.Writer) error {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	for {
		select {
		case reply := <-c.replies:
			if reply.Kind == shellhost.Exit {
				return sandbox.ErrorOf(reply.Exit())
			}
			_, _ = output.Write(reply.Data) // A capture never fails.
		case <-expired:
			return errTimedOut
		case <-h.disconnected:
			return errors.New("its parent process was ended, and with that all jobs in the background")
		case <-ctx.Done():
			return errors.New("it was stopped, since the Turn has ended")
		}
	}
}

// connect returns the host. It starts another if a command has killed the last one.
func (s *shell) connect() (*host, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.host != nil && s.host.connected() {
		return s.host, nil
	}
	program := s.spec.LookPath("bash", "sh")
	if program == "" {
		return nil, errors.New("there is no bash and no sh on the node's PATH")
	}
	self, err := sandbox.Self()
	if err != nil {
		return nil, err
	}
	command := sandbox.Command{Path: self, Args: []string{shellhost.Argument, program}, Dir: s.dir, StreamInput: true}
	process, err := s.processes.Start(s.spec.WithPaths(confine.Paths{Read: []string{self}}), command)
	if err != nil {
		return nil, err
	}
	s.host = &host{process: process, disconnected: make(chan struct{})}
	go s.host.dispatchReplies()
	go func() { _, _ = io.Copy(io.Discard, process.Stderr) }()
	return s.host, nil
}

func (h *host) connected() bool {
	select {
	case <-h.disconnected:
		return false
	default:
		return true
	}
}

// send does not wait, because a command can suspend the host. Concurrent writes to an os.File are never interleaved.
func (h *host) send(message shellhost.Message) {
	go func() { _, _ = h.process.Stdin.Write(message.Encode()) }() // If this fails, the host's output ends too.
}

func (h *host) dispatchReplies() {
	defer close(h.disconnected)
	defer h.process.Stop()
	replies := bufio.NewReader(h.process.Stdout)
	for {
		reply, err := shellhost.Read(replies)
		if err != nil {
			return
		}
		value, _ := h.running.Load(reply.ID)
		if c, found := value.(*command); found {
			select {
			case c.replies <- reply:
			case <-c.finished:
			}
		}
	}
}
