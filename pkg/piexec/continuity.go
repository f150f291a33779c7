package piexec

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// schemaVersion is the format of conversation that piloop starts.
const schemaVersion = 3

// refusalsOfPi are what Pi says on stderr when it will not resume a conversation.
var refusalsOfPi = []string{"Session file is not a valid pi session", "Stored session working directory does not exist"}

func refusal(path string, cause error) *engine.Error {
	return engine.Errorf(reason.ResumeRefused,
		"The conversation cannot be resumed: %v. Repair that, for example by restoring %s, or create a Session with spec.forkFrom to go on from the last intact Turn.",
		cause, path)
}

// resume makes sure that Pi will find the conversation as it was left, and stores the verdict.
func (e *Engine) resume(ctx context.Context, turn engine.Turn, notice string) (*events.Conversation, error) {
	state, err := e.conversation(ctx, turn)
	if err != nil {
		return nil, err
	}
	before := *state
	state.Notice = notice
	return state, e.judge(turn.Session, before, state, e.examine(turn.Session, turn.WorkDir, state))
}

// conversation returns the record of the Session's conversation, having begun one if there was none.
func (e *Engine) conversation(ctx context.Context, turn engine.Turn) (*events.Conversation, error) {
	state, err := e.options.Log.Conversation(ctx, turn.Session)
	if err == nil && (state == nil || state.Size == 0) {
		return e.begin(turn.Session, turn.WorkDir, nil)
	}
	return state, err
}

// begin records a new conversation's identity before any Pi has seen it, so that a first Turn
// which crashes spoils nothing. The history, if any, follows the header.
func (e *Engine) begin(session, workDir string, history io.Reader) (*events.Conversation, error) {
	path := e.files(session).conversation
	state := &events.Conversation{HeaderID: strings.ReplaceAll(session, "_", "-"), Schema: schemaVersion, Path: path}
	first, err := json.Marshal(header{
		Type: "session", Version: state.Schema, ID: state.HeaderID, Timestamp: time.Now().UTC().Format(time.RFC3339), Cwd: workDir,
	})
	if err != nil {
		return nil, err
	}
	first = append(first, '\n')
	if history == nil && hasContent(path) && !holdsOnlyHeader(path, state.HeaderID) {
		return state, nil // Its size stays 0, and examine refuses it.
	}

	var sum checksum
	_, _ = sum.Write(first)
	state.Size, state.Checksum = int64(len(first)), uint32(sum)
	content := io.MultiReader(strings.NewReader(string(first)), cmp.Or(history, io.Reader(strings.NewReader(""))))
	if err := writeDurably(path, content); err != nil {
		return nil, err
	}
	return state, e.options.Log.SaveConversation(session, *state)
}

func hasContent(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Size() != 0
}

// holdsOnlyHeader recognises the work of a begin that died before it could record it.
func holdsOnlyHeader(path, id string) bool {
	file, err := openConversation(path, os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxHeaderBytes))
	var found header
	return json.Unmarshal(content, &found) == nil && found.ID == id
}

