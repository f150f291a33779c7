package piexec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// schemaVersion is the format of the conversations that piloop starts.
const schemaVersion = 3

// refusalMessagesOfPi are what Pi prints on stderr when it will not resume a conversation.
var refusalMessagesOfPi = []string{"Session file is not a valid pi session", "Stored session working directory does not exist"}

func errRefused(path, cause string) error {
	return problem.New(reason.ResumeRefused,
		"The conversation cannot be resumed: %s. Repair that, for example by restoring %s, "+
			"or create a Session with spec.forkFrom to go on from the last intact Turn.", cause, path)
}

// resume checks that Pi will find the conversation as it was left, and stores the result.
func (e *Engine) resume(ctx context.Context, turn engine.Turn, notice string) (*events.Conversation, error) {
	state, err := e.conversation(ctx, turn)
	if err != nil {
		return nil, err
	}
	before := *state
	state.Notice = notice
	checkErr := e.checkResumable(turn.Session, turn.WorkDir, state)
	return state, e.storeCheck(turn.Session, before, state, checkErr)
}

// conversation returns the record of the Session's conversation. It creates the conversation if there is none.
func (e *Engine) conversation(ctx context.Context, turn engine.Turn) (*events.Conversation, error) {
	state, err := e.options.Log.Conversation(ctx, turn.Session)
	if err != nil {
		return nil, err
	}
	if state != nil && state.Size > 0 {
		return state, nil
	}
	state = e.newRecord(turn.Session)
	if hasContent(state.Path) && !holdsOnlyHeader(state.Path, state.HeaderID) {
		return state, nil // The file is not overwritten. Its recorded size stays 0, so checkResumable refuses it.
	}
	return e.createConversation(turn.Session, turn.WorkDir, strings.NewReader(""))
}

func (e *Engine) newRecord(session string) *events.Conversation {
	return &events.Conversation{HeaderID: strings.ReplaceAll(session, "_", "-"), Schema: schemaVersion, Path: e.files(session).conversation}
}

// createConversation writes a header and then the entries. It records the conversation's identity before any Pi has
// seen the file, so that a first Turn that crashes spoils nothing.
func (e *Engine) createConversation(session, workDir string, entries io.Reader) (*events.Conversation, error) {
	state := e.newRecord(session)
	firstLine, err := json.Marshal(header{
		Type: "session", Version: state.Schema, ID: state.HeaderID, Timestamp: time.Now().UTC().Format(time.RFC3339), Cwd: workDir,
	})
	if err != nil {
		return nil, err
	}
	firstLine = append(firstLine, '\n')
	if err := writeDurably(state.Path, io.MultiReader(bytes.NewReader(firstLine), entries)); err != nil {
		return nil, err
	}
	state.Size = int64(len(firstLine))
	state.Checksum = crc32.Checksum(firstLine, checksumTable)
	return state, e.options.Log.SaveConversation(session, *state)
}

// checkResumable returns a damage if the conversation cannot be resumed. It changes no file.
func (e *Engine) checkResumable(session, workDir string, state *events.Conversation) error {
	if state.Path != e.files(session).conversation {
		return damagef("its file was recorded at %s, and the data directory has moved since", state.Path)
	}
	if _, err := os.Stat(workDir); errors.Is(err, fs.ErrNotExist) {
		return damagef("its work directory %s is missing", workDir)
	}
	if state.Size == 0 {
		if hasContent(state.Path) {
			return damage("its file has content, but the node's log has no record of it")
		}
		return nil
	}
	_, err := verifyFile(state)
	return err
}

// storeCheck stores the state with the result of a check. A damage is stored as a refusal, and returned as a problem.
func (e *Engine) storeCheck(session string, before events.Conversation, state *events.Conversation, checkErr error) error {
	if checkErr != nil && !isDamage(checkErr) {
		return checkErr
	}
	var refusal error
	state.Refusal = ""
	state.RefusedByPi = false
	if checkErr != nil {
		refusal = errRefused(e.files(session).conversation, checkErr.Error())
		state.Refusal = problem.Message(refusal)
	}
	if *state != before {
		if err := e.options.Log.SaveConversation(session, *state); err != nil {
			return err
		}
	}
	return refusal
}

// checkpoint records how far the conversation reaches after a Turn, or the damage that the Turn has done to it.
// If Pi has ended cleanly, a torn last line is damage too.
func (e *Engine) checkpoint(ctx context.Context, session, turnUID string, endedCleanly bool) error {
	state, err := e.options.Log.Conversation(ctx, session)
	if err != nil {
		return err
	}
	if state == nil || state.Refusal != "" {
		return nil
	}
	before := *state
	reached, err := verifyAndSync(state, endedCleanly)
	if err == nil {
		state.Checkpoint = reached
		state.Turn = turnUID
	} else if isDamage(err) {
		err = damagef("its file was damaged during a Turn, and %v", err)
	}
	return e.storeCheck(session, before, state, err)
}

// refusalByPi returns the cause if Pi has refused the conversation or opened another, and otherwise "".
func refusalByPi(announced *header, state *events.Conversation, stderr string) string {
	if announced != nil {
		if announced.ID == state.HeaderID {
			return ""
		}
		return fmt.Sprintf("Pi opened the conversation %.64q in place of %q", announced.ID, state.HeaderID)
	}
	for line := range strings.Lines(stderr) {
		for _, message := range refusalMessagesOfPi {
			if strings.Contains(line, message) {
				return fmt.Sprintf("Pi says %.500q", strings.TrimSpace(line))
			}
		}
	}
	return ""
}

// storeRefusalByPi stores a refusal whose cause only Pi could see, and returns it as a problem.
func (e *Engine) storeRefusalByPi(session string, state *events.Conversation, cause string) error {
	refusal := errRefused(state.Path, cause)
	state.Refusal = problem.Message(refusal)
	state.RefusedByPi = true
	if err := e.options.Log.SaveConversation(session, *state); err != nil {
		return err
	}
	return refusal
}

// Continuity reports the result of the last check. It clears a refusal whose cause has been repaired.
func (e *Engine) Continuity(ctx context.Context, session, workDir string) (engine.Continuity, error) {
	state, err := e.options.Log.Conversation(ctx, session)
	if err != nil || state == nil {
		return engine.Continuity{}, err
	}
	if state.Refusal != "" && !state.RefusedByPi && e.holdOf(session) == nil && e.checkResumable(session, workDir, state) == nil {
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
	case state.Turn == "" && state.Origin == "": // The conversation has only been created, perhaps for a standby.
		return engine.Continuity{}, nil
	}
	message := strings.TrimSpace("The conversation matched its record when last checked. " + state.Origin)
	return engine.Continuity{Reason: reason.Verified, Message: message}, nil
}
