package sandbox

import (
	"errors"
	"slices"
	"sync"
	"time"
)

// Group is a set of processes that end together with a Turn. Its zero value is an empty Group.
type Group struct {
	mu        sync.Mutex
	processes []*Process
	closed    bool
}

// Start starts a process and adds it to the Group.
func (g *Group) Start(spec Spec, command Command) (*Process, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errors.New("the Turn has ended")
	}
	process, err := Start(spec, command)
	if err != nil {
		return nil, err
	}
	g.processes = append(g.processes, process)
	return process, nil
}

// Close stops all processes, and waits at most the timeout for them to be gone. None can be added afterwards.
func (g *Group) Close(timeout time.Duration) {
	g.mu.Lock()
	g.closed = true
	processes := g.processes
	g.mu.Unlock()

	for _, process := range processes {
		process.Stop()
	}
	deadline := time.Now().Add(timeout)
	for _, process := range processes {
		process.WaitGone(time.Until(deadline))
		process.Close()
	}
}

// IsGone reports whether all processes are gone.
func (g *Group) IsGone() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !slices.ContainsFunc(g.processes, func(p *Process) bool { return !p.IsGone() })
}
