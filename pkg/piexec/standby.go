package piexec

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/piloop/piloop/internal/storage/stamp"
	"github.com/piloop/piloop/pkg/engine"
)

// errNotAhead leaves to a Turn what only a Turn can tell of.
var errNotAhead = errors.New("the conversation needs a Turn's attention")

// openingEntries are what Pi adds to a conversation as it starts, each at most once.
var openingEntries = []string{"model_change", "thinking_level_change"}

// standby is a Pi that has read all but its prompt, and waits for that on stdin, under the lease.
type standby struct {
	engine  *Engine
	session string
	held    *hold

	// What Pi was started with: its inputs, and its conversation's length and stamps.
	inputs                   string
	size                     int64
	identity, identityAndAge string

	fate    sync.Once
	claimed chan struct{}
	gone    chan struct{}
}

// Prepare starts the Pi of the Session's next Turn.
func (e *Engine) Prepare(ctx context.Context, turn engine.Turn) (engine.Standby, error) {
	files := e.files(turn.Session)
	if owner, err := readLease(files.lease); owner != nil || err != nil {
		return nil, cmp.Or(err, errNotAhead)
	}
	held, err := e.take(turn.Session)
	if err != nil {
		return nil, err
	}
	s := &standby{engine: e, session: turn.Session, held: held, claimed: make(chan struct{}), gone: make(chan struct{})}
	if err := s.start(ctx, turn); err != nil {
		held.stopKeeping()
		return nil, errors.Join(err, held.lease.release())
	}
	go s.watch()
	return s, nil
}

func (s *standby) start(ctx context.Context, turn engine.Turn) error {
	e, path := s.engine, s.engine.files(s.session).conversation
	state, err := e.conversation(ctx, turn)
	if err != nil {
		return err
	}
	s.identity, s.identityAndAge = stamp.Identity(path), stamp.Content(path)
	reached, err := inspect(path, state, false)
	if info, statErr := os.Stat(path); cmp.Or(err, statErr) != nil || state.Refusal != "" || state.Path != path || info.Size() != reached.Size {
		return cmp.Or(err, statErr, errNotAhead)
	}
	s.size = reached.Size

	pi, err := e.setUp(ctx, turn)
	if err != nil {
		return err
	}
	s.inputs = e.inputs(pi, turn) // Before Pi reads them, so that no change falls in between.
	s.held.child, err = e.spawn(pi, s.held, turn)
	return err
}

// inputs differs whenever Pi would be started differently, or would read something else as it starts.
func (e *Engine) inputs(pi program, turn engine.Turn) string {
	read := []string{instructionsPath(turn), pi.path}
	for _, skill := range turn.Skills {
		read = append(read, filepath.Join(skill.Dir, skillFile))
	}
	configuration, _ := json.Marshal(configFiles(turn)) // It is plain data.
	return fmt.Sprintf("%q", []any{
		e.arguments(turn), e.sandbox(turn).Digest(), configuration, turn.System, turn.Project, stamp.Content(read...),
		stamp.Identity(turn.WorkDir, e.files(turn.Session).configDir),
		time.Now().Format(time.DateOnly), // Some versions of Pi tell the model the date.
	})
}

func (s *standby) Fits(ctx context.Context, turn engine.Turn) bool {
	pi, err := s.engine.finder.find(ctx, s.engine.environment())
	return err == nil && !s.held.child.IsGone() && renew(s.held.lease.path, s.held.lease.OwnerID) == nil &&
		s.engine.inputs(pi, turn) == s.inputs && s.conversationUnchanged()
}

func (s *standby) conversationUnchanged() bool {
	path := s.engine.files(s.session).conversation
	if stamp.Content(path) == s.identityAndAge {
		return true
	}
	file, err := openConversation(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()

	expected, lines := slices.Clone(openingEntries), bufio.NewScanner(io.NewSectionReader(file, s.size, maxHeaderBytes))
	for lines.Scan() {
		i := slices.Index(expected, declaredType(lines.Bytes()))
		if i < 0 {
			return false
		}
		expected = slices.Delete(expected, i, i+1)
	}
	return lines.Err() == nil && len(expected) < len(openingEntries) && stamp.Identity(path) == s.identity
}

func (s *standby) Claim(ctx context.Context, turn engine.Turn) (claimed bool) {
	if s.Fits(ctx, turn) {
		s.fate.Do(func() {
			s.engine.holds.Store(s.session, s.held)
			close(s.claimed)
			claimed = true
		})
	}
	return claimed
}

func (s *standby) Discard() { s.fate.Do(s.held.child.Stop) }

func (s *standby) Gone() <-chan struct{} { return s.gone }

// watch lets go of the lease once Pi has ended, unless a Turn has claimed both.
func (s *standby) watch() {
	select {
	case <-s.held.child.Gone():
	case <-s.held.kept.Done():
	case <-s.claimed:
	}
	s.Discard()
	select {
	case <-s.claimed:
		return
	default:
	}
	s.held.child.Close()
	<-s.held.child.Gone()
	s.held.stopKeeping()
	_ = s.held.lease.release() // The next Turn recovers a lease that is left.
	close(s.gone)
}
