package turn

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/piloop/piloop/internal/node/change"
	"github.com/piloop/piloop/internal/node/mcpclient"
	"github.com/piloop/piloop/internal/node/relay"
	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/pkg/engine"
	"github.com/piloop/piloop/pkg/events"
)

// maxCallBytes has room for every task of a call for subagents, each at the limit of a prompt.
const maxCallBytes = 8 << 20

// engineNode is the engine.Node of one Turn: all that its engine can ask of the node.
type engineNode struct {
	run       *Run
	servers   *mcpclient.Client
	subagents *subagentTool
	route     *relay.Route
}

func (n *engineNode) Explain(errorText string) *engine.RequestFailure {
	return n.route.Explain(errorText)
}

func (n *engineNode) Tools(ctx context.Context) (engine.NodeTools, error) {
	tools, notices, err := n.servers.Tools(ctx)
	for _, text := range notices {
		n.run.notice(text)
	}
	tools.Tools = slices.Concat(tools.Tools, n.run.input.NodeTools)
	return tools, err
}

func (n *engineNode) isSubagentTool(name string) bool {
	return name == subagent.Name && n.run.Plan.Subagents != nil
}

func (n *engineNode) Call(ctx context.Context, tool, toolUseID string, input []byte) engine.ToolResult {
	if n.isSubagentTool(tool) {
		return n.subagents.call(toolUseID, input)
	}
	return n.servers.Call(ctx, tool, input)
}

// ServeHTTP is Call for an engine in another process.
func (n *engineNode) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call engine.NodeToolCall
	if err := json.NewDecoder(io.LimitReader(r.Body, maxCallBytes)).Decode(&call); err != nil {
		http.Error(w, "piloop could not read the call: "+err.Error(), http.StatusBadRequest)
		return
	}
	var result engine.ToolResult
	if n.isSubagentTool(call.Name) {
		result = n.subagents.callPosted(call)
	} else {
		result = n.servers.Call(r.Context(), call.Name, call.Input)
	}
	_ = json.NewEncoder(w).Encode(result) // If it fails, the engine is gone.
}

// AppendHistory stores the entries with placeholders in the place of secrets.
func (n *engineNode) AppendHistory(entries []events.HistoryEntry, batch ...events.Event) (err error) {
	sealed := slices.Clone(entries)
	for i := range sealed {
		if sealed[i].Body, err = n.run.recorder.secrets.Seal(sealed[i].Body); err != nil {
			return err
		}
	}
	return n.run.recorder.appendWithHistory(sealed, batch)
}

// History puts the secrets back. An entry that cannot be read stays as it is, so that the engine reports the damage.
func (n *engineNode) History(ctx context.Context) ([]events.HistoryEntry, error) {
	entries, err := n.run.services.Log.History(ctx, n.run.SessionID())
	if err != nil {
		return nil, err
	}
	for i := range entries {
		if unsealed, err := n.run.recorder.secrets.Unseal(entries[i].Body); err == nil {
			entries[i].Body = unsealed
		}
	}
	return entries, nil
}

func (n *engineNode) Ask(ctx context.Context, toolUseID string) (decision engine.Decision, err error) {
	run := n.run
	run.withoutSlot(ctx, func() {
		run.recorder.setPendingApproval(toolUseID)
		run.Publish()
		decision, err = run.inbox.awaitDecision(ctx, toolUseID)
		if err == nil {
			err = run.recorder.record(events.NewToolConfirmation(toolUseID, decision.Allowed, decision.Message))
		}
		run.recorder.setPendingApproval("")
		run.Publish()
	})
	return decision, err
}

func (n *engineNode) Steering() (prompts []string, err error) {
	err = n.run.inbox.deliver(func(message Steering) error {
		err := n.run.recorder.claimSteering(message)
		if errors.Is(err, events.ErrClaimed) { // It was offered again while it was being delivered.
			return nil
		}
		if err != nil {
			return err
		}
		prompts = append(prompts, message.Prompt)
		n.run.services.Changes.Publish(change.Change{Turn: message.Key})
		return nil
	})
	return prompts, err
}
