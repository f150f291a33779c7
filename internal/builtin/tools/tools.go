package tools

import (
	"slices"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
)

var defaults = []string{"read", "bash", "edit", "write"}

// Kit is the tools of one Turn.
type Kit struct {
	Tools []Tool
	// Processes are those that the tools have started. They last until the Turn ends.
	Processes *sandbox.Group
}

// Mark is that of all of a Session's trees, so that a later node agent can find them.
func Mark(session string) string { return "builtin-" + session }

// NewKit returns the Turn's own tools.
func NewKit(turn engine.Turn) *Kit {
	kit, files := &Kit{Processes: &sandbox.Group{}}, newFiles(turn)
	offered := turn.Tools
	if offered == nil {
		offered = defaults
	}
	shell := &shell{turn: turn, processes: kit.Processes}
	// In one order, whatever the Agent's, so that the provider's cache holds.
	all := []Tool{files.read(), bash(shell, files), files.edit(), files.write(), files.grep(), files.find(), files.ls()}
	kit.Tools = slices.DeleteFunc(all, func(tool Tool) bool { return !slices.Contains(offered, tool.Name) })
	return kit
}
