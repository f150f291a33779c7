package workspace

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/piloop/piloop/api/v1alpha1/reason"
	"github.com/piloop/piloop/internal/node/skills"
	"github.com/piloop/piloop/internal/problem"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/text/redact"
	"github.com/piloop/piloop/pkg/engine"
)

const (
	instructionsFile = "AGENTS.md"
	// maxInstructionBytes is about half of a usual context window.
	maxInstructionBytes = 256 << 10
)

// PrepareTurn completes a Turn with what its Session's workspace provides: the directories, the sandbox, the skills and
// the instructions of the repositories. It also returns the layout, which is empty if the Session has none.
// A skill or an instructions file that cannot be used is a problem.
func (s *Store) PrepareTurn(turn engine.Turn, config Config, skills []Skill) (engine.Turn, *Layout, error) {
	w, layout, err := s.Open(turn.Session, config)
	if err != nil {
		return engine.Turn{}, nil, err
	}
	if layout == nil {
		layout = &Layout{}
	}
	spec, err := w.agentSpec()
	if err != nil {
		return engine.Turn{}, nil, err
	}
	instructions, err := w.instructions(layout)
	if err != nil {
		return engine.Turn{}, nil, w.invalidConfiguration(err)
	}
	prepared, skillDirs, err := w.prepareSkills(skills)
	if err != nil {
		return engine.Turn{}, nil, w.invalidConfiguration(err)
	}
	turn.WorkDir = w.Dir()
	turn.OwnDir = w.OwnDir()
	turn.Project = instructions
	turn.Skills = prepared
	turn.Sandbox = spec.WithPaths(confine.Paths{Read: skillDirs})
	return turn, layout, nil
}

func (w *Workspace) invalidConfiguration(cause error) error {
	return problem.New(reason.InvalidConfiguration,
		"Correct this, and send another Turn: %s.", redact.New(w.Secrets...).String(cause.Error()))
}

// instructions tells the model of its surroundings, with what each repository asks of an agent.
func (w *Workspace) instructions(layout *Layout) (string, error) {
	var text strings.Builder
	if w.store.Host.ConfinesFiles() && !w.shared.ReadOnly {
		text.WriteString("You can write only below the working directory, $HOME and $TMPDIR. /tmp is not writable, and pseudo-terminals may not be available.\n")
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
			content, err := readRegular(root, filepath.Join(repository.Name, name))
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

var errTooLarge = fmt.Errorf("it is over %d KiB; shorten it", maxInstructionBytes>>10)

// readRegular neither waits on a pipe nor reads without bound.
func readRegular(root *os.Root, path string) ([]byte, error) {
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, cmp.Or(err, fmt.Errorf("%s is not a regular file", path))
	}
	content, err := io.ReadAll(io.LimitReader(file, maxInstructionBytes+1))
	if len(content) > maxInstructionBytes {
		return nil, errTooLarge
	}
	return content, err
}

// Skill comes from exactly one of Files, Path and HostPath.
type Skill struct {
	Name  string
	Files map[string][]byte
	// Path is relative to the work directory.
	Path     string
	HostPath string
}

// prepareSkills checks the skills, and returns them, and the directories that must be made readable.
func (w *Workspace) prepareSkills(all []Skill) (checked []engine.Skill, readable []string, err error) {
	if err := w.writeSkills(all); err != nil {
		return nil, nil, err
	}
	named := map[string]string{}
	for _, skill := range all {
		top, within, err := w.place(skill)
		var name, description string
		if err == nil {
			name, description, err = checkSkill(top, within)
		}
		dir := filepath.Join(top, within)
		if name = cmp.Or(name, filepath.Base(dir)); err == nil && named[name] != "" {
			err = fmt.Errorf("it calls itself %q, as skill %q does", name, named[name])
		}
		if err != nil {
			return nil, nil, fmt.Errorf("skill %q: %w", skill.Name, err)
		}
		// A rule would follow a link that the agent has made, and the work directory needs none.
		if checked, named[name] = append(checked, engine.Skill{Name: name, Description: description, Dir: dir}), skill.Name; skill.Path == "" {
			readable = append(readable, dir)
		}
	}
	return checked, readable, nil
}

// place returns a directory that can be trusted, and the skill's path within it.
func (w *Workspace) place(skill Skill) (top, within string, err error) {
	switch {
	case skill.Path != "":
		return w.Dir(), skill.Path, nil
	case skill.HostPath != "":
		if path, allowed := w.store.Host.HostPath(skill.HostPath, w.HostRoots); allowed && !confine.Within(w.store.dataDir, path) {
			return path, ".", nil
		}
		return "", "", errHostPath(skill.HostPath)
	}
	return w.private("skills", skill.Name), ".", nil
}

// writeSkills leaves the files alone if they are right, since a standby may be reading them.
func (w *Workspace) writeSkills(all []Skill) error {
	all = slices.DeleteFunc(slices.Clone(all), func(skill Skill) bool { return skill.Files == nil })
	var wanted, written string
	if len(all) > 0 {
		wanted = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", all)))
	}
	record := w.private("skills", ".digest")
	if _, err := readJSON(record, &written); err != nil || written == wanted {
		return err
	}
	err := removeAll(w.private("skills"))
	for _, skill := range all {
		err = errors.Join(err, os.MkdirAll(w.private("skills", skill.Name), 0o700))
		for name, content := range skill.Files {
			if !filepath.IsLocal(name) || name != filepath.Base(name) {
				return fmt.Errorf("skill %q: %q is not the name of a file", skill.Name, name)
			}
			err = errors.Join(err, os.WriteFile(w.private("skills", skill.Name, name), content, 0o700))
		}
	}
	if err != nil {
		return err
	}
	return writeJSON(record, wanted)
}

func checkSkill(top, within string) (name, description string, err error) {
	root, err := os.OpenRoot(top)
	if err != nil {
		return "", "", err
	}
	defer root.Close()
	content, err := readRegular(root, filepath.Join(within, skills.File))
	if err == nil {
		name, description, err = skills.Check(content)
	}
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", skills.File, err)
	}
	return name, description, nil
}
