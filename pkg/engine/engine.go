// Package engine is the boundary between the node agent and whatever runs the agent loop.
package engine

import (
	"context"
	"fmt"

	"github.com/piloop/piloop/pkg/events"
)

// Engine runs Turns. The node agent runs one Turn of a Session at a time.
type Engine interface {
	// Check returns the engine's version if it is known, and a problem if no Turn could run on this node.
	Check(ctx context.Context) (version string, err error)

	// Acquire takes a Session for one Turn. If another owner has it, it changes nothing and returns a problem
	// with reason.SessionBusy.
	Acquire(session string) error

	// Run answers the prompt and reports to the sink what happens. It stops when the context ends, and
	// then returns the context's cause. An error that is not a problem is a failure to write.
	Run(ctx context.Context, turn Turn, sink Sink) error

	// Release undoes Acquire, even if an earlier node agent called that. While the Turn has processes it returns
	// a problem with reason.CleanupPending, and must be called again. Any other error reports damage to the
	// conversation.
	Release(ctx context.Context, session, turnUID string) error

	// Continuity says whether a Session's conversation can be resumed.
	Continuity(ctx context.Context, session, workDir string) (Continuity, error)

	// Fork gives a new Session the conversation of an idle one. It calls copyWorkspace while no
	// other owner can take the source.
	Fork(ctx context.Context, fork Fork, copyWorkspace func() error) error

	// Delete removes all that the engine keeps for a Session, unless another owner has it.
	Delete(session string) error
}

// SlowStarter is an Engine that is faster if it is started before the Turn arrives.
type SlowStarter interface {
	// Prepare does, for a Session that nobody has acquired, all that Run would do before it needs the prompt.
	Prepare(ctx context.Context, turn Turn) (Standby, error)
}

// Standby holds a Session for its next Turn. It sends no request and runs no tool.
type Standby interface {
	// Fits reports whether it would do for this Turn exactly what a fresh start would.
	Fits(ctx context.Context, turn Turn) bool

	// Take is called in place of Acquire, if the Standby fits. Run then uses it.
	Take(ctx context.Context, turn Turn) bool

	// Discard begins to end a Standby that was not taken. It also ends by itself, if it fails.
	Discard()

	// Gone is closed when it has ended, and has released the Session.
	Gone() <-chan struct{}
}

// Continuity has reason.Verified, reason.LeaseRecovered or reason.ResumeRefused, and no reason before
// there is a conversation. The node itself can make it reason.TurnsLost.
type Continuity struct {
	Reason  string
	Message string
}

// Fork says where a new Session's conversation comes from.
type Fork struct {
	Session, WorkDir string
	Source           string
	// TurnUID is the last Turn to keep. Empty means the last up to which the source is intact.
	TurnUID string
}

// OriginPrefix begins each sentence of Origin, with which the message of a fork's Continuity ends.
const OriginPrefix = "It was forked "

// Origin returns the sentence that says where a fork begins. last is the last of the source's Turns that the fork
// includes, or nil.
func Origin(last *events.TurnRecord, hasHistory bool) string {
	switch {
	case last != nil:
		return OriginPrefix + fmt.Sprintf("as of Turn %q.", last.Name)
	case hasHistory:
		return OriginPrefix + "from where its source was forked."
	}
	return OriginPrefix + "with no history, since the source had no intact Turn."
}

// Sink takes what happens in a Turn. It redacts secrets, bounds sizes, and closes whatever spans
// and tool uses the engine leaves open, so that no engine has to.
type Sink interface {
	// Append returns once the events are stored. After an error the Turn must end.
	Append(events ...events.Event) error

	// Preview shows the next piece of the agent.message that will have this id.
	Preview(messageID, text string)

	// ToolStarted and ToolEnded say that this happens now to the call with this event id. Any goroutine may call them.
	ToolStarted(useID string)
	ToolEnded(useID string)
}

// Node is what an engine can ask of the node agent during a Turn.
type Node interface {
	// Tools waits for the Turn's MCP servers, and returns all tools that the node agent runs.
	Tools(ctx context.Context) (NodeTools, error)

	// Explain returns the cause of a failed model request, given the error text of the engine's client.
	// It returns nil unless the error came from the relay.
	Explain(errorText string) *RequestFailure

	// AppendHistory is Sink.Append with entries for the Session's history, in the same commit.
	AppendHistory(entries []events.HistoryEntry, events ...events.Event) error

	// History returns the history as far as the model needs it.
	History(ctx context.Context) ([]events.HistoryEntry, error)

	// Call runs the NodeTool that the agent.tool_use with this id asks for.
	Call(ctx context.Context, tool, useID string, input []byte) ToolResult

	// Ask waits for the user's decision on the agent.tool_use with this id.
	Ask(ctx context.Context, useID string) (Decision, error)

	// Steering returns the messages that have arrived for the Turn since the last call. It has stored them as events.
	Steering() ([]string, error)
}

// Decision answers Node.Ask.
type Decision struct {
	Allowed bool
	// Message goes to the model with a denial.
	Message string
}
