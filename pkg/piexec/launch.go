package piexec

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	provider         = "sandbase"
	instructionsFile = "AGENTS.md"
	extensionDir     = "extension"
	skillFile        = "SKILL.md"
)

//go:embed extension
var extension embed.FS

// isolationFlags keep Pi from loading instructions, skills and extensions that it finds by itself,
// in the workspace, its ancestors or the user's home.
var isolationFlags = []string{"--no-approve", "-nc", "-ns", "-ne", "-np", "--no-themes"}

// arguments never hold the prompt, which goes to stdin.
func (e *Engine) arguments(turn engine.Turn) []string {
	files := e.files(turn.Session)
	args := slices.Concat(
		[]string{"-p", "--mode", "json", "--model", provider + "/" + turn.Model.ID, "--session", files.conversation},
		isolationFlags,
		[]string{"--append-system-prompt", instructionsPath(turn), "-e", filepath.Join(files.configDir, extensionDir, "index.cjs")})
	for _, skill := range turn.Skills {
		args = append(args, "--skill", skill.Dir)
	}
	if len(turn.Tools) > 0 {
		tools := slices.Clone(turn.Tools)
		for _, tool := range turn.NodeTools {
			tools = append(tools, tool.Name)
		}
		if len(turn.MCPServers) > 0 {
			tools = append(tools, engine.MCPPrefix+"*")
		}
		args = append(args, "--tools", strings.Join(tools, ","))
	} else if turn.Tools != nil {
		args = append(args, "--no-builtin-tools")
	}
	if turn.Model.Reasoning { // Pi would go on with the level that the conversation last had.
		args = append(args, "--thinking", turn.Thinking)
	}
	return args
}

// writeInputs writes all that Pi reads as it starts.
func (e *Engine) writeInputs(turn engine.Turn) error {
	for _, skill := range turn.Skills {
		if _, err := os.Stat(filepath.Join(skill.Dir, skillFile)); err != nil {
			// Pi would silently skip it.
			return problem.New(reason.InvalidConfiguration, "A skill has no SKILL.md: %v. Add one, or remove the skill.", err)
		}
	}
	// The directory is recreated, so that one Turn's tools cannot configure the next Turn.
	files := e.files(turn.Session)
	if err := disk.ResetDir(files.configDir); err != nil {
		return err
	}
	if err := os.CopyFS(files.configDir, extension); err != nil {
		return err
	}
	for name, content := range configFiles(turn) {
		if err := writeJSON(filepath.Join(files.configDir, name), content); err != nil {
			return err
		}
	}
	return replaceFile(instructionsPath(turn), []byte(strings.TrimSpace(turn.System+"\n\n"+turn.Project)))
}

// offerTools waits for the Turn's MCP servers, and writes the node's tools for the extension. Pi may be running already.
func (e *Engine) offerTools(ctx context.Context, turn engine.Turn) error {
	offer, err := turn.Node.Tools(ctx)
	if err != nil || len(offer.Tools) == 0 {
		return err
	}
	path := filepath.Join(e.files(turn.Session).configDir, extensionDir, "node-tools.json")
	return writeJSON(path, object{"url": turn.NodeToolsURL, "tools": offer.Tools, "instructions": offer.Instructions})
}

func instructionsPath(turn engine.Turn) string {
	return filepath.Join(cmp.Or(turn.OwnDir, turn.WorkDir), instructionsFile)
}

func writeJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return replaceFile(path, content)
}

// replaceFile never writes through what is at the path, which the agent may have made a link.
func replaceFile(path string, content []byte) error {
	if err := disk.RemoveAll(path); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	if _, err := file.Write(content); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}
