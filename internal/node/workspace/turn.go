package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
)

const instructionsFile = "AGENTS.md"

// PrepareTurn completes a Turn with what its Session's workspace provides: the directories, the sandbox, the skills and
// the instructions of the repositories. A skill or an instructions file that cannot be used is a problem.
func (s *Store) PrepareTurn(turn engine.Turn, config Config, skills []Skill) (engine.Turn, error) {
	w, layout, err := s.Open(turn.Session, config)
	if err != nil {
		return engine.Turn{}, err
	}
	if layout == nil {
		layout = &Layout{}
	}
	spec, err := w.agentSpec()
	if err != nil {
		return engine.Turn{}, err
	}
	instructions, err := w.instructions(layout)
	if err != nil {
		return engine.Turn{}, w.invalidConfiguration(err)
	}
	prepared, skillDirs, err := w.prepareSkills(skills)
	if err != nil {
		return engine.Turn{}, w.invalidConfiguration(err)
	}
	turn.WorkDir = w.Dir()
	turn.OwnDir = w.OwnDir()
	turn.Project = instructions
	turn.Skills = prepared
	turn.Sandbox = spec.WithPaths(confine.Paths{Read: skillDirs})
	return turn, nil
}

func (w *Workspace) invalidConfiguration(cause error) error {
	return problem.New(reason.InvalidConfiguration,
		"Correct this, and send another Turn: %s.", redact.New(w.Secrets...).String(cause.Error()))
}

// instructions describes the work directory to the model, and quotes what each repository asks of an agent.
func (w *Workspace) instructions(layout *Layout) (string, error) {
	var text strings.Builder
	if w.store.Host.ConfinesFiles() && !w.shared.ReadOnly {
		text.WriteString("You can write only below the working directory, $HOME and $TMPDIR. " +
			"/tmp is not writable, and pseudo-terminals may not be available.\n")
	}
	if len(layout.Repositories) == 0 {
		return text.String(), nil
	}
	root, err := os.OpenRoot(w.Dir())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil // The engine refuses a Session that has lost its directory, and says so.
	}
	if err != nil {
		return "", err
	}
	defer root.Close()

	for _, repository := range layout.Repositories {
		fmt.Fprintf(&text, "\n# The git repository in ./%s\n", repository.Name)
		if len(repository.Missing) > 0 {
			fmt.Fprintf(&text, "\nNot checked out: %s.\n", strings.Join(repository.Missing, ", "))
		}
		for _, name := range []string{instructionsFile, "CLAUDE.md"} {
			content, err := readUntrusted(root, filepath.Join(repository.Name, name))
			if errors.Is(err, errTooLarge) {
				return "", fmt.Errorf("%s/%s: %w", repository.Name, name, err)
			}
			if err == nil { // A link that leads out of the work directory counts as no file.
				fmt.Fprintf(&text, "\nIts %s says:\n\n%s\n", name, content)
				break
			}
		}
	}
	return text.String(), nil
}
