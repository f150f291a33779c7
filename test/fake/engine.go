// Package fake has an engine that starts no process and asks no model, for tests of the node's own logic.
package fake

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
)

// Engine answers each prompt as a test has scripted it, or else with "ok". Like a real engine, it lets only one Turn, standby,
// fork or deletion have a Session at a time. It is safe for concurrent use.
type Engine struct {
	mu       sync.Mutex
	scripts  map[string]Script
	prompts  []string
	held     map[string]bool
	faults   map[string][]Fault
	standbys []*standby
	launches int
}

// Fault is something outside the node that is wrong with a Session.
type Fault string

// The faults that a test can set.
const (
	// ForeignLease has another owner hold the Session.
	ForeignLease Fault = "foreign lease"
	// StuckProcess keeps a Turn's processes from ending.
	StuckProcess Fault = "stuck process"
	// DamagedConversation keeps the Session from being resumed.
	DamagedConversation Fault = "damaged conversation"
	// UndeletableFiles fails the Session's deletion.
	UndeletableFiles Fault = "undeletable files"
)

// NewEngine returns an Engine with no scripts and no faults.
func NewEngine() *Engine {
	return &Engine{scripts: map[string]Script{}, held: map[string]bool{}, faults: map[string][]Fault{}}
}

// Break gives the Session with this id a fault, until repair is called.
func (e *Engine) Break(session string, fault Fault) (repair func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.faults[session] = append(e.faults[session], fault)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.faults[session] = slices.DeleteFunc(e.faults[session], func(other Fault) bool { return other == fault })
	}
}

func (e *Engine) has(session string, fault Fault) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Contains(e.faults[session], fault)
}

// Prompts lists the prompts that have been run, in order.
func (e *Engine) Prompts() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.prompts)
}

// Check implements engine.Engine.
func (e *Engine) Check(context.Context) (string, error) { return "fake", nil }

// Acquire implements engine.Engine.
func (e *Engine) Acquire(session string) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.held[session] || slices.Contains(e.faults[session], ForeignLease) {
		return problem.New(reason.SessionBusy, "Another owner has the Session.")
	}
	e.held[session] = true
	return nil
}

// Run implements engine.Engine.
func (e *Engine) Run(ctx context.Context, turn engine.Turn, sink engine.Sink) error {
	e.mu.Lock()
	held, script := e.held[turn.Session], e.scripts[turn.Prompt]
	e.prompts = append(e.prompts, turn.Prompt)
	e.mu.Unlock()
	if !held {
		return problem.New(reason.ProtocolError, "The node has run a Turn in a Session that it has not acquired.")
	}
	run := &Run{Turn: turn, Sink: sink}
	if script == nil {
		return run.Answer("ok")
	}
	return script(ctx, run)
}

// Release implements engine.Engine.
func (e *Engine) Release(_ context.Context, session, _ string) error {
	if e.has(session, StuckProcess) {
		return engine.Leftover("stuck (pid 1)")
	}
	e.letGo(session)
	return nil
}

func (e *Engine) letGo(session string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.held, session)
}

// Continuity implements engine.Engine.
func (e *Engine) Continuity(_ context.Context, session, _ string) (engine.Continuity, error) {
	if e.has(session, DamagedConversation) {
		return engine.Continuity{Reason: reason.ResumeRefused, Message: "The conversation is damaged."}, nil
	}
	return engine.Continuity{Reason: reason.Verified, Message: "The conversation is intact."}, nil
}

// Fork implements engine.Engine.
func (e *Engine) Fork(_ context.Context, fork engine.Fork, copyWorkspace func() error) error {
	if err := e.Acquire(fork.Source); err != nil {
		return err
	}
	defer e.letGo(fork.Source)
	return copyWorkspace()
}

// Delete implements engine.Engine.
func (e *Engine) Delete(session string) error {
	if e.has(session, UndeletableFiles) {
		return errors.New("permission denied")
	}
	if err := e.Acquire(session); err != nil {
		return err
	}
	e.letGo(session)
	return nil
}
