package tools

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/piloop/piloop/pkg/engine"
)

const bashSchema = `{"type":"object","required":["command"],"properties":{
"command":{"type":"string"},
"timeout":{"type":"number","minimum":0,"maximum":1000000,"description":"Seconds after which it is killed; by default none"}}}`

// maxCommandBytes is below what Linux takes as one argument.
const maxCommandBytes = 127 << 10

// bash keeps long outputs in outputDir.
func (s *shell) bash(outputDir string) Tool {
	type arguments struct {
		Command string
		Timeout float64
	}
	const description = "Run a command in the working directory. Its result is the last 2000 lines or 50 KB of stdout and stderr. " +
		"A job that it leaves in the background runs until you have given your final answer."
	return define("bash", description, bashSchema, func(a arguments) (Action, error) {
		if len(a.Command) > maxCommandBytes || strings.Contains(a.Command, "\x00") {
			return Action{}, fmt.Errorf("a command must be text of at most %d KB; write a longer one to a file", maxCommandBytes>>10)
		}
		return Action{Run: func(ctx context.Context) (engine.ToolResult, error) {
			output := &capture{dir: outputDir}
			err := s.run(ctx, a.Command, time.Duration(a.Timeout*float64(time.Second)), output)
			text := output.finish()
			if err != nil {
				return engine.ToolResult{}, errors.New(withNote(text, "The command failed: %v.", err))
			}
			return engine.ToolResult{Text: text}, nil
		}}, nil
	})
}
