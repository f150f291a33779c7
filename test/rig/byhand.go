package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ByHand is one conversation with Pi as its users run it: under the provider's own name, with Pi's own
// catalogue and settings. Only the provider's address is changed.
type ByHand struct {
	Home string
	// Dir is the working directory. Pi reads its AGENTS.md.
	Dir string
	// Model is provider/id, and Thinking a level or empty.
	Model, Thinking string
	BaseURL         string
}

// Send runs Pi for one prompt.
func (h ByHand) Send(ctx context.Context, prompt string) error {
	provider, _, _ := strings.Cut(h.Model, "/")
	config, _ := json.Marshal(map[string]any{
		"providers": map[string]any{provider: map[string]string{"baseUrl": h.BaseURL, "apiKey": "sk-dummy-by-hand"}},
	})
	if err := os.WriteFile(filepath.Join(h.Home, "models.json"), config, 0o600); err != nil {
		return err
	}
	args := []string{"-p", "--continue", "--model", h.Model, "-nc", "--append-system-prompt", filepath.Join(h.Dir, "AGENTS.md")}
	if h.Thinking != "" {
		args = append(args, "--thinking", h.Thinking)
	}
	command := exec.CommandContext(ctx, filepath.Join(PiDir(), "pi"), args...)
	command.Dir = h.Dir
	command.Stdin = strings.NewReader(prompt)
	command.Env = Environ(h.Home, "PI_CODING_AGENT_DIR="+h.Home, "PI_TELEMETRY=0", "TMPDIR="+h.Home)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("pi by hand: %w: %s", err, output)
	}
	return nil
}
