package piexec

import (
	"bufio"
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

// errNeedsTurn says that the conversation has a lease to recover or damage to report, which only a Turn can do.
var errNeedsTurn = errors.New("the conversation needs a Turn's attention")

// openingEntries are what Pi adds to a conversation as it starts, each at most once.
var openingEntries = []string{"model_change", "thinking_level_change"}

// standby is a Pi that holds the lease, has read everything else, and waits for its prompt on stdin.
type standby struct {
	engine  *Engine
	session string
	held    *hold

	// inputs is what Pi was started with.
	inputs string
	// These describe the conversation before Pi opened it.
	size                        int64
	identityStamp, contentStamp string

	// takeOrDiscard lets only the first of the two happen.
	takeOrDiscard sync.Once
	taken         chan struct{}
	gone          chan struct{}
}

// Prepare starts the Pi of the Session's next Turn.
func (e *Engine) Prepare(ctx context.Context, turn engine.Turn) (engine.Standby, error) {
	owner, err := readLease(e.files(turn.Session).lease)
	if err != nil {
		return nil, err
	}
	if owner != nil {
		return nil, errNeedsTurn
	}
	held, err := e.newHold(turn.Session)
	if err != nil {
		return nil, err
	}
	s := &standby{engine: e, session: turn.Session, held: held, taken: make(chan struct{}), gone: make(chan struct{})}
	if err := s.start(ctx, turn); err != nil {
		s.releaseLease()
		return nil, err
	}
	go s.watch()
	return s, nil
}

func (s *standby) start(ctx context.Context, turn engine.Turn) error {
	if err := s.stampConversation(ctx, turn); err != nil {
		return err
	}
	pi, err := s.engine.prepareLaunch(ctx, turn)
	if err != nil {
		return err
	}
	s.inputs = s.engine.inputs(pi, turn) // This comes before Pi reads them, so that no change is missed.
	return s.engine.launch(pi, s.held, turn)
}

// stampConversation notes the conversation's present state, which must be intact to its last byte.
func (s *standby) stampConversation(ctx context.Context, turn engine.Turn) error {
	state, err := s.engine.conversation(ctx, turn)
	if err != nil {
		return err
	}
	path := s.engine.files(s.session).conversation
	if state.Refusal != "" || state.Path != path {
		return errNeedsTurn
	}
	s.identityStamp = stamp.Identity(path)
	s.contentStamp = stamp.Content(path)
	reached, err := verifyFile(state)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if info.Size() != reached.Size {
		return errNeedsTurn
	}
	s.size = reached.Size
	return nil
}

// inputs changes whenever Pi would be started differently, or would read something else as it starts.
func (e *Engine) inputs(pi program, turn engine.Turn) string {
	read := []string{instructionsPath(turn), pi.path}
	for _, skill := range turn.Skills {
		read = append(read, filepath.Join(skill.Dir, skillFile))
	}
	configuration, _ := json.Marshal(configFiles(turn)) // It is plain data.
	return fmt.Sprintf("%q", []any{
		e.arguments(turn), e.turnSpec(turn).Digest(), configuration, turn.System, turn.Project,
		stamp.Content(read...), stamp.Identity(turn.WorkDir),
		time.Now().Format(time.DateOnly), // Some versions of Pi tell the model the date.
	})
}

func (s *standby) Fits(ctx context.Context, turn engine.Turn) bool {
	pi, err := s.engine.find(ctx)
	if err != nil || s.held.pi.IsGone() || s.held.lease.renew() != nil {
		return false
	}
	return s.engine.inputs(pi, turn) == s.inputs && s.conversationUnchanged()
}

// conversationUnchanged allows for the openingEntries.
func (s *standby) conversationUnchanged() bool {
	path := s.engine.files(s.session).conversation
	if stamp.Content(path) == s.contentStamp {
		return true
	}
	file, err := openConversation(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()

	expected := slices.Clone(openingEntries)
	lines := bufio.NewScanner(io.NewSectionReader(file, s.size, maxHeaderBytes))
	for lines.Scan() {
		i := slices.Index(expected, declaredType(lines.Bytes()))
		if i < 0 {
			return false
		}
		expected = slices.Delete(expected, i, i+1)
	}
	return lines.Err() == nil && len(expected) < len(openingEntries) && stamp.Identity(path) == s.identityStamp
}

func (s *standby) Take(ctx context.Context, turn engine.Turn) bool {
	if !s.Fits(ctx, turn) {
		return false
	}
	taken := false
	s.takeOrDiscard.Do(func() {
		s.engine.holds.Store(s.session, s.held)
		close(s.taken)
		taken = true
	})
	return taken
}

func (s *standby) Discard() { s.takeOrDiscard.Do(s.held.pi.Stop) }

func (s *standby) Gone() <-chan struct{} { return s.gone }

// watch releases the lease once Pi has ended, unless a Turn has taken the standby.
func (s *standby) watch() {
	select {
	case <-s.held.pi.Gone():
	case <-s.held.renewing.Done():
	case <-s.taken:
	}
	s.Discard() // This does nothing after Take, and prevents a later Take.
	select {
	case <-s.taken:
		return
	default:
	}
	s.held.pi.Close()
	<-s.held.pi.Gone()
	s.releaseLease()
	close(s.gone)
}

func (s *standby) releaseLease() {
	s.held.stopRenewing()
	_ = s.held.lease.release() // The next Turn recovers a lease that is left.
}
