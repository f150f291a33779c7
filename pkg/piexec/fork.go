package piexec

import (
	"bufio"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// Fork starts a conversation with a header of its own and the beginning of another's entries.
// The source is only read, and nobody else can lease it until copyWorkspace has returned.
func (e *Engine) Fork(ctx context.Context, fork engine.Fork, copyWorkspace func() error) error {
	source := e.files(fork.Source)
	if err := os.MkdirAll(filepath.Dir(source.lock), 0o700); err != nil {
		return err
	}
	lock, _, err := lockLease(source, e.options.Host)
	if err != nil {
		return err
	}
	defer unlock(lock)

	intact, err := e.intactCheckpoints(ctx, fork.Source)
	if err != nil {
		return err
	}
	point, err := choosePoint(intact, fork)
	if err != nil {
		return err
	}
	if err := copyWorkspace(); err != nil {
		return err
	}
	state, err := e.copyConversation(fork, point)
	if err != nil {
		return err
	}
	state.Checkpoint, err = verifyFile(state)
	if err != nil {
		return err
	}
	last, err := e.options.Log.Turn(ctx, point.Turn)
	if err != nil {
		return err
	}
	state.Origin = engine.Origin(last, point.Leaf != "")
	return e.options.Log.SaveConversation(fork.Session, *state)
}

// copyConversation creates the fork's conversation, with the source's entries up to the checkpoint.
func (e *Engine) copyConversation(fork engine.Fork, point events.Checkpoint) (*events.Conversation, error) {
	if point.Size == 0 {
		return e.createConversation(fork.Session, fork.WorkDir, strings.NewReader(""))
	}
	file, err := openConversation(e.files(fork.Source).conversation, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entries := bufio.NewReader(io.NewSectionReader(file, 0, point.Size))
	if _, err := entries.ReadBytes('\n'); err != nil { // This skips the source's header.
		return nil, err
	}
	return e.createConversation(fork.Session, fork.WorkDir, entries)
}

// intactCheckpoints returns the Session's checkpoints up to the first damage in its conversation.
func (e *Engine) intactCheckpoints(ctx context.Context, session string) ([]events.Checkpoint, error) {
	checkpoints, err := e.options.Log.Checkpoints(ctx, session)
	if err != nil {
		return nil, err
	}
	file, err := openConversation(e.files(session).conversation, os.O_RDONLY)
	if isDamage(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var reached events.Checkpoint
	for i, next := range checkpoints {
		err := verifyRange(file, reached, next)
		if isDamage(err) {
			return checkpoints[:i], nil
		}
		if err != nil {
			return nil, err
		}
		reached = next
	}
	return checkpoints, nil
}

func choosePoint(intact []events.Checkpoint, fork engine.Fork) (events.Checkpoint, error) {
	for _, point := range slices.Backward(intact) {
		if fork.TurnUID == "" || point.Turn == fork.TurnUID {
			return point, nil
		}
	}
	if fork.TurnUID == "" {
		return events.Checkpoint{}, nil
	}
	return events.Checkpoint{}, problem.New(reason.ResumeRefused,
		"The source has no intact conversation as of that Turn. "+
			"Create the Session with an earlier spec.forkFrom.turnName, or with none for the last intact Turn.")
}
