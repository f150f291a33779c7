package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/piloop/piloop/internal/ui/agentfile"
)

func newImport() *cobra.Command {
	return &cobra.Command{
		Use:   "import FILE.md…",
		Short: "Turn the agent files of Pi and Claude Code into Agents",
		Long: `Print an Agent for each Markdown agent file of Pi or Claude Code, and say on stderr what could not be
carried over. If any file cannot be read, nothing is printed.`,
		Example: `  piloop import .claude/agents/*.md > agents.yaml
  piloop import ~/.pi/agent/agents/scout.md | kubectl apply -f -`,
		RunE: runImport,
	}
}

func runImport(command *cobra.Command, paths []string) error {
	if len(paths) == 0 {
		return errors.New("name the files, as in: piloop import .claude/agents/*.md")
	}
	var documents []string
	var failures []error
	pathByName := map[string]string{}
	for _, path := range paths {
		agent, err := importFile(path)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", path, err))
			continue
		}
		if other, taken := pathByName[agent.Name]; taken {
			failures = append(failures, fmt.Errorf("%s: its name, %s, is that of %s too; change one", path, agent.Name, other))
			continue
		}
		for _, text := range agent.Notes {
			note(command, "%s: %s", path, text)
		}
		pathByName[agent.Name] = path
		documents = append(documents, agent.YAML())
	}
	if failures != nil {
		return errors.Join(failures...)
	}
	_, err := fmt.Fprint(command.OutOrStdout(), strings.Join(documents, "---\n"))
	return err
}

func importFile(path string) (agentfile.Agent, error) {
	file, err := os.Open(path)
	if err != nil {
		return agentfile.Agent{}, errors.Unwrap(err) // The caller names the file.
	}
	defer file.Close()
	return agentfile.Read(path, file)
}
