package proctree

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"
)

// Group is trees that this process talks to, and that end together. Its zero value is an empty one.
type Group struct {
	mu      sync.Mutex
	members []*Member
	ended   bool
}

// Member is a tree with pipes to it.
type Member struct {
	*Tree
	Stdin, Stdout *os.File
	stderr        *os.File
	// Silent is closed when all that it has printed to stderr has been passed on.
	Silent chan struct{}
}

// Start adds a command. What that prints to stderr goes to diagnostics.
func (g *Group) Start(command Command, diagnostics io.Writer) (*Member, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ended {
		return nil, errors.New("the Turn has ended")
	}
	m := &Member{Silent: make(chan struct{})}
	var errs [3]error
	command.Stdin, m.Stdin, errs[0] = os.Pipe()
	m.Stdout, command.Stdout, errs[1] = os.Pipe()
	m.stderr, command.Stderr, errs[2] = os.Pipe()
	defer closePipes(command.Stdin, command.Stdout, command.Stderr)
	err := errors.Join(errs[:]...)
	if err == nil {
		m.Tree, err = Start(command)
	}
	if err != nil {
		m.hangUp()
		return nil, err
	}
	g.members = append(g.members, m)
	go func() {
		defer close(m.Silent)
		_, _ = io.Copy(diagnostics, m.stderr) // It ends with the pipe.
	}()
	return m, nil
}

func (m *Member) hangUp() { closePipes(m.Stdin, m.Stdout, m.stderr) }

func closePipes(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // A pipe has nothing to lose.
	}
}

// End returns when all are gone, or have had the timeout to go. None can be added afterwards.
func (g *Group) End(timeout time.Duration) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended = true
	for _, m := range g.members {
		m.Stop()
	}
	deadline := time.Now().Add(timeout)
	for _, m := range g.members {
		select {
		case <-m.Gone():
		case <-time.After(time.Until(deadline)):
		}
		m.hangUp()
	}
}

// Gone reports whether none is left.
func (g *Group) Gone() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !slices.ContainsFunc(g.members, func(m *Member) bool { return !m.Ended() })
}
