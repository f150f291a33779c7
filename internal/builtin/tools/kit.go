package tools

import (
	"slices"

	"github.com/piloop/piloop/internal/sandbox/proctree"
	"github.com/piloop/piloop/pkg/engine"
)

var defaults = []string{"read", "bash", "edit", "write"}

// Kit is the tools of one Turn.
type Kit struct {
	Tools []Tool
	// Processes are those that the tools have started. They last until the Turn ends.
	Processes *proctree.Group
}

// Mark is that of all of a Session's trees, so that a later node agent can find them.
func Mark(session string) string { return "builtin-" + session }

// NewKit returns the Turn's own tools. environ is what its processes inherit.
func NewKit(turn engine.Turn, environ []string) *Kit {
	kit, files := &Kit{Processes: &proctree.Group{}}, newFiles(turn)
	offered := turn.Tools
	if offered == nil {
		offered = defaults
	}
	shell := &shell{turn: turn, env: slices.Concat(environ, turn.Env), processes: kit.Processes}
	// In one order, whatever the Agent's, so that the provider's cache holds.
	all := []Tool{files.read(), bash(shell, files), files.edit(), files.write(), files.grep(), files.find(), files.ls()}
	kit.Tools = slices.DeleteFunc(all, func(tool Tool) bool { return !slices.Contains(offered, tool.Name) })
	return kit
}
