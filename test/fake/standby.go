package fake

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/piloop/piloop/pkg/engine"
)

type standby struct {
	engine *Engine
	turn   engine.Turn
	fate   sync.Once
	gone   chan struct{}
}

// Standbys lists the Sessions that have a standby now, oldest first.
func (e *Engine) Standbys() (sessions []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, s := range e.standbys {
		sessions = append(sessions, s.turn.Session)
	}
	return sessions
}

// StandbyLaunches counts the standbys that have ever been started.
func (e *Engine) StandbyLaunches() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.launches
}

// Prepare implements engine.SlowStarter.
func (e *Engine) Prepare(_ context.Context, turn engine.Turn) (engine.Standby, error) {
	if err := e.Acquire(turn.Session); err != nil {
		return nil, err
	}
	s := &standby{engine: e, turn: turn, gone: make(chan struct{})}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.standbys = append(e.standbys, s)
	e.launches++
	return s, nil
}

// Fits compares all but the prompt.
func (s *standby) Fits(_ context.Context, turn engine.Turn) bool {
	turn.Prompt = s.turn.Prompt
	return reflect.DeepEqual(turn, s.turn)
}

func (s *standby) Take(ctx context.Context, turn engine.Turn) (taken bool) {
	if s.Fits(ctx, turn) {
		s.fate.Do(func() {
			s.unlist()
			taken = true
		})
	}
	return taken
}

func (s *standby) Discard() {
	s.fate.Do(func() {
		s.engine.letGo(s.turn.Session)
		s.unlist()
		close(s.gone)
	})
}

func (s *standby) Gone() <-chan struct{} { return s.gone }

func (s *standby) unlist() {
	s.engine.mu.Lock()
	defer s.engine.mu.Unlock()
	s.engine.standbys = slices.DeleteFunc(s.engine.standbys, func(other *standby) bool { return other == s })
}
