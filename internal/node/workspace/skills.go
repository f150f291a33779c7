package workspace

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/piloop/piloop/internal/node/skills"
	"github.com/piloop/piloop/internal/sandbox/confine"
	"github.com/piloop/piloop/internal/storage/disk"
	"github.com/piloop/piloop/pkg/engine"
)

// Skill comes from exactly one of Files, Path and HostPath.
type Skill struct {
	Name  string
	Files map[string][]byte
	// Path is relative to the work directory.
	Path     string
	HostPath string
}

// prepareSkills writes and checks the skills. It also returns the directories that must be made readable.
func (w *Workspace) prepareSkills(all []Skill) (prepared []engine.Skill, readable []string, err error) {
	if err := w.writeSkills(all); err != nil {
		return nil, nil, err
	}
	declaredAs := map[string]string{}
	for _, skill := range all {
		loaded, err := w.loadSkill(skill)
		if err != nil {
			return nil, nil, fmt.Errorf("skill %q: %w", skill.Name, err)
		}
		if other := declaredAs[loaded.Name]; other != "" {
			return nil, nil, fmt.Errorf("skill %q: it calls itself %q, as skill %q does", skill.Name, loaded.Name, other)
		}
		declaredAs[loaded.Name] = skill.Name
		prepared = append(prepared, loaded)
		// The work directory is readable already, and a rule for a path in it would follow the agent's links.
		if skill.Path == "" {
			readable = append(readable, loaded.Dir)
		}
	}
	return prepared, readable, nil
}

func (w *Workspace) loadSkill(skill Skill) (engine.Skill, error) {
	trusted, relative, err := w.locateSkill(skill)
	if err != nil {
		return engine.Skill{}, err
	}
	root, err := os.OpenRoot(trusted)
	if err != nil {
		return engine.Skill{}, err
	}
	defer root.Close()
	content, err := readUntrusted(root, filepath.Join(relative, skills.File))
	if err != nil {
		return engine.Skill{}, fmt.Errorf("%s: %w", skills.File, err)
	}
	name, description, err := skills.Check(content)
	if err != nil {
		return engine.Skill{}, fmt.Errorf("%s: %w", skills.File, err)
	}
	dir := filepath.Join(trusted, relative)
	return engine.Skill{Name: cmp.Or(name, filepath.Base(dir)), Description: description, Dir: dir}, nil
}

// locateSkill returns a directory that the agent cannot replace, and the skill's path within it.
func (w *Workspace) locateSkill(skill Skill) (trusted, relative string, err error) {
	switch {
	case skill.Path != "":
		return w.Dir(), skill.Path, nil
	case skill.HostPath != "":
		path, allowed := w.store.Host.HostPath(skill.HostPath, w.HostRoots)
		if !allowed || confine.Within(w.store.dataDir, path) {
			return "", "", errHostPath(skill.HostPath)
		}
		return path, ".", nil
	}
	return w.private("skills", skill.Name), ".", nil
}

// writeSkills writes the skills that come as Files. It leaves them alone if they are up to date, because a standby may
// be reading them.
func (w *Workspace) writeSkills(all []Skill) error {
	all = slices.DeleteFunc(slices.Clone(all), func(skill Skill) bool { return skill.Files == nil })
	var wanted, written string
	if len(all) > 0 {
		wanted = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", all)))
	}
	digestPath := w.private("skills", ".digest")
	if err := readJSON(digestPath, &written); err != nil {
		return err
	}
	if written == wanted {
		return nil
	}
	if err := disk.RemoveAll(w.private("skills")); err != nil {
		return err
	}
	for _, skill := range all {
		if err := w.writeSkill(skill); err != nil {
			return err
		}
	}
	return writeJSON(digestPath, wanted)
}

func (w *Workspace) writeSkill(skill Skill) error {
	dir := w.private("skills", skill.Name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	for name, content := range skill.Files {
		if !filepath.IsLocal(name) || name != filepath.Base(name) {
			return fmt.Errorf("skill %q: %q is not the name of a file", skill.Name, name)
		}
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o700); err != nil {
			return err
		}
	}
	return nil
}
