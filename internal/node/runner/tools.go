package runner

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/piloop/piloop/internal/node/subagent"
	"github.com/piloop/piloop/pkg/engine"
)

// maxCallBytes has room for every task of a call for subagents at the limit of a prompt.
const maxCallBytes = 8 << 20

func (n *node) Tools(ctx context.Context) (engine.NodeTools, error) {
	offer, notices, err := n.servers.Tools(ctx)
	for _, text := range notices {
		n.notice(text)
	}
	offer.Tools = slices.Concat(offer.Tools, n.run.Turn.NodeTools)
	return offer, err
}

func (n *node) Call(ctx context.Context, tool, useID string, input []byte) engine.ToolResult {
	if n.delegates(tool) {
		return n.children.serve(useID, input)
	}
	return n.servers.Call(ctx, tool, input)
}

func (n *node) delegates(tool string) bool { return tool == subagent.Name && n.run.Subagents != nil }

// ServeHTTP takes the calls of an engine in another process, which does not know the ids of its events.
func (n *node) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var call engine.NodeToolCall
	if err := json.NewDecoder(io.LimitReader(r.Body, maxCallBytes)).Decode(&call); err != nil {
		http.Error(w, "piloop could not read the call: "+err.Error(), http.StatusBadRequest)
		return
	}
	var result engine.ToolResult
	if n.delegates(call.Name) {
		result = n.children.serveOnce(call)
	} else {
		result = n.servers.Call(r.Context(), call.Name, call.Input)
	}
	_ = json.NewEncoder(w).Encode(result) // If it fails, the engine is gone.
}