func writeDurably(path string, content io.Reader) error {
	draft, err := os.OpenFile(path+draftSuffix, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = io.Copy(draft, content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return errors.Join(os.Rename(draft.Name(), path), syncDir(filepath.Dir(path)))
}

// examine returns the damage, if there is any. It changes no file.
func (e *Engine) examine(session, workDir string, state *events.Conversation) error {
	path := e.files(session).conversation
	switch _, err := os.Stat(workDir); {
	case state.Path != path:
		return damagef("its file was recorded at %s, and the data directory has moved since", state.Path)
	case errors.Is(err, fs.ErrNotExist):
		return damagef("its work directory %s is missing", workDir)
	case state.Size == 0:
		if hasContent(path) {
			return damage("its file has content, but the node's log has no record of it")
		}
		return nil
	}
	_, err := inspect(path, state, false)
	return err
}

func inspect(path string, state *events.Conversation, sync bool) (events.Checkpoint, error) {
	file, err := openConversation(path, os.O_RDWR)
	if err != nil {
		return events.Checkpoint{}, err
	}
	defer file.Close()
	reached, err := verify(file, state)
	if err == nil && sync {
		err = file.Sync() // Pi never does, and the record must not run ahead of the disk.
	}
	return reached, err
}

// judge stores the state with the refusal that the finding amounts to, and returns that refusal.
func (e *Engine) judge(session string, before events.Conversation, state *events.Conversation, finding error) error {
	var verdict error
	state.Refusal, state.RefusedByPi = "", false
	if _, damaged := errors.AsType[damage](finding); damaged {
		refused := refusal(e.files(session).conversation, finding)
		state.Refusal, verdict = refused.Message, refused
	} else if finding != nil {
		return finding
	}
	if *state == before {
		return verdict
	}
	return cmp.Or(e.options.Log.SaveConversation(session, *state), verdict)
}

// checkpoint records how far the conversation reaches after a Turn, or the damage done to it.
func (e *Engine) checkpoint(ctx context.Context, session, turnUID string, whole bool) error {
	state, err := e.options.Log.Conversation(ctx, session)
	if state == nil || err != nil || state.Refusal != "" {
		return err
	}
	before := *state
	reached, err := inspect(state.Path, state, true)
	if info, statErr := os.Stat(state.Path); whole && err == nil && statErr == nil && info.Size() != reached.Size {
		err = damagef("its last entry, at byte %d, cannot be read", reached.Size)
	}
	if err == nil {
		state.Checkpoint = reached
		state.Turn = turnUID
	} else if _, damaged := errors.AsType[damage](err); damaged {
		err = damagef("its file was damaged during a Turn, and %v", err)
	}
	return e.judge(session, before, state, err)
}

// refuseForPi stores a refusal that only Pi could see.
func (e *Engine) refuseForPi(session string, state *events.Conversation, cause string) error {
	refused := refusal(state.Path, errors.New(cause))
	state.Refusal, state.RefusedByPi = refused.Message, true
	return cmp.Or[error](e.options.Log.SaveConversation(session, *state), refused)
}

// refusalOfPi returns what the process said or did that amounts to a refusal, if anything does.
func refusalOfPi(announced *header, state *events.Conversation, stderr string) string {
	if announced != nil && announced.ID != state.HeaderID {
		return fmt.Sprintf("Pi opened the conversation %.64q in place of %q", announced.ID, state.HeaderID)
	}
	for line := range strings.Lines(stderr) {
		for _, words := range refusalsOfPi {
			if announced == nil && strings.Contains(line, words) {
				return fmt.Sprintf("Pi says %.500q", strings.TrimSpace(line))
			}
		}
	}
	return ""
}

// Continuity reports the stored verdict. It lifts a refusal whose cause has been repaired.
func (e *Engine) Continuity(ctx context.Context, session, workDir string) (engine.Continuity, error) {
	state, err := e.options.Log.Conversation(ctx, session)
	if state == nil || err != nil {
		return engine.Continuity{}, err
	}
	if state.Refusal != "" && !state.RefusedByPi && e.holdOf(session) == nil && e.examine(session, workDir, state) == nil {
		if err := e.options.Log.ClearRefusal(session, state.Refusal); err != nil {
			return engine.Continuity{}, err
		}
		state.Refusal = ""
	}
	switch {
	case state.Refusal != "":
		return engine.Continuity{Reason: reason.ResumeRefused, Message: state.Refusal}, nil
	case state.Notice != "":
		return engine.Continuity{Reason: reason.LeaseRecovered, Message: state.Notice}, nil
	case state.Turn == "" && state.Origin == "": // It has only been begun, perhaps for a standby.
		return engine.Continuity{}, nil
	}
	return engine.Continuity{Reason: reason.Verified, Message: strings.TrimSpace("The conversation matched its record when last checked. " + state.Origin)}, nil
}
