package tools

import (
	"slices"

	"github.com/piloop/piloop/internal/sandbox"
	"github.com/piloop/piloop/pkg/engine"
)

var defaults = []string{"read", "bash", "edit", "write"}

// New returns the engine's own tools that the Turn allows. The processes that they start are added to the group.
func New(turn engine.Turn, processes *sandbox.Group) []Tool {
	allowed := turn.Tools
	if allowed == nil {
		allowed = defaults
	}
	files := newFiles(turn)
	shell := &shell{spec: turn.Sandbox, dir: turn.WorkDir, processes: processes}
	// The order is fixed, whatever the Agent's is, so that the provider's cache stays valid.
	all := []Tool{files.read(), shell.bash(files.temp), files.edit(), files.write(), files.grep(), files.find(), files.ls()}
	return slices.DeleteFunc(all, func(tool Tool) bool { return !slices.Contains(allowed, tool.Name) })
}
